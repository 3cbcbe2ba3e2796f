/**
 * Judges the Placement of a chart: a Job with a TTL, an autoscaled Deployment and a ConfigMap that each release
 * renames. The clusters share one etcd, so resource versions put all their changes and the hub's reports in one order.
 */

/** What the autoscaler keeps the count within. The manifest asks for fewer. */
export const bounds = { minReplicas: 2, maxReplicas: 5 };

/** A release is a generation of the Placement. Its Job is named by the release that last changed it. */
export type Fact =
  | { type: 'deployment'; release: number; replicas: number; isRolledOut: boolean }
  | { type: 'deploymentDeleted' }
  /** The count of the Deployment's change with the same resource version came through its scale subresource. */
  | { type: 'scaled' }
  | { type: 'config' | 'configDeleted'; release: number }
  | { type: 'job'; job: number; uid: string; isComplete: boolean }
  | { type: 'ready'; release: number; job: number };

export type Change = Fact & { cluster: string; version: number };

/** As `kubectl rollout status` has it, and apart from the product's own rule. */
export function isRolledOut({ metadata, spec, status }): boolean {
  const counts = [status.replicas, status.updatedReplicas, status.availableReplicas];
  return (
    status.observedGeneration === metadata.generation &&
    counts.every((count) => count === counts[0] && count >= spec.replicas)
  );
}

export function* judgeChart(history: Change[], clusters: string[]): Generator<string> {
  const ordered = history.toSorted((a, b) => a.version - b.version);
  const scalings = new Set(history.filter(({ type }) => type === 'scaled').map(({ version }) => version));
  for (const name of clusters) {
    const changes = ordered.filter(({ cluster, type }) => cluster === name || type === 'ready');
    for (const fault of judgeMember(changes, scalings)) yield `${name}: ${fault}`;
  }
}

function* judgeMember(changes: Change[], scalings: Set<number>): Generator<string> {
  const configs = new Set<number>();
  const runs = new Map<number, string>();
  const completed = new Set<number>();
  let current: { release: number; replicas: number } | undefined;
  /** The latest release that has finished its rollout. Scaling it later does not undo that. */
  let rolledOut = 0;

  for (const change of changes) {
    switch (change.type) {
      case 'deployment': {
        const { release, replicas } = change;
        const from = current?.replicas ?? replicas;
        const isRaisedToMinimum = from < bounds.minReplicas && replicas === bounds.minReplicas;
        if (replicas !== from && !isRaisedToMinimum && !scalings.has(change.version))
          yield `the autoscaler's count went from ${from} to ${replicas} in release ${release}`;
        if (release < (current?.release ?? 0)) yield `the Deployment went back to release ${release}`;
        if (change.isRolledOut) rolledOut = release;
        current = change;
        break;
      }
      case 'deploymentDeleted':
        yield 'the Deployment was deleted';
        break;
      case 'config':
        configs.add(change.release);
        break;
      case 'configDeleted':
        configs.delete(change.release);
        if (rolledOut <= change.release)
          yield `the ConfigMap of release ${change.release} went before a later release had rolled out`;
        break;
      case 'job':
        if ((runs.get(change.job) ?? change.uid) !== change.uid)
          yield `the Job of release ${change.job} ran again`;
        runs.set(change.job, change.uid);
        if (change.isComplete) completed.add(change.job);
        break;
      case 'ready': {
        const untrue = `release ${change.release} was Ready`;
        if (rolledOut < change.release) yield `${untrue} before it had rolled out`;
        if (!completed.has(change.job)) yield `${untrue} before its Job had completed`;
        if (!configs.has(change.release)) yield `${untrue} without its ConfigMap`;
        if ([...configs].some((release) => release < change.release))
          yield `${untrue} with an old ConfigMap left`;
        break;
      }
      case 'scaled':
    }
  }
}
