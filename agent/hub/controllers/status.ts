import { headlineOf, type MemberClusterStatus } from '../../../shared/api/member-cluster.ts';
import type { RateLimiter } from '../../../shared/base/rate-limiter.ts';
import { retryForever, type Runtime } from '../../../shared/base/runtime.ts';
import { Scope } from '../../../shared/base/scope.ts';
import type { ClusterEvent, ClusterRecords } from '../clusters/events.ts';
import type { ClusterHealth } from '../health/cluster-health.ts';
import type { Membership } from '../peers/membership.ts';

/** While the control plane is away, only the newest Events of a cluster are kept. */
const maxQueuedEvents = 20;

export interface OwnerParts {
  records: ClusterRecords;
  membership: Membership;
  pacer: RateLimiter;
}

/** What is worth a write. Messages are not: they may differ with every retry. */
function digest(status: Partial<MemberClusterStatus> | undefined, newest = status?.history?.at(-1)): string {
  const { state, reason, kubernetesVersion, agentVersion, owner, conditions = [] } = status ?? {};
  return [
    state,
    reason,
    kubernetesVersion,
    agentVersion,
    owner,
    newest?.at,
    ...conditions.map((condition) => condition.status),
  ].join();
}

/** Stores a cluster's status and an Event whenever its verdict changes, until the runtime's signal aborts. */
export async function publishStatus(
  cluster: ClusterHealth,
  { records, membership, pacer }: OwnerParts,
  runtime: Runtime,
): Promise<void> {
  const { clock, log, signal } = runtime;
  const events: ClusterEvent[] = [];
  let announced = cluster.status;
  cluster.changes.listen(() => {
    const { state, reason, message } = cluster.status;
    // The replica that reached an inherited verdict has announced it.
    if (!cluster.isConfirmed) announced = cluster.status;
    const [headline, before] = [headlineOf(cluster.status), headlineOf(announced)];
    if (headline === before && (state !== 'Degraded' || reason === announced.reason)) return;
    const type = state === 'Ready' ? 'Normal' : 'Warning';
    events.push({
      type,
      reason: headline,
      message: `was ${before}; ${message}`,
      at: new Date().toISOString(),
    });
    if (events.length > maxQueuedEvents) events.shift();
    log[state === 'Ready' ? 'info' : 'warn']({ cluster: cluster.name, state, reason }, message);
    announced = cluster.status;
  }, signal);

  // The stored status is what we last wrote, until the watch shows an object that it had not shown before.
  let written: { over: ClusterHealth['object']; digest: string } | undefined;
  const stored = (): string =>
    written?.over === cluster.object ? written.digest : digest(cluster.object.status);
  const outdated = (): boolean => digest(cluster.reportedStatus, cluster.history.newest) !== stored();
  const write = (): Promise<void> =>
    retryForever(runtime, `writing the status of ${cluster.name}`, async () => {
      // Another replica may have taken over while this one was paused or cut off.
      await membership.changes.until(() => membership.holdsLease, signal);
      signal.throwIfAborted();
      const { object } = cluster;
      const status = { ...cluster.reportedStatus, history: cluster.history.changes };
      if (outdated() && !(await records.writeStatus(object, status))) {
        return await cluster.changes.until(() => cluster.object !== object, signal);
      }
      written = { over: object, digest: digest(status) };
      const event = events.at(0);
      if (event) await records.writeEvent(object, event);
      if (event === events.at(0)) events.shift();
    });

  const hasNews = (): boolean => events.length > 0 || (cluster.isWithdrawn && outdated());

  for (;;) {
    await cluster.changes.until(() => outdated() || events.length > 0, signal);
    // A whole share is heard again at once, while agents that still dial need the hub. So only news is urgent, and
    // the first write, since a next owner finds a gap by the stored owner.
    const turn = written && !hasNews() ? pacer.acquire(clock, signal) : undefined;
    if (turn) await turnOrNews(turn);
    await write();
    void turn?.then((endTurn) => endTurn());
  }

  async function turnOrNews(turn: Promise<unknown>): Promise<void> {
    using wait = new Scope(signal);
    await Promise.race([turn, cluster.changes.until(hasNews, wait.signal)]);
  }
}
