import type { AgentOptions } from 'node:https';
import { type Clock, sleep } from '../../../shared/base/clock.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { Notifier } from '../../../shared/base/notifier.ts';
import { encodeRecord } from '../../../shared/base/records.ts';
import type { Runtime } from '../../../shared/base/runtime.ts';
import type { Stream } from '../../../shared/tunnel/stream.ts';
import type { Membership } from './membership.ts';
import { type PeerCall, PeerLink, type PeerRecord, type Service } from './peer-link.ts';
import type { Replica } from './replica.ts';

/** This is far longer than replicas take to agree on a new owner, and well within a query's timeout. */
export const ownerWaitMs = 3000;
/** A user is waiting, and every replica learns of a new owner within a watch event or two. */
const ownerRetryMs = 100;

/** This record voids the ones before it, because the call is being made again. */
export const restart = { type: 'restart' } as const;

/** Calls a named service on any replica, this one included. */
export class Peers {
  /** Notified when `links` has changed. */
  readonly changes = new Notifier();
  readonly membership: Membership;
  /** How many calls about clusters this replica is answering for other replicas. */
  serving = 0;
  readonly #services = new Map<string, Service>();
  /** The links to the other replicas, by instance ID. */
  readonly #links = new Map<string, PeerLink>();

  constructor(membership: Membership, tls: () => AgentOptions, { clock, signal }: Runtime) {
    this.membership = membership;
    membership.changes.listen(() => {
      const { others } = membership;
      for (const [instanceId, link] of this.#links) {
        if (others.some((replica) => replica.instanceId === instanceId)) continue;
        link.close();
        this.#links.delete(instanceId);
      }
      for (const replica of others) {
        if (!this.#links.has(replica.instanceId))
          this.#links.set(replica.instanceId, new PeerLink(replica, tls, clock, signal));
      }
      this.changes.notify();
    }, signal);
  }

  get links(): PeerLink[] {
    return [...this.#links.values()];
  }

  /** The name of a replica that we cannot reach, and that agents may still be connected to. */
  get unreachable(): string | undefined {
    const staying = this.membership.others.filter(({ draining }) => !draining);
    return staying.find((replica) => this.linkTo(replica)?.unreachableSince !== undefined)?.name;
  }

  linkTo(replica: Replica | undefined): PeerLink | undefined {
    return replica && this.#links.get(replica.instanceId);
  }

  provide(name: string, service: Service): void {
    this.#services.set(name, service);
  }

  call(
    replica: Replica | undefined,
    call: PeerCall,
    signal: AbortSignal,
    upload?: AsyncIterable<Buffer>,
  ): AsyncIterable<unknown> {
    if (this.membership.isSelf(replica)) return this.#answer(call, signal, upload);
    const link = this.linkTo(replica);
    if (!link) throw new FedError('Unknown', 'no hub replica has taken it yet');
    return link.call(call, signal, upload);
  }

  /** Answers another replica's call. */
  async serve(call: PeerCall, stream: Stream): Promise<void> {
    if (call.cluster) this.serving++;
    try {
      for await (const record of this.#answer(call, stream.signal, stream))
        await stream.write(encodeRecord(record));
      stream.end();
    } catch (error) {
      stream.reset(FedError.from(error));
    } finally {
      if (call.cluster) this.serving--;
    }
  }

  #answer(
    call: PeerCall,
    signal: AbortSignal,
    upload: AsyncIterable<Buffer> | undefined,
  ): AsyncIterable<PeerRecord> {
    const service = this.#services.get(call.service);
    if (!service)
      throw new FedError('VersionMismatch', `hub replica ${this.membership.self.name} is too old for this`);
    return service(call, signal, upload);
  }
}

export interface OwnerCall {
  /** Builds the call for each attempt, so that it can resume where the last one ended. */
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
    const [owner] = peers.membership.ranking(call.cluster);
    const unreachableSince = peers.linkTo(owner)?.unreachableSince;
    if (unreachableSince !== undefined && clock.now() - unreachableSince > ownerWaitMs) {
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
        clock.now() - failingSince > ownerWaitMs
      )
        throw error;
    }
    if (answered) yield restart;
    await sleep(clock, ownerRetryMs, signal);
    signal.throwIfAborted();
  }
}

/** Reads the answer of a service that sends a single record. */
export async function firstRecord<T>(records: AsyncIterable<unknown>): Promise<T> {
  for await (const record of records) return record as T;
  throw new FedError('ProtocolError', 'a hub replica ended a call without an answer');
}
