/**
 * A stored status outlives the replica that wrote it, and an old Ready must not pass for a current one. This module
 * withdraws each healthy status that no replica confirms: those of a lost replica's share, and all of them when the
 * last replica stops. If the last replica is killed instead, nobody is left to do so.
 */
import { withdrawStored } from '../../../shared/api/withdraw-stored.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { backoffMs, retryBackoff } from '../../../shared/base/retry.ts';
import { outcomeLogger, type Runtime, Scope, sleep } from '../../../shared/base/runtime.ts';
import { WorkQueue } from '../../../shared/base/work-queue.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import type { KubeObject } from '../../../shared/kube/objects.ts';
import { listReplicas, longestDrainMs, type Replica, steadyMs } from '../peers/index.ts';
import type { ControllerContext } from './context.ts';
import { placementKey } from './placement/reconciler.ts';

/** No event reports that a replica's Lease is late, so that is checked this often. */
const resyncMs = 500;
/** A stopping replica reads the others' Leases this often, to see whether one of them renews. */
const leasePollMs = 250;
/** A stopping replica that cannot reach its control plane should still stop soon. */
const maxFailuresAtStop = 3;
const onlyKey = 'withdrawal';

const noOwner = {
  reason: 'NoOwner',
  message: 'its hub replica does not answer; another takes over when its Lease expires',
} as const;
const noHub = { reason: 'NoHub', message: 'the last hub replica has stopped' } as const;

/** A lost replica's share has no owner until its Lease expires. Each object is withdrawn by its next owner. */
export function startWithdrawalController(context: ControllerContext): void {
  const { api, peers, membership, log, signal } = context;
  const logOutcome = outcomeLogger(log, "withdrawing the status of a lost replica's share");
  const backoff = { initialMs: resyncMs, maxMs: resyncMs };
  const queue = new WorkQueue(reconcile, { ...context, workers: 1, backoff, onError: logOutcome });
  /** The lost replicas whose shares are known to have nothing left to withdraw. */
  let withdrawn = '';
  queue.add(onlyKey);

  // A replica that is only unreachable from here keeps its status current, and one that is only late still answers.
  const isLost = (replica: Replica): boolean =>
    peers.linkTo(replica)?.unreachableSince !== undefined && membership.isLate(replica);

  function covers({ kind, metadata }: KubeObject): boolean {
    const ranking = membership.ranking(kind === 'Placement' ? placementKey(metadata) : metadata.name);
    const next = ranking.find((replica) => !isLost(replica));
    return membership.holdsLease && next !== ranking[0] && membership.isSelf(next);
  }

  async function reconcile(): Promise<void> {
    const lost = membership.others
      .filter(isLost)
      .map(({ instanceId }) => instanceId)
      .join();
    if (lost === '' || !membership.holdsLease) withdrawn = '';
    else if (lost !== withdrawn) {
      if (await withdrawStored(api, noOwner, { covers, signal })) withdrawn = lost;
      logOutcome();
    }
    queue.addAfter(onlyKey, resyncMs);
  }
}

/**
 * Withdraws every healthy stored status, unless another replica proves that it carries on. Call it once this replica
 * writes nothing else. Replicas that stop together all do this, so the last write is a withdrawal.
 */
export async function withdrawAtStop(
  self: Pick<Replica, 'instanceId'>,
  api: ApiClient,
  { clock, log }: Omit<Runtime, 'signal'>,
): Promise<void> {
  using scope = new Scope().setDeadline(clock, longestDrainMs, () => 'the control plane is too slow');
  const { signal } = scope;

  /** The versions of the Leases of other replicas that are not stopping. */
  async function readOthers(): Promise<(string | undefined)[]> {
    using read = new Scope(signal).setDeadline(clock, steadyMs, () => 'the control plane does not answer');
    return (await listReplicas(api, read.signal))
      .filter(({ replica }) => !replica.draining && replica.instanceId !== self.instanceId)
      .map(({ lease }) => lease.metadata.resourceVersion);
  }

  // A dead replica's Lease is still there, so only a renewal is proof.
  let first: { versions: (string | undefined)[]; at: number } | undefined;
  for (let failures = 0; ;) {
    try {
      const versions = await readOthers();
      const known = (first ??= { versions, at: clock.now() });
      if (versions.some((version) => !known.versions.includes(version))) return;
      const mayRenew = versions.length > 0 && clock.now() - known.at < steadyMs;
      if (mayRenew) await sleep(clock, leasePollMs, signal);
      else if (await withdrawStored(api, noHub, { signal }))
        return log.info('no other replica runs, so no stored status says Ready any more');
    } catch (error) {
      if (++failures < maxFailuresAtStop && !signal.aborted && !hasCode(error, 'Forbidden', 'Unauthorized')) {
        await sleep(clock, backoffMs(retryBackoff, failures), signal);
        continue;
      }
      const { code, message } = FedError.from(error);
      return log.warn({ reason: code }, `stored status may still say Ready with no hub: ${message}`);
    }
  }
}
