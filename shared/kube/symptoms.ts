/**
 * What is wrong with an object, from that object alone and at one time of its cluster's clock. It never throws,
 * whatever the object holds. Symptoms of any age are returned, and the plugin weighs those of one workload together.
 */
import {
  conditionOf,
  countAt,
  groupKindOfLive,
  isTrue,
  listAt,
  type LiveObject,
  textAt,
  valueAt,
  withCause,
} from './live-object.ts';
import { podSymptoms } from './pod-symptoms.ts';
import { readinessOf } from './readiness.ts';
import { changedAt, createdAt, secondsSince, type Symptom } from './symptom.ts';
import { outcomeOf } from './workload-readiness.ts';

/** A termination message may have 4 KiB, and a thousand pods may share it. */
const maxMessageLength = 400;

export function symptomsOf(object: LiveObject, nowMs: number): Symptom[] {
  const rule = rules.get(groupKindOfLive(object));
  if (!rule) return [];
  const owner = workloadOf(object);
  const symptoms = terminating(object, nowMs) ?? rule(object, nowMs, owner?.kind);
  return symptoms.map((symptom) => ({ ...symptom, message: shorten(symptom.message), owner }));
}

function shorten(message: string): string {
  if (message.length <= maxMessageLength) return message;
  // A cut must not leave half of a surrogate pair.
  return `${message.slice(0, maxMessageLength - 3).replace(/[\ud800-\udbff]$/, '')}...`;
}

/** A CronJob's Job starts within this time of its schedule, in all but contrived cases. */
const maxJobDelayMs = 30 * 86_400_000;

/** A pod names only its ReplicaSet or Job. Their controllers derive those names from the workload's in a fixed way. */
function workloadOf(object: LiveObject): Symptom['owner'] {
  const { metadata } = object;
  const owner = listAt(metadata, 'ownerReferences').find((each) => valueAt(each, 'controller') === true);
  const [kind, name] = [textAt(owner, 'kind'), textAt(owner, 'name')];
  if (object.kind === 'Job') return kind === 'CronJob' ? { kind, name } : undefined;
  // A static pod is owned by its node, which is no workload.
  if (object.kind !== 'Pod' || !kind || kind === 'Node') return undefined;
  const [, stem = '', suffix = ''] = /^(.+)-([^-]+)$/.exec(name) ?? [];
  const isHashIn = (label: string): boolean => stem !== '' && textAt(metadata, 'labels', label) === suffix;
  if (kind === 'ReplicaSet' && isHashIn('pod-template-hash')) return { kind: 'Deployment', name: stem };
  if (kind === 'ReplicaSet' && isHashIn('rollouts-pod-template-hash')) return { kind: 'Rollout', name: stem };
  // The suffix is the schedule's time in minutes, which a date such as 20260131 does not pass for.
  const delayMs = Date.parse(createdAt(object)) - Number(suffix) * 60_000;
  if (kind === 'Job' && Math.abs(delayMs) < maxJobDelayMs) return { kind: 'CronJob', name: stem };
  return { kind, name };
}

/** The time of a deletion already includes the grace period, so one in the future is no wrong clock. */
function terminating({ metadata }: LiveObject, nowMs: number): Symptom[] | undefined {
  const due = textAt(metadata, 'deletionTimestamp');
  if (!due) return undefined;
  const finalizers = listAt(metadata, 'finalizers').filter((each) => typeof each === 'string');
  const cause = finalizers.sort().join(', ');
  const message = cause ? `its deletion waits for ${cause}` : 'it was deleted, but has not stopped';
  return [
    { reason: 'Terminating', message, cause, ageSeconds: Math.floor((nowMs - Date.parse(due)) / 1000) },
  ];
}

function node(object: LiveObject, nowMs: number): Symptom[] {
  const symptom = (reason: string, clause: string, condition: unknown): Symptom => ({
    reason,
    message: withCause(clause, condition),
    ageSeconds: secondsSince(nowMs, changedAt(condition), createdAt(object)),
  });
  const ready = conditionOf(object.status, 'Ready');
  if (!isTrue(ready)) return [symptom('NodeNotReady', 'it is not ready', ready)];
  return ['NetworkUnavailable', 'MemoryPressure', 'DiskPressure', 'PIDPressure'].flatMap((type) => {
    const condition = conditionOf(object.status, type);
    return isTrue(condition) ? symptom(type, `it reports ${type}`, condition) : [];
  });
}

function rollout(object: LiveObject, nowMs: number): Symptom[] {
  const { spec, status } = object;
  const { state, reason, message } = readinessOf(object);
  if (state === 'ready') return [];
  const refusal = conditionOf(status, 'ReplicaFailure');
  if (isTrue(refusal)) {
    const ageSeconds = secondsSince(nowMs, changedAt(refusal));
    return [{ reason: 'FailedCreate', message: withCause('it cannot create pods', refusal), ageSeconds }];
  }
  const count = (...fields: string[]): number =>
    Math.max(...fields.map((field) => countAt(status, field) ?? 0));
  const waitsOutMinReady =
    state !== 'failed' &&
    Boolean(countAt(spec, 'minReadySeconds')) &&
    count('readyReplicas', 'numberReady') > count('availableReplicas', 'numberAvailable');
  if (reason === 'Paused' || waitsOutMinReady) return [];

  // Only a Deployment says since when: by its last progress while it rolls out, and by its availability afterwards.
  const [progress, available] = [conditionOf(status, 'Progressing'), conditionOf(status, 'Available')];
  const isRolling = progress !== undefined && textAt(progress, 'reason') !== 'NewReplicaSetAvailable';
  const unavailableAt = isTrue(available) ? '' : changedAt(available);
  const since = isRolling ? textAt(progress, 'lastUpdateTime') : unavailableAt;
  // A missed deadline has lasted for the deadline itself.
  const deadline = state === 'failed' ? (countAt(spec, 'progressDeadlineSeconds') ?? 600) : 0;
  // Under Recreate nothing moves until the old pods have stopped, which may take their whole grace period.
  const awaitsOldPods =
    !deadline && textAt(spec, 'strategy', 'type') === 'Recreate' && count('updatedReplicas') === 0;
  const grace = awaitsOldPods
    ? (countAt(valueAt(spec, 'template', 'spec'), 'terminationGracePeriodSeconds') ?? 0)
    : 0;
  const age = secondsSince(nowMs, since);
  return [
    {
      reason: reason === 'Unavailable' && !isRolling ? 'Unavailable' : 'RolloutStuck',
      message,
      ageSeconds: age === undefined ? undefined : age + deadline - grace,
      maxAgeSeconds: secondsSince(nowMs, createdAt(object)),
      role: 'rollout',
    },
  ];
}

function job(object: LiveObject, nowMs: number, ownerKind: string | undefined): Symptom[] {
  const { status } = object;
  const outcome = outcomeOf(object);
  if (outcome === 'Succeeded')
    return ownerKind ? [{ reason: 'Succeeded', message: 'it completed', role: 'success' }] : [];
  const { reason, message } = readinessOf(object);
  if (outcome === 'Failed') {
    const times = ['Failed', 'FailureTarget'].map((type) => changedAt(conditionOf(status, type)));
    return [{ reason: 'JobFailed', message, ageSeconds: secondsSince(nowMs, ...times, createdAt(object)) }];
  }
  if (!['Running', 'NotStarted'].includes(reason) || !needsPod(object)) return [];
  const ageSeconds = secondsSince(nowMs, textAt(status, 'startTime'), createdAt(object));
  const [succeeded, failed] = [countAt(status, 'succeeded') ?? 0, countAt(status, 'failed') ?? 0];
  // A high backoffLimit lets it fail for days. A single retry is ordinary, as a single restart is.
  if (failed > 1)
    return [{ reason: 'JobFailing', message: `it runs no pod after ${failed} failures`, ageSeconds }];
  if (failed > 0) return [];
  const lack = succeeded > 0 ? `${message}, and it has created no other` : 'it has created no pod';
  return [{ reason: 'FailedCreate', message: lack, ageSeconds }];
}

/** Whether an unfinished Job has work left and no pod to do it. */
function needsPod({ spec, status }: LiveObject): boolean {
  // Another controller may keep it in a queue, or run its pods in another cluster.
  const isOurs = ['', 'kubernetes.io/job-controller'].includes(textAt(spec, 'managedBy'));
  const hasPods =
    ['active', 'terminating'].some((field) => countAt(status, field)) ||
    ['succeeded', 'failed'].some((field) => listAt(status, 'uncountedTerminatedPods', field).length > 0);
  const isDone =
    (countAt(status, 'succeeded') ?? 0) >= (countAt(spec, 'completions') ?? 1) ||
    isTrue(conditionOf(status, 'SuccessCriteriaMet'));
  return isOurs && countAt(spec, 'parallelism') !== 0 && !hasPods && !isDone;
}

function claim(object: LiveObject, nowMs: number): Symptom[] {
  const { state, reason, message } = readinessOf(object);
  if (state === 'ready') return [];
  const ageSeconds = secondsSince(nowMs, createdAt(object));
  if (state === 'failed') return [{ reason: 'ClaimLost', message, ageSeconds }];
  const storageClass = textAt(object.spec, 'storageClassName');
  const lack = `it has no volume${storageClass && ` of the storage class ${storageClass}`}`;
  return [{ reason: 'ClaimPending', message: lack, cause: reason, ageSeconds }];
}

type Rule = (object: LiveObject, nowMs: number, ownerKind: string | undefined) => Symptom[];

const rules = new Map<string, Rule>([
  ['Pod.', podSymptoms],
  ['Node.', node],
  ['Deployment.apps', rollout],
  ['StatefulSet.apps', rollout],
  ['DaemonSet.apps', rollout],
  ['Job.batch', job],
  ['PersistentVolumeClaim.', claim],
]);
