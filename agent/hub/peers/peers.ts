import type { AgentOptions } from 'node:https';
import { FedError } from '../../../shared/base/errors.ts';
import { Notifier, type Runtime } from '../../../shared/base/runtime.ts';
import type { Stream } from '../../../shared/tunnel/stream.ts';
import type { Membership } from './membership.ts';
import { type PeerCall, PeerLink, type PeerRecord, type Service } from './peer-link.ts';
import type { Replica } from './replica.ts';

/** This is far longer than replicas take to agree on a new owner, and well within a query's timeout. */
export const ownerWaitMs = 3000;

export class Peers {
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
        link.life.abort();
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

  async serve(call: PeerCall, stream: Stream): Promise<void> {
    if (call.cluster) this.serving++;
    await stream.respond(() => this.#answer(call, stream.signal, stream));
    if (call.cluster) this.serving--;
  }

  #answer(call: PeerCall, signal: AbortSignal, upload?: AsyncIterable<Buffer>): AsyncIterable<PeerRecord> {
    const service = this.#services.get(call.service);
    if (!service)
      throw new FedError('VersionMismatch', `hub replica ${this.membership.self.name} is too old for this`);
    return service(call, signal, upload);
  }
}

export async function firstRecord<T>(records: AsyncIterable<unknown>): Promise<T> {
  for await (const record of records) return record as T;
  throw new FedError('ProtocolError', 'a hub replica ended a call without an answer');
}
