import { randomBytes } from 'node:crypto';
import type { MemberCluster } from '../../../shared/api/member-cluster.ts';
import { decodeRecords } from '../../../shared/base/byte-streams.ts';
import { FedError, hasCode, networkCodes } from '../../../shared/base/errors.ts';
import { type Notifier, Scope } from '../../../shared/base/runtime.ts';
import { isRepeatable, type RawRequest, type RawResponse } from '../../../shared/kube/raw-request.ts';
import {
  type Catalogue,
  type ListEvent,
  listEventSchema,
  type ListRequest,
  type Member,
  type WatchEvent,
  watchEventSchema,
  type WatchRequest,
} from '../../../shared/member/member.ts';
import { markBytes, markVersion, splitVersion } from '../../../shared/member/resource-version.ts';
import {
  answerChunkSchema,
  answerHeadSchema,
  catalogueAnswerSchema,
  parseMessage,
  type StreamRequest,
} from '../../../shared/tunnel/messages.ts';
import type { Stream } from '../../../shared/tunnel/stream.ts';
import type { Tunnel } from '../../../shared/tunnel/tunnel.ts';
import type { AgentLink } from './agent-link.ts';
import { ceilingRemedy } from './ceiling-remedy.ts';
import type { KnownCatalogue } from './known-catalogue.ts';

/** A read is sent again after a tunnel fails, but a link that always cuts it must not hold the user for ever. */
const maxAttempts = 4;

const restart = Symbol('restart');
const moved = new FedError('Unknown', 'it is moving to another hub replica');
const cannotResume = new FedError('Expired', 'its agent cannot tell whether it was restored meanwhile');

/** What a read needs to know of its cluster. `ClusterHealth` implements and documents it. */
export interface TunnelledCluster {
  readonly name: string;
  readonly object: MemberCluster;
  readonly isOwned: boolean;
  readonly outage: FedError | undefined;
  readonly servingLinks: AgentLink[];
  readonly changes: Notifier;
}

interface AskOptions {
  /** The tunnels not to try again. */
  failed?: Set<Tunnel>;
  /** The tunnels to try only if there is no other. */
  avoided?: Set<Tunnel>;
  upload?: AsyncIterable<Uint8Array>;
  /** Whether the read may still move to another tunnel. */
  mayRepeat?: () => boolean;
}

/** A member behind its agents' tunnels. A read moves to another tunnel when its own closes, drains or goes quiet. */
export class TunnelMember implements Member {
  readonly name: string;
  readonly #cluster: TunnelledCluster;
  readonly #known: KnownCatalogue;
  readonly #marks = new WeakMap<Tunnel, string>();

  constructor(cluster: TunnelledCluster, known: KnownCatalogue) {
    this.#known = known;
    this.name = cluster.name;
    this.#cluster = cluster;
  }

  get knownCatalogue(): Catalogue | undefined {
    return this.#known.current?.catalogue;
  }

  get outage(): FedError | undefined {
    return this.#cluster.outage;
  }

  async catalogue(timeoutMs: number, signal: AbortSignal): Promise<Catalogue> {
    const ask = (): StreamRequest => ({ type: 'catalogue', knownHash: this.#known.current?.hash, timeoutMs });
    for await (const record of this.#ask(ask, signal)) {
      if (record !== restart) return this.#known.update(parseMessage(catalogueAnswerSchema, record).bytes);
    }
    throw new FedError('ProtocolError', 'its agent sent no catalogue');
  }

  async *list(request: ListRequest, signal: AbortSignal): AsyncGenerator<ListEvent> {
    let tunnelMark: string | undefined;
    const ask = (link: AgentLink, tunnel: Tunnel): StreamRequest => {
      tunnelMark = this.#markOf(link, tunnel);
      return { type: 'list', list: request, withMarks: true };
    };
    try {
      for await (const record of this.#ask(ask, signal)) {
        const event: ListEvent =
          record === restart ? { type: 'restart' } : parseMessage(listEventSchema, record);
        if (event.type === 'page' && event.resourceVersion && !splitVersion(event.resourceVersion).mark)
          event.resourceVersion = markVersion(event.resourceVersion, tunnelMark);
        yield event;
      }
    } catch (error) {
      throw this.#withRemedy(error, request);
    }
  }

  /** If one agent cannot resume from the version, the other is asked before the caller has to list again. */
  async *watch(request: WatchRequest, signal: AbortSignal): AsyncGenerator<WatchEvent> {
    let { resourceVersion, mark } = splitVersion(request.resourceVersion);
    if (mark === undefined) throw cannotResume;
    const [failed, avoided] = [new Set<Tunnel>(), new Set<Tunnel>()];
    let tunnelMark: string | undefined;
    const ask = (link: AgentLink, tunnel: Tunnel): StreamRequest => {
      tunnelMark = this.#markOf(link, tunnel);
      avoided.add(tunnel);
      return { type: 'watch', watch: { ...request, resourceVersion }, mark };
    };
    for (;;) {
      try {
        for await (const record of this.#ask(ask, signal, { failed, avoided })) {
          if (record === restart) continue;
          const event = parseMessage(watchEventSchema, record);
          const reached = splitVersion(event.resourceVersion);
          // A 0.1.0 agent resumes from any version.
          if (reached.mark === undefined && mark !== tunnelMark) throw cannotResume;
          ({ resourceVersion, mark = tunnelMark } = reached);
          // Unlike a list, a watch loses nothing with its tunnel, so it may outlive any number of them.
          failed.clear();
          avoided.clear();
          yield { ...event, resourceVersion: markVersion(resourceVersion, mark) };
        }
        return;
      } catch (error) {
        const mayAskAnother = avoided.size > 0 && this.#hasWorking(new Set([...failed, ...avoided]));
        if (!hasCode(error, 'Expired') || !mayAskAnother) throw this.#withRemedy(error, request);
        failed.clear();
      }
    }
  }

  async request(request: RawRequest, signal: AbortSignal): Promise<RawResponse> {
    const { body: upload, ...head } = request;
    if (this.outage) throw this.outage;
    let mayRepeat = isRepeatable(request);
    const records = this.#ask(() => ({ type: 'request', head, hasBody: upload !== undefined }), signal, {
      upload,
      mayRepeat: () => mayRepeat,
    });
    try {
      const { status, headers } = parseMessage(answerHeadSchema, (await records.next()).value);
      // A second answer would not continue the first.
      mayRepeat = false;
      return { status, headers, body: chunksOf(records) };
    } catch (cause) {
      await records.return(undefined);
      if (mayRepeat || hasCode(cause, 'Throttled', 'Cancelled')) throw cause;
      const { code, message } = FedError.from(cause);
      throw new FedError(code, `${message}; the request was not sent again, and may have taken effect`, {
        cause,
      });
    }
  }

  /** A 0.1.0 agent does not mark its versions, so the hub does: one mark per tunnel, until a probe through it fails. */
  #markOf(link: AgentLink, tunnel: Tunnel): string {
    const known = this.#marks.get(tunnel);
    if (known !== undefined) return known;
    const mark = randomBytes(markBytes).toString('base64url');
    this.#marks.set(tunnel, mark);
    const unbroken = new Scope(tunnel.closed);
    this.#cluster.changes.listen(() => {
      if (!isFailing(link)) return;
      this.#marks.delete(tunnel);
      unbroken.abort();
    }, unbroken.signal);
    return mark;
  }

  #withRemedy(error: unknown, request: ListRequest): unknown {
    return hasCode(error, 'Forbidden')
      ? new FedError('Forbidden', ceilingRemedy(this.#cluster.object, request))
      : error;
  }

  async *#ask(
    request: (link: AgentLink, tunnel: Tunnel) => StreamRequest,
    signal: AbortSignal,
    { failed = new Set(), avoided = new Set(), upload, mayRepeat = () => true }: AskOptions = {},
  ): AsyncGenerator<unknown> {
    const cluster = this.#cluster;
    for (;;) {
      // If there is neither a tunnel nor a known outage, one of the two will come shortly.
      await cluster.changes.until(
        () => !cluster.isOwned || cluster.outage !== undefined || this.#choose(failed) !== undefined,
        signal,
      );
      if (cluster.outage) throw cluster.outage;
      if (!cluster.isOwned) throw moved;
      const link = this.#choose(new Set([...failed, ...avoided])) ?? this.#choose(failed);
      const tunnel = link?.tunnel;
      if (!tunnel) continue;
      let answered = false;
      // This avoids `using`, which esbuild compiles to throw one round's error again in the next.
      let stream: Stream | undefined;
      try {
        // A request that cannot be sent again may still finish on a tunnel that drains.
        const isBetterElsewhere = (): boolean =>
          isFailing(link)
            ? this.#hasWorking(failed)
            : tunnel.draining.aborted && mayRepeat() && this.#usable(failed).some(isSound);
        stream = this.#open(tunnel, request(link, tunnel), isBetterElsewhere, signal);
        if (upload) void stream.writeAll(upload);
        for await (const record of decodeRecords(stream)) {
          answered = true;
          yield record;
        }
        return;
      } catch (error) {
        failed.add(tunnel);
        const elsewhere =
          hasCode(error, 'TunnelDown') || (hasCode(error, ...networkCodes) && this.#hasWorking(failed));
        if (!elsewhere || !mayRepeat() || failed.size >= maxAttempts) throw error;
      } finally {
        stream?.[Symbol.dispose]();
      }
      if (answered) yield restart;
    }
  }

  /** The stream is reset when the cluster goes down or moves, or another tunnel would do better. */
  #open(
    tunnel: Tunnel,
    request: StreamRequest,
    isBetterElsewhere: () => boolean,
    signal: AbortSignal,
  ): Stream {
    const cluster = this.#cluster;
    const stream = tunnel.open(request, signal);
    const isWatch = request.type === 'watch';
    cluster.changes.listen(() => {
      if (cluster.outage) stream.reset(cluster.outage);
      // Other reads end by themselves, so they may finish on this replica.
      else if (!cluster.isOwned && isWatch) stream.reset(moved);
      else if (isBetterElsewhere()) {
        const why = tunnel.draining.aborted ? 'is about to close' : 'went quiet';
        stream.reset(new FedError('TunnelDown', `its tunnel ${why}`));
      }
    }, stream.signal);
    return stream;
  }

  #usable(failed: Set<Tunnel>): AgentLink[] {
    return this.#cluster.servingLinks.filter(({ tunnel }) => tunnel && !failed.has(tunnel));
  }

  #hasWorking(failed: Set<Tunnel>): boolean {
    return this.#usable(failed).some(({ signals }) => signals.probe?.ok);
  }

  /** Prefers the shortest round trip, then a tunnel that drains, and last of all one whose probes fail. */
  #choose(failed: Set<Tunnel>): AgentLink | undefined {
    return this.#usable(failed).sort((a, b) => rank(a) - rank(b))[0];
  }
}

export async function* chunksOf(records: AsyncIterable<unknown>): AsyncGenerator<Buffer> {
  for await (const record of records) {
    const { bytes } = parseMessage(answerChunkSchema, record);
    yield Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  }
}

function rank(link: AgentLink): number {
  if (isFailing(link)) return Infinity;
  return link.tunnel?.draining.aborted ? Number.MAX_VALUE : (link.roundTripMs ?? Number.MAX_SAFE_INTEGER);
}

function isSound({ signals, tunnel }: AgentLink): boolean {
  return signals.probe?.ok === true && !tunnel?.draining.aborted;
}

function isFailing(link: AgentLink): boolean {
  return link.signals.probe?.ok === false;
}
