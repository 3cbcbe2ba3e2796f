/** What is wrong with a pod, from that pod alone. */
import {
  conditionOf,
  countAt,
  isTrue,
  listAt,
  type LiveObject,
  textAt,
  valueAt,
  withCause,
} from './live-object.ts';
import { changedAt, createdAt, secondsSince, type Symptom } from './symptom.ts';

/** A container that was killed for memory, or a pod that was replaced, stays a problem for this long. */
const recentSeconds = 3600;
/** The kubelet forgets a container's crashes once it has run this long. */
const backOffResetSeconds = 600;
/** A container that used to crash at once has recovered when it has run this long. */
const settledSeconds = 60;
/** A single restart is no loop. */
const loopRestarts = 2;

const pullFailure = /^(ErrImage|ImagePullBackOff|InvalidImageName|ImageInspectError|RegistryUnavailable)/;
const startingUp = ['', 'ContainerCreating', 'PodInitializing'];

interface Container {
  /** Such as `init container migrate`. */
  title: string;
  image: string;
  /** An init container that is no sidecar, and so runs to its end before the others start. */
  isStep: boolean;
  restartPolicy: string;
  status: unknown;
}

/** `ownerKind` is the kind of its workload, if it has one. */
export function podSymptoms(pod: LiveObject, nowMs: number, ownerKind: string | undefined): Symptom[] {
  const phase = textAt(pod.status, 'phase');
  if (phase === 'Succeeded') return [];
  const containers = containersOf(pod);
  if (phase === 'Failed') return failedPod(pod, containers, ownerKind, nowMs);
  const symptoms = containers.flatMap((container) => containerSymptom(pod, container, nowMs) ?? []);
  const isExplained = symptoms.some(({ role }) => role !== 'past');
  const lack = isExplained ? undefined : lackOfReadiness(pod, containers);
  return lack ? [...symptoms, { ...lack, ageSeconds: unreadySeconds(pod, nowMs) }] : symptoms;
}

function containersOf({ spec, status }: LiveObject): Container[] {
  const listOf = (specs: string, statuses: string, isInit: boolean): Container[] =>
    listAt(status, statuses).map((own) => {
      const name = textAt(own, 'name');
      const declared = listAt(spec, specs).find((each) => textAt(each, 'name') === name);
      const policy = textAt(declared, 'restartPolicy');
      const isStep = isInit && policy !== 'Always';
      return {
        title: `${isStep ? 'init container' : 'container'} ${name}`,
        image: textAt(declared, 'image') || textAt(own, 'image'),
        isStep,
        restartPolicy: policy || textAt(spec, 'restartPolicy') || 'Always',
        status: own,
      };
    });
  return [
    ...listOf('initContainers', 'initContainerStatuses', true),
    ...listOf('containers', 'containerStatuses', false),
  ];
}

const unreadySeconds = (pod: LiveObject, nowMs: number): number | undefined =>
  secondsSince(nowMs, changedAt(conditionOf(pod.status, 'Ready')), createdAt(pod));

const isReady = ({ status }: Container): boolean => valueAt(status, 'ready') === true;
const endOf = ({ status }: Container): unknown => valueAt(status, 'state', 'terminated');
const isClean = (end: unknown): boolean => valueAt(end, 'exitCode') === 0;
const isOutOfMemory = (end: unknown): boolean => textAt(end, 'reason') === 'OOMKilled';

/** It has ended as it was meant to, so its earlier crashes no longer matter. */
const hasCompleted = (container: Container): boolean =>
  isClean(endOf(container)) && (container.isStep || container.restartPolicy !== 'Always');

function describeEnd({ title }: Container, end: unknown): string {
  if (isOutOfMemory(end)) return `${title} was killed for memory`;
  const code = valueAt(end, 'exitCode');
  if (typeof code !== 'number') return `${title} crashed`;
  const lastLine = textAt(end, 'message').trim().split('\n').at(-1);
  return `${title} exited with code ${code}${lastLine ? `: ${lastLine}` : ''}`;
}

function containerSymptom(pod: LiveObject, container: Container, nowMs: number): Symptom | undefined {
  const { title, image, status } = container;
  if (hasCompleted(container)) return undefined;
  const waiting = valueAt(status, 'state', 'waiting');
  const wait = textAt(waiting, 'reason');
  if (pullFailure.test(wait)) {
    // The runtime wraps the registry's answer in several clauses of its own.
    const [, ...clauses] = textAt(waiting, 'message').split(': ');
    const message = `cannot pull ${image}${clauses.length > 0 ? `: ${clauses.at(-1)}` : ''}`;
    return { reason: 'ImagePullBackOff', message, cause: image, ageSeconds: unreadySeconds(pod, nowMs) };
  }
  if (wait !== 'CrashLoopBackOff' && !startingUp.includes(wait)) {
    const message = withCause(`${title} cannot start`, waiting);
    return { reason: wait, message, cause: title, ageSeconds: unreadySeconds(pod, nowMs) };
  }

  const end = endOf(container) ?? valueAt(status, 'lastState', 'terminated');
  if (!end && wait !== 'CrashLoopBackOff') return undefined;
  const restarts = countAt(status, 'restartCount') ?? 0;
  const count = restarts > 0 ? ` (${restarts} ${restarts === 1 ? 'restart' : 'restarts'})` : '';
  const about = { message: describeEnd(container, end) + count, cause: title };
  const reasonOr = (other: string): string => (isOutOfMemory(end) ? 'OOMKilled' : other);
  // Each restart resets every time in the status, so a loop counts from the pod's start or it would never grow old.
  const loopSeconds =
    restarts >= loopRestarts
      ? secondsSince(nowMs, textAt(pod.status, 'startTime'), createdAt(pod))
      : undefined;
  const ageSeconds = loopSeconds ?? unreadySeconds(pod, nowMs);
  if (wait === 'CrashLoopBackOff' || (restarts >= loopRestarts && isBetweenCrashes(container, end, nowMs)))
    return { ...about, reason: reasonOr('CrashLoopBackOff'), ageSeconds };
  if (endOf(container)) return { ...about, reason: reasonOr('Error'), ageSeconds };
  const endedSeconds = secondsSince(nowMs, textAt(end, 'finishedAt'));
  if (!isOutOfMemory(end) || (endedSeconds ?? 0) > recentSeconds) return undefined;
  return { ...about, reason: 'OOMKilled', role: 'past', ageSeconds: loopSeconds ?? endedSeconds };
}

/** A container in a crash loop is often running, and even ready. It has recovered once it clearly outlives its last run. */
function isBetweenCrashes(container: Container, end: unknown, nowMs: number): boolean {
  const lastRun = (Date.parse(textAt(end, 'finishedAt')) - Date.parse(textAt(end, 'startedAt'))) / 1000;
  if (!(lastRun < backOffResetSeconds)) return false;
  const thisRun = secondsSince(nowMs, textAt(container.status, 'state', 'running', 'startedAt')) ?? 0;
  return thisRun < Math.max(2 * lastRun, settledSeconds);
}

function lackOfReadiness({ spec, status }: LiveObject, containers: Container[]): Symptom | undefined {
  const ready = conditionOf(status, 'Ready');
  if (isTrue(ready)) return undefined;
  const scheduled = conditionOf(status, 'PodScheduled');
  // A gated pod waits on purpose, as in a batch queue.
  if (textAt(scheduled, 'reason') === 'SchedulingGated') return undefined;
  if (scheduled && !isTrue(scheduled)) {
    const message = textAt(scheduled, 'message').replace(/ preemption: .*/s, '') || 'it has no node';
    // The counts of nodes, and the taints that they list, differ between clusters that lack the same thing.
    const cause = (message.match(/Insufficient [\w/.-]*\w|PersistentVolumeClaim/gi) ?? []).sort().join();
    return { reason: 'Unschedulable', message, cause };
  }
  // A scheduler that is down, or whose name is misspelt, leaves no condition.
  const scheduler = textAt(spec, 'schedulerName');
  if (scheduler && !scheduled && !ready && !textAt(spec, 'nodeName'))
    return {
      reason: 'Unschedulable',
      message: `the scheduler ${scheduler} has not looked at it`,
      cause: scheduler,
    };
  const unready = containers.find((container) => !isReady(container) && !hasCompleted(container));
  if (textAt(status, 'phase') === 'Pending' || !textAt(status, 'phase')) {
    const isInitializing = unready?.isStep && valueAt(unready.status, 'state', 'running');
    const message = isInitializing ? `${unready.title} has not finished` : 'its containers have not started';
    return { reason: 'Pending', message };
  }
  if (unready) return { reason: 'NotReady', message: `${unready.title} is running but not ready` };
  // A pod whose containers end one after another is never ready again.
  if (containers.some((container) => !container.isStep && hasCompleted(container))) return undefined;
  return { reason: 'NotReady', message: withCause('it is not ready', ready) };
}

function failedPod(
  pod: LiveObject,
  containers: Container[],
  ownerKind: string | undefined,
  nowMs: number,
): Symptom[] {
  const crashed = containers.filter((container) => endOf(container) && !isClean(endOf(container)));
  const culprit = crashed.find((container) => isOutOfMemory(endOf(container))) ?? crashed[0];
  const end = culprit && endOf(culprit);
  // The kubelet gives a reason, such as `Evicted`, when it stopped the pod itself.
  const stop = textAt(pod.status, 'reason');
  const reason = stop || (isOutOfMemory(end) ? 'OOMKilled' : 'Error');
  const message = culprit && !stop ? describeEnd(culprit, end) : withCause('it failed', pod.status);
  const ageSeconds = secondsSince(nowMs, textAt(end, 'finishedAt')) ?? unreadySeconds(pod, nowMs);
  const symptom = { reason, message, ageSeconds };
  // A Job tries again, and says itself when it has given up.
  if (ownerKind === 'Job' || ownerKind === 'CronJob') return [{ ...symptom, role: 'attempt' }];
  if (!ownerKind) return [symptom];
  // Its controller has made another, and this one may lie around for months.
  return (ageSeconds ?? 0) > recentSeconds ? [] : [{ ...symptom, role: 'past' }];
}
