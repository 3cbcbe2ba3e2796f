/** The readiness of the kinds that run pods. The rules for rollouts are those of `kubectl rollout status`. */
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
} from './live-object.ts';

type Rule = (object: LiveObject) => Readiness;

const countOf = (object: LiveObject, field: string): number => countAt(object.status, field) ?? 0;
const isOnDelete = (object: LiveObject): boolean =>
  textAt(object.spec, 'updateStrategy', 'type') === 'OnDelete';

/** These controllers always record the generation, so a status without one is not theirs. */
const isObserved = (object: LiveObject): boolean =>
  countOf(object, 'observedGeneration') > 0 && !isBehind(object, object.status);

function shortOf(
  count: number,
  wanted: number,
  what: 'updated' | 'available',
  noun = 'replicas',
): Readiness | undefined {
  if (count >= wanted) return undefined;
  return inProgress(
    what === 'updated' ? 'Updating' : 'Unavailable',
    `${count} of ${wanted} ${noun} are ${what}`,
  );
}

function surplusOf(count: number): Readiness | undefined {
  if (count <= 0) return undefined;
  return inProgress(
    'OldReplicas',
    `${count} old ${count === 1 ? 'replica has' : 'replicas have'} yet to stop`,
  );
}

/** The rule that all kinds with `spec.replicas` share. `findLack` returns what the rollout still waits for. */
function replicated(findLack: (object: LiveObject, wanted: number) => Readiness | undefined): Rule {
  return (object) => {
    const wanted = countAt(object.spec, 'replicas') ?? 1;
    if (wanted === 0 && countOf(object, 'replicas') === 0) return ready('ScaledToZero', 'it has no replicas');
    if (!isObserved(object)) return notObserved;
    const lack = findLack(object, wanted);
    if (!lack) return ready('RolledOut', `${wanted} of ${wanted} replicas are available`);
    const refusal = conditionOf(object.status, 'ReplicaFailure');
    return isTrue(refusal) ? { ...lack, message: withCause(lack.message, refusal) } : lack;
  };
}

const deployment = replicated((object, wanted) => {
  const updated = countOf(object, 'updatedReplicas');
  const available = countOf(object, 'availableReplicas');
  const behind = shortOf(updated, wanted, 'updated') ?? surplusOf(countOf(object, 'replicas') - updated);
  const lack = behind ?? shortOf(available, updated, 'available');
  if (!lack) return undefined;
  if (behind && valueAt(object.spec, 'paused') === true)
    return inProgress('Paused', `its rollout is paused; ${lack.message}`);
  const progress = conditionOf(object.status, 'Progressing');
  if (textAt(progress, 'reason') !== 'ProgressDeadlineExceeded') return lack;
  const failure = failed(
    'ProgressDeadlineExceeded',
    `its rollout exceeded its progress deadline; ${lack.message}`,
  );
  // A rollback to pods that still run changes no count at first, so the controller keeps the old condition briefly.
  const mayBeRollback = Math.min(updated, available) >= wanted;
  return mayBeRollback ? { ...failure, failedAt: textAt(progress, 'lastUpdateTime').slice(0, 40) } : failure;
});

/** Available and ready differ only under `minReadySeconds`. */
const availableOf = (object: LiveObject): number =>
  countOf(object, countAt(object.spec, 'minReadySeconds') ? 'availableReplicas' : 'readyReplicas');

const statefulSet = replicated((object, wanted) => {
  const { spec, status } = object;
  // Replicas that are being scaled away count as ready and updated too, so they must go first.
  const lack =
    shortOf(availableOf(object), wanted, 'available') ?? surplusOf(countOf(object, 'replicas') - wanted);
  if (lack || isOnDelete(object)) return lack;
  const partition = countAt(spec, 'updateStrategy', 'rollingUpdate', 'partition');
  const behind = shortOf(countOf(object, 'updatedReplicas'), wanted - (partition ?? 0), 'updated');
  if (behind || partition !== undefined) return behind;
  if (textAt(status, 'currentRevision') === textAt(status, 'updateRevision')) return undefined;
  return inProgress('Updating', 'its update to the latest revision has not finished');
});

const replicaSet = replicated((object, wanted) => shortOf(availableOf(object), wanted, 'available'));

function daemonSet(object: LiveObject): Readiness {
  if (!isObserved(object)) return notObserved;
  const nodes = countOf(object, 'desiredNumberScheduled');
  return (
    shortOf(countOf(object, 'updatedNumberScheduled'), isOnDelete(object) ? 0 : nodes, 'updated', 'pods') ??
    shortOf(countOf(object, 'numberAvailable'), nodes, 'available', 'pods') ??
    ready('RolledOut', `${nodes} of ${nodes} pods are available`)
  );
}

function job({ spec, status }: LiveObject): Readiness {
  // FailureTarget is final, and comes before Failed while the pods stop.
  const failure = ['Failed', 'FailureTarget'].map((type) => conditionOf(status, type)).find(isTrue);
  if (failure) return failed('Failed', withCause('it failed', failure));
  if (isTrue(conditionOf(status, 'Complete'))) return ready('Succeeded', 'it completed');
  if (valueAt(spec, 'suspend') === true) return inProgress('Suspended', 'it is suspended');
  if (!textAt(status, 'startTime')) return inProgress('NotStarted', 'it has not started');
  const completions = countAt(spec, 'completions') ?? 1;
  return inProgress('Running', `${countAt(status, 'succeeded') ?? 0} of ${completions} pods have succeeded`);
}

function pod(object: LiveObject): Readiness {
  const { spec, status } = object;
  const phase = textAt(status, 'phase');
  const ends = ['Never', 'OnFailure'].includes(textAt(spec, 'restartPolicy'));
  if (!ends && (phase === 'Failed' || phase === 'Succeeded'))
    return failed('Stopped', withCause('it stopped for good', status));
  if (phase === 'Failed') return failed('Failed', withCause('it failed', status));
  if (phase === 'Succeeded') return ready('Succeeded', 'it completed');
  if (isBehind(object, status)) return notObserved;
  if (!ends && isTrue(conditionOf(status, 'Ready'))) return ready('Ready', 'it is ready');
  const scheduled = conditionOf(status, 'PodScheduled');
  if (scheduled && !isTrue(scheduled))
    return inProgress('NotScheduled', withCause('it has no node', scheduled));
  for (const container of [
    ...listAt(status, 'initContainerStatuses'),
    ...listAt(status, 'containerStatuses'),
  ]) {
    const reason = textAt(container, 'state', 'waiting', 'reason');
    if (reason)
      return inProgress('ContainerWaiting', `container ${textAt(container, 'name')} is in ${reason}`);
  }
  if (phase !== 'Running') return inProgress('NotStarted', 'it has not started');
  return ends
    ? inProgress('Running', 'it is still running')
    : inProgress('NotReady', 'it is running but not ready');
}

export const workloadRules = new Map<string, Rule>([
  ['Deployment.apps', deployment],
  ['StatefulSet.apps', statefulSet],
  ['DaemonSet.apps', daemonSet],
  ['ReplicaSet.apps', replicaSet],
  ['ReplicationController.', replicaSet],
  ['Job.batch', job],
  ['Pod.', pod],
]);

/** How a Job or a Pod ended, if it has. Neither its deletion nor a declared readiness changes that. */
export function outcomeOf(object: LiveObject): 'Succeeded' | 'Failed' | undefined {
  const reason = workloadRules.get(groupKindOfLive(object))?.(object).reason;
  return reason === 'Succeeded' || reason === 'Failed' ? reason : undefined;
}

/**
 * Whether pods of an older template may be running, even if the workload counts as ready. That happens under
 * OnDelete, a partition or a declared readiness, and in the kinds that never replace their pods.
 */
export function runsOldPods(object: LiveObject): boolean {
  const replicas = countOf(object, 'replicas');
  const lacks = (updated: string, pods: number): boolean =>
    pods > 0 && (!isObserved(object) || countOf(object, updated) < pods);
  switch (groupKindOfLive(object)) {
    case 'Deployment.apps':
    case 'StatefulSet.apps':
      return lacks('updatedReplicas', replicas);
    case 'DaemonSet.apps':
      return lacks('updatedNumberScheduled', countOf(object, 'currentNumberScheduled'));
    case 'ReplicaSet.apps':
    case 'ReplicationController.':
      // Their status does not say which template the pods have, so any change may have left old ones.
      return replicas > 0 && (countAt(object.metadata, 'generation') ?? 1) > 1;
    case 'CronJob.batch':
      return listAt(object.status, 'active').length > 0;
    default:
      return false;
  }
}
