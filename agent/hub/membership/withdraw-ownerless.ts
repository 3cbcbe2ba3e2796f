import { withdrawStored } from '../../../shared/api/withdraw-stored.ts';
import { FedError } from '../../../shared/fed-error.ts';
import type { ApiClient } from '../../../shared/kube/api-client.ts';
import type { KubeObject } from '../../../shared/kube/objects.ts';
import { outcomeLogger, type Runtime } from '../../../shared/runtime.ts';
import { sleep } from '../../../shared/time/clock.ts';
import { placementKey } from '../placement/reconciler.ts';
import type { Peers } from '../replicas/peers.ts';
import type { Replica } from '../replicas/replica-lease.ts';

const lookEveryMs = 500;
const cause = {
  reason: 'NoOwner',
  message: 'its hub replica does not answer; another takes over when its Lease expires',
} as const;

/**
 * Withdraws the stored good news of a lost replica's share, which has no owner until that Lease expires. Each object is
 * left to the replica that would own it next. Ends with the runtime's signal.
 */
export async function withdrawOwnerless(api: ApiClient, peers: Peers, runtime: Runtime): Promise<void> {
  const { clock, log, signal } = runtime;
  const { roster } = peers;
  const logOutcome = outcomeLogger(log, "withdrawing the status of a lost replica's share");
  // One that is only out of our reach keeps its status current, and one that is only slow still answers for it.
  const isLost = (replica: Replica): boolean =>
    peers.linkTo(replica)?.unheardSince !== undefined && roster.isLate(replica);

  function covers({ kind, metadata }: KubeObject): boolean {
    const ranking = roster.ranking(kind === 'Placement' ? placementKey(metadata) : metadata.name);
    const next = ranking.find((replica) => !isLost(replica));
    return roster.isConfirmed && next !== ranking[0] && roster.isSelf(next);
  }

  for (let settled = ''; !signal.aborted; await sleep(clock, lookEveryMs, signal)) {
    const lost = roster.others.filter(isLost).map(({ run }) => run);
    if (lost.length === 0 || !roster.isConfirmed) settled = '';
    else if (lost.join() !== settled) {
      try {
        if (await withdrawStored(api, cause, { covers, signal })) settled = lost.join();
        logOutcome();
      } catch (error) {
        if (!signal.aborted) logOutcome(FedError.from(error));
      }
    }
  }
}
