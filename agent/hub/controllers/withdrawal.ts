import { withdrawStored } from '../../../shared/api/withdraw-stored.ts';
import { sleep } from '../../../shared/base/clock.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { outcomeLogger, type Runtime } from '../../../shared/base/runtime.ts';
import { Scope } from '../../../shared/base/scope.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import type { KubeList, KubeObject } from '../../../shared/kube/objects.ts';
import type { Peers } from '../peers/peers.ts';
import {
  type Lease,
  leasesPath,
  longestDrainMs,
  type Replica,
  replicaOf,
  steadyMs,
} from '../peers/replica.ts';
import { placementKey } from './placement/reconciler.ts';

const lookEveryMs = 500;
const noOwner = {
  reason: 'NoOwner',
  message: 'its hub replica does not answer; another takes over when its Lease expires',
} as const;

/**
 * Withdraws the stored good news of a lost replica's share, which has no owner until that Lease expires. Each object is
 * left to the replica that would own it next. Ends with the runtime's signal.
 */
export async function withdrawOwnerless(api: ApiClient, peers: Peers, runtime: Runtime): Promise<void> {
  const { clock, log, signal } = runtime;
  const { membership } = peers;
  const logOutcome = outcomeLogger(log, "withdrawing the status of a lost replica's share");
  // One that is only out of our reach keeps its status current, and one that is only slow still answers for it.
  const isLost = (replica: Replica): boolean =>
    peers.linkTo(replica)?.unreachableSince !== undefined && membership.isLate(replica);

  function covers({ kind, metadata }: KubeObject): boolean {
    const ranking = membership.ranking(kind === 'Placement' ? placementKey(metadata) : metadata.name);
    const next = ranking.find((replica) => !isLost(replica));
    return membership.holdsLease && next !== ranking[0] && membership.isSelf(next);
  }

  for (let settled = ''; !signal.aborted; await sleep(clock, lookEveryMs, signal)) {
    const lost = membership.others.filter(isLost).map(({ instanceId }) => instanceId);
    if (lost.length === 0 || !membership.holdsLease) settled = '';
    else if (lost.join() !== settled) {
      try {
        if (await withdrawStored(api, noOwner, { covers, signal })) settled = lost.join();
        logOutcome();
      } catch (error) {
        if (!signal.aborted) logOutcome(FedError.from(error));
      }
    }
  }
}

const leasePollMs = 250;
/** After a failure. A hub that cannot reach its control plane should still stop soon. */
const retryMs = 1000;
const maxFailures = 3;
const noHub = { reason: 'NoHub', message: 'the last hub replica has stopped' } as const;

/**
 * Withdraws the stored good news of the whole fleet, unless another replica proves that it carries on. Call it once
 * this replica writes nothing else. Of replicas that stop together each does this, so the last one has the last word.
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
    const { items } = await api.json<KubeList<Lease>>({ path: leasesPath, signal: read.signal });
    const isStaying = (replica?: Replica): boolean =>
      replica?.draining === false && replica.instanceId !== self.instanceId;
    return items
      .filter((lease) => isStaying(replicaOf(lease)))
      .map(({ metadata }) => metadata.resourceVersion);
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
      if (++failures < maxFailures && !signal.aborted && !hasCode(error, 'Forbidden', 'Unauthorized')) {
        await sleep(clock, retryMs, signal);
        continue;
      }
      const { code, message } = FedError.from(error);
      return log.warn({ reason: code }, `stored status may still say Ready with no hub: ${message}`);
    }
  }
}
