import type { AgentOptions } from 'node:https';
import { FedError } from '../../../shared/base/errors.ts';
import { Notifier } from '../../../shared/base/notifier.ts';
import { encodeRecord } from '../../../shared/base/records.ts';
import type { Runtime } from '../../../shared/base/runtime.ts';
import type { Stream } from '../../../shared/tunnel/stream.ts';
import { PeerLink } from './peer-link.ts';
import type { PeerCall, PeerRecord, Service } from './peer-protocol.ts';
import type { Replica } from './replica-lease.ts';
import type { Roster } from './roster.ts';

/** Calls a service on any replica of the roster, this one included. */
export class Peers {
  /** Notified when `links` has changed. */
  readonly changes = new Notifier();
  readonly roster: Roster;
  /** Other replicas' calls about a cluster that are under way. */
  serving = 0;
  readonly #services = new Map<string, Service>();
  readonly #links = new Map<string, PeerLink>();

  constructor(roster: Roster, tls: () => AgentOptions, { clock, signal }: Runtime) {
    this.roster = roster;
    roster.changes.listen(() => {
      const { others } = roster;
      for (const [run, link] of this.#links) {
        if (others.some((replica) => replica.run === run)) continue;
        link[Symbol.dispose]();
        this.#links.delete(run);
      }
      for (const replica of others) {
        if (!this.#links.has(replica.run))
          this.#links.set(replica.run, new PeerLink(replica, tls, clock, signal));
      }
      this.changes.notify();
    }, signal);
  }

  get links(): PeerLink[] {
    return [...this.#links.values()];
  }

  /** A replica that agents may be talking to, and that we cannot hear. */
  get unheard(): string | undefined {
    const staying = this.roster.others.filter(({ draining }) => !draining);
    return staying.find((replica) => this.linkTo(replica)?.unheardSince !== undefined)?.name;
  }

  linkTo(replica: Replica | undefined): PeerLink | undefined {
    return replica && this.#links.get(replica.run);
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
    if (this.roster.isSelf(replica)) return this.#answer(call, signal, upload);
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
      throw new FedError('VersionMismatch', `hub replica ${this.roster.self.name} is too old for this`);
    return service(call, signal, upload);
  }
}
