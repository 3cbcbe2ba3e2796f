/** What `--for` and `--image` ask of one object. A check depends on that object alone. */
import { hasCode } from '../../../shared/base/errors.ts';
import {
  conditionOf,
  countAt,
  failed,
  groupKindOfLive,
  inProgress,
  isBehind,
  isTrue,
  listAt,
  type LiveObject,
  notObserved,
  type Readiness,
  ready,
  textAt,
  valueAt,
  withCause,
} from '../../../shared/kube/live-object.ts';
import { readinessOf } from '../../../shared/kube/readiness.ts';
import { outcomeOf, runsOldPods, workloadRules } from '../../../shared/kube/workload-readiness.ts';
import { refuse } from '../../cli/input.ts';
import { compilePath } from '../../output/jsonpath/compile.ts';
import { formatValue } from '../../output/jsonpath/go-format.ts';
import type { WaitFlags } from './command.ts';
import { checkImages, checkPodsReplaced, parseImage } from './image.ts';

type Check = (object: LiveObject) => Readiness;

export interface Goal {
  /** The flags that state it. */
  text: string;
  /** Only absence satisfies it. Nothing else is satisfied by absence. */
  isDeletion: boolean;
  check: Check;
}

/** `checkReady` is the meaning of `--for=ready`. */
export function parseGoal(flags: Pick<WaitFlags, 'for' | 'image'>, checkReady: Check = readiness): Goal {
  const { for: asked = ['ready'], image = [] } = flags;
  const checks = asked.map((text) => parseCheck(text, checkReady));
  const images = image.map(parseImage);
  const isDeletion = asked.some((text) => text.toLowerCase() === 'delete');
  if (isDeletion && checks.length + images.length > 1)
    refuse('--for=delete does not go with another --for or with --image; run one wait after the other');

  function check(object: LiveObject): Readiness {
    // Until the new image is applied, neither the health nor the failure of the old one says anything.
    const wrongImage = images.length > 0 ? checkImages(object, images) : undefined;
    if (wrongImage) return wrongImage;
    const results = checks.map((each) => each(object));
    return (
      results.find(({ state }) => state === 'failed') ??
      results.find(({ state }) => state !== 'ready') ??
      (images.length > 0 ? checkPodsReplaced(object, images) : undefined) ??
      ready(results[0]?.reason ?? '', [...new Set(results.map(({ message }) => message))].join('; '))
    );
  }
  const text = [...asked.map((each) => `--for=${each}`), ...image.map((each) => `--image ${each}`)].join(' ');
  return { text, isDeletion, check };
}

function parseCheck(text: string, checkReady: Check): Check {
  const [, word = '', argument] = /^([^=]*)(?:=(.*))?$/s.exec(text) ?? [];
  const plain = new Map(Object.entries({ ready: checkReady, rollout, create: creation, delete: deletion }));
  const check = argument === undefined ? plain.get(word.toLowerCase()) : undefined;
  if (check) return check;
  if (word === 'condition') return unlessEnded(parseCondition(argument ?? ''));
  if (word === 'jsonpath') return parseJsonPath(argument ?? '');
  refuse(
    `--for: "${text}" is unknown; give ready, rollout, create, delete, condition=NAME[=VALUE] or jsonpath={PATH}[=VALUE]`,
  );
}

function readiness(object: LiveObject): Readiness {
  const result = readinessOf(object);
  // These controllers make a stopped pod again, while a ReplicaSet leaves it beside its replacement.
  const isReplaced = listAt(object.metadata, 'ownerReferences').some((owner) =>
    ['StatefulSet', 'DaemonSet'].includes(textAt(owner, 'kind')),
  );
  return result.reason === 'Stopped' && isReplaced ? { ...result, state: 'inProgress' } : result;
}

const rollingKinds = ['Deployment.apps', 'StatefulSet.apps', 'DaemonSet.apps'];

/** Unlike `ready`, this heeds no annotation that declares the workload ready. */
function rollout(object: LiveObject): Readiness {
  const kind = groupKindOfLive(object);
  const rule = rollingKinds.includes(kind) ? workloadRules.get(kind) : undefined;
  if (!rule) {
    const what = textAt(object, 'kind');
    refuse(`--for=rollout is for Deployments, StatefulSets and DaemonSets; for a ${what}, use --for=ready`);
  }
  if (isTerminating(object)) return terminating;
  const result = rule(object);
  const isManual = textAt(object.spec, 'updateStrategy', 'type') === 'OnDelete' && runsOldPods(object);
  return result.state === 'ready' && isManual
    ? inProgress('OnDelete', 'its old pods are replaced only when somebody deletes them')
    : result;
}

const isTerminating = (object: LiveObject): boolean => textAt(object.metadata, 'deletionTimestamp') !== '';
const terminating = inProgress('Terminating', 'it is being deleted');

function creation(object: LiveObject): Readiness {
  return isTerminating(object) && !hasExpired(object) ? terminating : ready('Exists', 'it exists');
}

function deletion(object: LiveObject): Readiness {
  if (!isTerminating(object)) return inProgress('Exists', 'it still exists');
  const finalizers = listAt(object.metadata, 'finalizers').map(formatValue).join(', ');
  return finalizers ? inProgress('Terminating', `its deletion waits for ${finalizers}`) : terminating;
}

function parseCondition(argument: string): Check {
  const [, type = '', wanted = 'True'] = /^([^=\s]+)(?:=(.+))?$/.exec(argument) ?? [];
  if (type === '')
    refuse(
      `--for: "condition=${argument}" is incomplete; write it like condition=Ready or condition=Ready=false`,
    );
  const isSame = (a: string, b: string): boolean => a.toLowerCase() === b.toLowerCase();
  return (object) => {
    const conditions = listAt(object.status, 'conditions');
    const condition = conditions.find((each) => isSame(textAt(each, 'type'), type));
    if (!condition) {
      const others = conditions.map((each) => textAt(each, 'type')).join(', ');
      return inProgress('NoCondition', `it has no ${type} condition${others && `, only ${others}`}`);
    }
    const hasOwnGeneration = countAt(condition, 'observedGeneration') !== undefined;
    if (isBehind(object, hasOwnGeneration ? condition : object.status)) return notObserved;
    const status = textAt(condition, 'status');
    const clause = `its ${textAt(condition, 'type')} condition is ${status}`;
    return isSame(status, wanted)
      ? ready('ConditionMet', clause)
      : inProgress('ConditionNotMet', withCause(clause, condition));
  };
}

function parseJsonPath(argument: string): Check {
  const [path, value] = splitAtValue(argument);
  const wanted = value?.replaceAll(/^['"]+|['"]+$/g, '').trim();
  if (wanted === '' || wanted?.startsWith('='))
    refuse(
      `--for: "jsonpath=${argument}" needs one = and a value; write it like jsonpath={.status.phase}=Running`,
    );
  const find = compilePath(path);
  const isOfStatus = /^[\s{$@.]*status\b/.test(path);

  const check: Check = (object) => {
    if (isOfStatus && isBehind(object, object.status)) return notObserved;
    let found: unknown[];
    try {
      found = find(object).filter((each) => each !== null);
    } catch (error) {
      // A list may be too short for an index only because it is still being filled.
      if (hasCode(error, 'Usage')) return inProgress('NoValue', error.message);
      throw error;
    }
    if (found.length === 0) return inProgress('NoValue', `${path} has no value`);
    if (wanted === undefined) return ready('HasValue', `${path} has a value`);
    if (found.length > 1 || typeof found[0] === 'object') {
      const what = found.length > 1 ? `${found.length} values` : 'a list or a map';
      refuse(`--for: ${path} gives ${what}, which cannot be compared; choose one plain value`);
    }
    const actual = formatValue(found[0]).trim();
    if (actual === wanted) return ready('ValueMatches', `${path} is as wanted`);
    // The message ends up in the logs of CI.
    const shown = textAt(object, 'kind') === 'Secret' ? 'something else' : `"${actual}"`;
    return inProgress('ValueDiffers', `${path} is ${shown}`);
  };
  return isOfStatus ? unlessEnded(check) : check;
}

/** Splits at the first `=` that is in no filter, quoted key or escape. */
function splitAtValue(text: string): [path: string, value?: string] {
  let depth = 0;
  for (const { 0: token, index } of text.matchAll(/\\.|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'|[[\]{}=]/gs)) {
    if (token === '[' || token === '{') depth++;
    else if (token === ']' || token === '}') depth--;
    else if (token === '=' && depth === 0) return [text.slice(0, index), text.slice(index + 1)];
  }
  return [text];
}

/** The status of a Job or a Pod that has ended is final, so what it lacks then it will always lack. */
function unlessEnded(check: Check): Check {
  return (object) => {
    const result = check(object);
    const outcome = outcomeOf(object);
    if (result.state === 'ready' || !outcome) return result;
    // A Job is known to fail before its pods have stopped and its status is whole.
    if (textAt(object, 'kind') === 'Job' && !endOf(object)) return result;
    return failed(outcome, `${readinessOf(object).message}, and ${result.message}`);
  };
}

const endOf = (job: LiveObject): unknown =>
  ['Complete', 'Failed'].map((type) => conditionOf(job.status, type)).find(isTrue);

/** The controller manager and the API server each write one of the two times. */
const clockSkewMs = 5000;

/** Whether a Job is being deleted because its TTL is over. One that is deleted earlier is making room for a new run. */
export function hasExpired(object: LiveObject): boolean {
  if (groupKindOfLive(object) !== 'Job.batch') return false;
  const ttlSeconds = valueAt(object.spec, 'ttlSecondsAfterFinished');
  const endedAt = Date.parse(textAt(endOf(object), 'lastTransitionTime'));
  const deletedAt = Date.parse(textAt(object.metadata, 'deletionTimestamp'));
  return typeof ttlSeconds === 'number' && deletedAt + clockSkewMs >= endedAt + ttlSeconds * 1000;
}
