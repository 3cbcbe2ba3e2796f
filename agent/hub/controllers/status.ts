/**
 * Stores the status of each cluster that this replica owns, and an Event for each change of its state. It writes only
 * when something has changed, and only over the version that it has seen, so it cannot undo a new owner's write.
 */
import {
  headlineOf,
  type MemberCluster,
  type MemberClusterStatus,
  memberClusterType,
} from '../../../shared/api/member-cluster.ts';
import { isWithdrawn, lastConfirmed } from '../../../shared/api/unconfirmed-status.ts';
import { type FedError, hasCode, ignoreNotFound } from '../../../shared/base/errors.ts';
import { retryBackoff } from '../../../shared/base/retry.ts';
import { outcomeLogger } from '../../../shared/base/runtime.ts';
import { WorkQueue } from '../../../shared/base/work-queue.ts';
import type { ClusterEvent } from '../clusters/index.ts';
import type { ClusterHealth } from '../health/index.ts';
import type { ControllerContext } from './context.ts';

/** This protects the control plane when a whole fleet changes state at once. */
const workers = 8;
/** While the control plane is away, only the newest Events of a cluster are kept. */
const maxQueuedEvents = 20;

interface OwnedCluster {
  health: ClusterHealth;
  /** The status that the newest Event is about. */
  announced: MemberClusterStatus;
  unwrittenEvents: ClusterEvent[];
  /** Our last write. It stands for the stored status until the informer delivers a newer object than `over`. */
  written?: { over: MemberCluster; digest: string };
  /** A write over this object has conflicted, so the next one waits for a newer object. */
  conflicted?: MemberCluster;
  isWriting?: boolean;
  logOutcome: (error?: FedError) => void;
}

export function startStatusController(context: ControllerContext): void {
  const { api, registry, membership, recordEvent, log } = context;
  const clusters = api.resource(memberClusterType);
  const owned = new Map<string, OwnedCluster>();
  const queue = new WorkQueue(reconcile, {
    ...context,
    workers,
    backoff: retryBackoff,
    onError: (error, name) => owned.get(name)?.logOutcome(error),
  });

  registry.onOwned(({ name, health }, whileOwned) => {
    const logOutcome = outcomeLogger(log, `writing the status of ${name}`);
    const { status } = health.object;
    // A change that no owner has stored has had no Event either.
    const announced = status?.state ? lastConfirmed(status) : health.status;
    const cluster = { health, announced, unwrittenEvents: [], logOutcome };
    owned.set(name, cluster);
    whileOwned.addEventListener('abort', () => owned.delete(name));
    const onChange = (): void => {
      announceChange(cluster, log);
      enqueue(name);
    };
    health.changes.listen(onChange, whileOwned);
    onChange();
  });

  function enqueue(name: string): void {
    const cluster = owned.get(name);
    if (!cluster || cluster.isWriting || !isWriteDue(cluster)) return;
    if (isUrgent(cluster)) queue.add(name);
    else queue.addRateLimited(name);
  }

  async function reconcile(name: string): Promise<void> {
    const cluster = owned.get(name);
    // Without its Lease, this replica may have been replaced. The registry reports every cluster as changed at a renewal.
    if (!cluster || !membership.holdsLease || !isWriteDue(cluster)) return;
    cluster.isWriting = true;
    await write(cluster).finally(() => (cluster.isWriting = false));
    cluster.logOutcome();
    enqueue(name);
  }

  async function write(cluster: OwnedCluster): Promise<void> {
    const { health, unwrittenEvents } = cluster;
    const { object } = health;
    const { name, uid, resourceVersion } = object.metadata;
    const status = { ...health.status, history: health.history.changes };
    try {
      const patch = { metadata: { uid, resourceVersion }, status };
      if (isOutdated(cluster)) await ignoreNotFound(clusters.patch(name, patch, { subresource: 'status' }));
    } catch (error) {
      if (!hasCode(error, 'Conflict')) throw error;
      cluster.conflicted = object;
      return;
    }
    cluster.written = { over: object, digest: digest(status) };
    const event = unwrittenEvents.at(0);
    if (event) await recordEvent(object, event);
    // Newer Events may have pushed it out meanwhile.
    if (event === unwrittenEvents.at(0)) unwrittenEvents.shift();
  }
}

function announceChange(cluster: OwnedCluster, log: ControllerContext['log']): void {
  const { health, unwrittenEvents } = cluster;
  if (isWithdrawn(health.status)) return;
  const { state, reason, message } = health.status;
  const [headline, before] = [headlineOf(health.status), headlineOf(cluster.announced)];
  if (headline === before && (state !== 'Degraded' || reason === cluster.announced.reason)) return;
  unwrittenEvents.push({
    type: state === 'Ready' ? 'Normal' : 'Warning',
    reason: headline,
    message: `was ${before}; ${message}`,
    at: new Date().toISOString(),
  });
  if (unwrittenEvents.length > maxQueuedEvents) unwrittenEvents.shift();
  log[state === 'Ready' ? 'info' : 'warn']({ cluster: health.name, state, reason }, message);
  cluster.announced = health.status;
}

function isWriteDue(cluster: OwnedCluster): boolean {
  const { health, conflicted, unwrittenEvents } = cluster;
  return health.object !== conflicted && (unwrittenEvents.length > 0 || isOutdated(cluster));
}

/** Agents that dial need the hub's time, so only a change of state, a withdrawal and a cluster's first status are urgent. */
function isUrgent({ health, unwrittenEvents }: OwnedCluster): boolean {
  const stored = health.object.status?.history?.at(-1);
  return unwrittenEvents.length > 0 || !stored || (health.isWithdrawn && stored.state !== 'Unknown');
}

function isOutdated({ health, written }: OwnedCluster): boolean {
  const stored = written?.over === health.object ? written.digest : digest(health.object.status);
  return digest(health.status, health.history.newest) !== stored;
}

/** The fields whose change is worth a write. Messages are left out, as they may differ with every retry. */
function digest(status: Partial<MemberClusterStatus> | undefined, newest = status?.history?.at(-1)): string {
  const { state, reason, kubernetesVersion, agentVersion, owner, conditions = [] } = status ?? {};
  const statuses = conditions.map((condition) => condition.status);
  return [state, reason, kubernetesVersion, agentVersion, owner, newest?.at, ...statuses].join();
}
