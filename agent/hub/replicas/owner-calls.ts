import { type Clock, sleep } from '../../../shared/base/clock.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import type { PeerCall } from './peer-protocol.ts';
import type { Peers } from './peers.ts';

/** Far longer than replicas take to agree on a new owner, and well within a query's timeout. */
export const patienceMs = 3000;
/** Short, as a user waits, and a change of owner is known everywhere within a watch event or two. */
const retryMs = 100;

/** What was answered so far is void, as the call is made again. */
export const restart = { type: 'restart' } as const;

export interface OwnerCall {
  /** Made anew for each attempt, so that it can go on from where the last one ended. */
  call(): PeerCall & { cluster: string };
  signal: AbortSignal;
  upload?: AsyncIterable<Buffer>;
  mayRepeat?(): boolean;
}

/** Calls a cluster's owner, and follows the cluster if it moves. Fails with `Unknown` while nobody answers for it. */
export async function* callOwner(peers: Peers, clock: Clock, options: OwnerCall): AsyncGenerator<unknown> {
  const { signal, upload } = options;
  for (let failingSince: number | undefined; ;) {
    const call = { ...options.call(), isWrite: options.mayRepeat?.() === false };
    const [owner] = peers.roster.ranking(call.cluster);
    const unheardSince = peers.linkTo(owner)?.unheardSince;
    if (unheardSince !== undefined && clock.now() - unheardSince > patienceMs) {
      throw new FedError(
        'Unknown',
        `its hub replica ${owner?.name} does not answer; another takes over when its Lease expires`,
      );
    }
    let answered = false;
    try {
      for await (const record of peers.call(owner, call, signal, upload)) {
        answered = true;
        failingSince = undefined;
        yield record;
      }
      return;
    } catch (error) {
      failingSince ??= clock.now();
      if (
        !hasCode(error, 'Unknown') ||
        options.mayRepeat?.() === false ||
        clock.now() - failingSince > patienceMs
      )
        throw error;
    }
    if (answered) yield restart;
    await sleep(clock, retryMs, signal);
    signal.throwIfAborted();
  }
}

/** For a service whose answer is one record. */
export async function firstRecord<T>(records: AsyncIterable<unknown>): Promise<T> {
  for await (const record of records) return record as T;
  throw new FedError('ProtocolError', 'a hub replica ended a call without an answer');
}
