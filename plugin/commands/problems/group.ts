/** Weighs the symptoms of each workload together, and groups what remains across the fleet. */
import { countAt, textAt, valueAt } from '../../../shared/kube/live-object.ts';
import type { Symptom } from '../../../shared/kube/symptom.ts';
import { sortedSet } from '../../cli/input.ts';
import type { Hit } from '../../client/scan.ts';
import { groupBy } from '../../output/coverage.ts';
import { compareText } from '../../output/text.ts';

/** One symptom of one object, under the kind and name of its workload. */
export interface Occurrence extends Omit<Symptom, 'owner' | 'role'> {
  role?: string;
  cluster: string;
  isStale: boolean;
  kind: string;
  namespace: string;
  name: string;
  /** The object itself, as other commands take it. */
  example: string;
  createdAt?: string;
  resourceVersion?: string;
}

export interface Problem extends Pick<
  Occurrence,
  'reason' | 'kind' | 'namespace' | 'name' | 'message' | 'example'
> {
  /** How many objects have it. */
  count: number;
  clusters: string[];
  /** The clusters in which it is only last known. */
  staleClusters: string[];
}

export function occurrencesOf(hit: Hit): Occurrence[] {
  const { origin, resource, namespace, name, createdAt, resourceVersion, found } = hit;
  return found.map((symptom) => {
    const age = valueAt(symptom, 'ageSeconds');
    return {
      reason: textAt(symptom, 'reason'),
      message: textAt(symptom, 'message'),
      cause: textAt(symptom, 'cause'),
      role: textAt(symptom, 'role'),
      ageSeconds: typeof age === 'number' ? age : undefined,
      maxAgeSeconds: countAt(symptom, 'maxAgeSeconds'),
      cluster: origin.name,
      isStale: origin.state === 'stale',
      kind: textAt(symptom, 'owner', 'kind') || resource.kind,
      namespace,
      name: textAt(symptom, 'owner', 'name') || name,
      example: `${resource.kind.toLowerCase()}/${name}@${origin.name}`,
      createdAt,
      resourceVersion,
    };
  });
}

/** `younger` counts the problems that are left out only for their age. */
export function findProblems(
  occurrences: Occurrence[],
  olderThanMs: number,
): { problems: Problem[]; younger: number } {
  const isOld = olderThan(olderThanMs);
  const weighed = weighAll(occurrences, isOld);
  const groups = groupBy(weighed, (each) =>
    keyOf(each.reason, each.kind, each.namespace, each.name, each.cause),
  ).map((group) => group.filter(isOld));
  const problems = groups.flatMap(summarise).sort(worstFirst);
  return { problems, younger: groups.length - problems.length };
}

/** The live rollouts that would be problems although nothing says how long they have lacked pods. */
export function undatedRollouts(occurrences: Occurrence[], olderThanMs: number): Occurrence[] {
  const isOld = olderThan(olderThanMs);
  return weighAll(occurrences, isOld).filter(
    (each) => each.role === 'rollout' && each.ageSeconds === undefined && !each.isStale && isOld(each),
  );
}

/** What does not tell its age is shown, as it may have lasted for ever. */
const olderThan =
  (ms: number) =>
  ({ ageSeconds, maxAgeSeconds }: Occurrence): boolean =>
    (ageSeconds ?? maxAgeSeconds ?? Infinity) * 1000 >= ms;

function weighAll(occurrences: Occurrence[], isOld: (symptom: Occurrence) => boolean): Occurrence[] {
  const workloads = groupBy(occurrences, (each) => keyOf(each.cluster, each.kind, each.namespace, each.name));
  return workloads.flatMap((workload) => weigh(workload, isOld));
}

const jobFailures = ['JobFailed', 'JobFailing'];

const keyOf = (...parts: unknown[]): string => JSON.stringify(parts);

/** Takes the symptoms of one workload in one cluster. */
function weigh(symptoms: Occurrence[], isOld: (symptom: Occurrence) => boolean): Occurrence[] {
  const withRole = (wanted: string): Occurrence[] => symptoms.filter(({ role = '' }) => role === wanted);
  const latest = (wanted: string): Occurrence | undefined =>
    withRole(wanted).sort((a, b) => compareText(b.createdAt, a.createdAt))[0];
  const current = withRole('');
  const [success, attempt] = [latest('success'), latest('attempt')];
  const own = current.flatMap((symptom) => {
    if (!jobFailures.includes(symptom.reason)) return symptom;
    if (success && compareText(success.createdAt, symptom.createdAt) > 0) return [];
    return attempt ? { ...symptom, message: `${symptom.message}; ${attempt.message}` } : symptom;
  });
  // Its pods say better why a rollout lacks them. While they are young, so is a rollout that has no age of its own.
  const rollouts = withRole('rollout').filter(
    ({ ageSeconds }) => !current.some(isOld) && (ageSeconds !== undefined || current.length === 0),
  );
  // A pod within its grace period holds up a rollout for a good reason, and is no problem of any age.
  return [...own, ...withRole('past'), ...rollouts].filter(({ ageSeconds = 0 }) => ageSeconds >= 0);
}

function summarise(group: Occurrence[]): Problem[] {
  // The longest message is the one with the cause, where a pod alternates between that and a mere back-off.
  const [best] = group.toSorted(
    (a, b) =>
      Number(a.isStale) - Number(b.isStale) ||
      b.message.length - a.message.length ||
      compareText(a.example, b.example),
  );
  if (!best) return [];
  const { reason, kind, namespace, name, message, example } = best;
  const clustersOf = (some: Occurrence[]): string[] => sortedSet(some.map(({ cluster }) => cluster));
  const [clusters, staleClusters] = [clustersOf(group), clustersOf(group.filter(({ isStale }) => isStale))];
  return [{ reason, kind, namespace, name, message, count: group.length, clusters, staleClusters, example }];
}

/** After clusters and nodes. Any other reason is one for which a container cannot run, and ranks with the first. */
const reasonsByRank = [
  ['CrashLoopBackOff', 'OOMKilled', 'ImagePullBackOff'],
  ['Unschedulable', 'FailedCreate', 'ClaimLost'],
  ['RolloutStuck', 'Unavailable', 'NotReady', 'Pending'],
  [...jobFailures, 'Error', 'Evicted'],
  ['ClaimPending', 'Terminating'],
];

function rankOf({ kind, reason }: Problem): number {
  if (kind === 'Cluster') return reason === 'Degraded' ? -3 : -4;
  if (kind === 'Node' && reason !== 'Terminating') return reason === 'NodeNotReady' ? -2 : -1;
  return Math.max(
    reasonsByRank.findIndex((reasons) => reasons.includes(reason)),
    0,
  );
}

function worstFirst(a: Problem, b: Problem): number {
  return (
    rankOf(a) - rankOf(b) ||
    b.clusters.length - a.clusters.length ||
    b.count - a.count ||
    compareText(`${a.namespace} ${a.name} ${a.reason}`, `${b.namespace} ${b.name} ${b.reason}`)
  );
}
