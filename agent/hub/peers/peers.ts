import type { AgentOptions } from 'node:https';
import { FedError } from '../../../shared/base/errors.ts';
import { type Clock, Notifier, type Runtime } from '../../../shared/base/runtime.ts';
import type { Stream } from '../../../shared/tunnel/stream.ts';
import type { Membership } from './membership.ts';
import { type PeerCall, type PeerClocks, PeerLink, type PeerRecord } from './peer-link.ts';
import type { Replica } from './replica.ts';

/** A short call to another replica gets this long, which is well within a query's timeout. */
export const peerCallMs = 3000;

/** Answers one kind of call with records. `upload` is what the caller writes. */
type Service = (
  call: PeerCall,
  signal: AbortSignal,
  upload?: AsyncIterable<Buffer>,
) => AsyncIterable<PeerRecord>;

/** Answers one kind of call with bytes. It must end or reset the stream, and must not reject. */
type Pipe = (call: PeerCall, stream: Stream) => Promise<void>;

export class Peers {
  /** Notified when the membership changes, and when another replica falls silent or is heard again. */
  readonly changes = new Notifier();
  readonly membership: Membership;
  readonly clocks: PeerClocks;
  /** How many calls about clusters this replica is answering for other replicas. */
  serving = 0;
  readonly #services = new Map<string, Service>();
  readonly #pipes = new Map<string, Pipe>();
  /** The links to the other replicas, by instance ID. */
  readonly #links = new Map<string, PeerLink>();

  constructor(membership: Membership, tls: () => AgentOptions, deadlines: Clock, { clock, signal }: Runtime) {
    this.membership = membership;
    this.clocks = { clock, deadlines };
    membership.changes.listen(() => {
      const { others } = membership;
      for (const [instanceId, link] of this.#links) {
        if (others.some((replica) => replica.instanceId === instanceId)) continue;
        link.life.abort();
        this.#links.delete(instanceId);
      }
      for (const replica of others) {
        if (!this.#links.has(replica.instanceId))
          this.#links.set(replica.instanceId, new PeerLink(replica, tls, this.clocks, signal));
      }
      this.changes.notify();
    }, signal);
  }

  get links(): PeerLink[] {
    return [...this.#links.values()];
  }

  linkTo(replica: Pick<Replica, 'instanceId'> | undefined): PeerLink | undefined {
    return replica && this.#links.get(replica.instanceId);
  }

  /** Returns the key's ranking without the replicas that are silent. It always has this one, if only at its end. */
  answering(key: string): Replica[] {
    const { membership } = this;
    const heard = membership.ranking(key).filter((replica) => this.linkTo(replica)?.isCurrent !== false);
    return heard.some((replica) => membership.isSelf(replica)) ? heard : [...heard, membership.self];
  }

  provide(name: string, service: Service): void {
    this.#services.set(name, service);
  }

  providePipe(name: string, pipe: Pipe): void {
    this.#pipes.set(name, pipe);
  }

  call(
    replica: Replica | undefined,
    call: PeerCall,
    signal: AbortSignal,
    upload?: AsyncIterable<Buffer>,
  ): AsyncIterable<unknown> {
    if (this.membership.isSelf(replica)) return this.#answer(call, signal, upload);
    const link = this.linkTo(replica);
    if (!link) throw new FedError('Unknown', `hub replica ${replica?.name} has left`);
    return link.call(call, signal, upload);
  }

  async serve(call: PeerCall, stream: Stream): Promise<void> {
    const pipe = this.#pipes.get(call.service);
    if (call.cluster) this.serving++;
    await (pipe ? pipe(call, stream) : stream.respond(() => this.#answer(call, stream.signal, stream)));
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
