import type { MemberCluster } from '../../../shared/api/member-cluster.ts';
import { decodeRecords } from '../../../shared/base/byte-streams.ts';
import { FedError, hasCode, networkCodes } from '../../../shared/base/errors.ts';
import { type Notifier, Scope } from '../../../shared/base/runtime.ts';
import { isRepeatable, type RawRequest, type RawResponse } from '../../../shared/kube/raw-request.ts';
import type { Attribution } from '../../../shared/member/attribution.ts';
import {
  type Catalogue,
  type ListEvent,
  listEventSchema,
  type ListRequest,
  type Member,
  type MemberCache,
  type WatchEvent,
  watchEventSchema,
  type WatchRequest,
} from '../../../shared/member/member.ts';
import { markVersion, splitVersion } from '../../../shared/member/resource-version.ts';
import {
  answerChunkSchema,
  answerHeadSchema,
  catalogueAnswerSchema,
  parseMessage,
  type StreamRequest,
} from '../../../shared/tunnel/messages.ts';
import type { Stream } from '../../../shared/tunnel/stream.ts';
import type { Timers } from '../../../shared/tunnel/timers.ts';
import type { Route } from './agent-view.ts';
import { ceilingRemedy } from './ceiling-remedy.ts';
import type { KnownCatalogue } from './known-catalogue.ts';
import { isSound, type LinkHost } from './link-host.ts';
import type { LinkTable } from './link-table.ts';

/** A read is sent again after a tunnel fails, but a link that always cuts it must not hold the user for ever. */
const maxAttempts = 4;
/** A hop through another replica counts as this much round trip, mainly for the work that it costs both. */
const hopMs = 5;

const restart = Symbol('restart');
const cannotResume = new FedError('Expired', 'its agent cannot tell whether it was restored meanwhile');

/** What a read needs to know of its cluster. `ClusterHealth` implements and documents it. */
export interface TunnelledCluster {
  readonly name: string;
  readonly object: MemberCluster;
  readonly links: LinkTable;
  readonly outage: FedError | undefined;
  readonly servingRoutes: Route[];
  readonly changes: Notifier;
  readonly timers: Timers;
  explainTimeout(error: FedError): FedError;
}

interface AskOptions {
  /** The tunnels not to try again. */
  failed?: Set<Route>;
  /** The tunnels to try only if there is no other. */
  avoided?: Set<Route>;
  upload?: AsyncIterable<Uint8Array>;
  /** Whether the read may still move to another tunnel. */
  mayRepeat?: () => boolean;
  /** Such a read must not wait for a tunnel for ever: the silence of a watch would pass for a lack of changes. */
  hasNoDeadline?: boolean;
}

/**
 * A member behind its agents' tunnels, on whichever replicas hold them. A read moves to another tunnel when its own
 * closes, drains or goes quiet, or when the replica that holds it does.
 */
export class TunnelMember implements Member {
  readonly name: string;
  readonly cache: MemberCache | undefined;
  readonly #cluster: TunnelledCluster;
  readonly #known: KnownCatalogue;
  readonly #host: LinkHost;

  constructor(cluster: TunnelledCluster, known: KnownCatalogue, host: LinkHost, cache?: MemberCache) {
    this.name = cluster.name;
    this.cache = cache;
    this.#cluster = cluster;
    this.#known = known;
    this.#host = host;
  }

  get knownCatalogue(): Catalogue | undefined {
    return this.#known.current?.catalogue;
  }

  get outage(): FedError | undefined {
    return this.#cluster.outage;
  }

  async catalogue(timeoutMs: number, signal: AbortSignal, attribution?: Attribution): Promise<Catalogue> {
    const ask = (): StreamRequest => ({
      type: 'catalogue',
      knownHash: this.#known.current?.hash,
      timeoutMs,
      attribution,
    });
    for await (const record of this.#ask(ask, signal)) {
      if (record !== restart) return this.#known.update(parseMessage(catalogueAnswerSchema, record).bytes);
    }
    throw new FedError('ProtocolError', 'its agent sent no catalogue');
  }

  async *list(request: ListRequest, signal: AbortSignal): AsyncGenerator<ListEvent> {
    let tunnelMark: string | undefined;
    const ask = ({ tunnel }: Route): StreamRequest => {
      tunnelMark = tunnel.mark;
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
    const [failed, avoided] = [new Set<Route>(), new Set<Route>()];
    let tunnelMark: string | undefined;
    const ask = (route: Route): StreamRequest => {
      tunnelMark = route.tunnel.mark;
      avoided.add(route);
      return { type: 'watch', watch: { ...request, resourceVersion }, mark };
    };
    for (;;) {
      try {
        for await (const record of this.#ask(ask, signal, { failed, avoided, hasNoDeadline: true })) {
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
        const mayAskAnother = avoided.size > 0 && this.#has(new Set([...failed, ...avoided]), isWorking);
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
      hasNoDeadline: true,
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

  #withRemedy(error: unknown, request: ListRequest): unknown {
    return hasCode(error, 'Forbidden')
      ? new FedError('Forbidden', ceilingRemedy(this.#cluster.object, request))
      : error;
  }

  async *#ask(
    request: (route: Route) => StreamRequest,
    signal: AbortSignal,
    {
      failed = new Set(),
      avoided = new Set(),
      upload,
      mayRepeat = () => true,
      hasNoDeadline,
    }: AskOptions = {},
  ): AsyncGenerator<unknown> {
    const cluster = this.#cluster;
    for (;;) {
      let route: Route | undefined;
      let answered = false;
      // This avoids `using`, which esbuild compiles to throw one round's error again in the next.
      let stream: Stream | undefined;
      try {
        await this.#awaitRoute(failed, hasNoDeadline, signal);
        if (cluster.outage) throw cluster.outage;
        route = this.#choose(new Set([...failed, ...avoided])) ?? this.#choose(failed);
        if (!route) continue;
        stream = this.#open(route, request(route), failed, mayRepeat, signal);
        if (upload) void stream.writeAll(upload);
        for await (const record of decodeRecords(stream)) {
          answered = true;
          yield record;
        }
        return;
      } catch (error) {
        if (signal.aborted && hasCode(error, 'Timeout')) throw cluster.explainTimeout(error);
        if (!route) throw error;
        failed.add(route);
        const elsewhere =
          hasCode(error, 'TunnelDown') || (hasCode(error, ...networkCodes) && this.#has(failed, isWorking));
        if (!elsewhere || !mayRepeat() || failed.size >= maxAttempts) throw error;
      } finally {
        stream?.[Symbol.dispose]();
      }
      if (answered) yield restart;
    }
  }

  /** Waits for a tunnel or a known outage. While the hub doubts itself, neither may come for a long time. */
  async #awaitRoute(
    failed: Set<Route>,
    hasNoDeadline: boolean | undefined,
    signal: AbortSignal,
  ): Promise<void> {
    const cluster = this.#cluster;
    const isDecided = (): boolean => cluster.outage !== undefined || this.#has(failed);
    if (!hasNoDeadline || isDecided()) return await cluster.changes.until(isDecided, signal);
    const { clock } = this.#host;
    const { workedAt } = cluster.links;
    const quietMs = Number.isFinite(workedAt) ? clock.now() - workedAt : 0;
    using scope = new Scope(signal);
    scope.setDeadline(clock, cluster.timers.detectionMs - quietMs, () => 'no tunnel is within reach');
    await cluster.changes.until(isDecided, scope.signal).catch((error: FedError) => {
      throw signal.aborted ? error : new FedError('Unknown', cluster.explainTimeout(error).message);
    });
  }

  /** The stream is reset when the cluster goes down, or another tunnel would do better. */
  #open(
    route: Route,
    request: StreamRequest,
    failed: Set<Route>,
    mayRepeat: () => boolean,
    signal: AbortSignal,
  ): Stream {
    const cluster = this.#cluster;
    const stream = this.#host.open(cluster.links, route, request, signal);
    const move = (why: string): void => stream.reset(new FedError('TunnelDown', `its tunnel ${why}`));
    cluster.changes.listen(() => {
      if (cluster.outage) return stream.reset(cluster.outage);
      const isElsewhere = (other: Route): boolean => other !== route && isWorking(other);
      if (route.isFailing && this.#has(failed, isElsewhere)) return move('went quiet');
      // A request that cannot be sent again may still finish on a tunnel that drains, or whose replica is only slow.
      const isLeaving = route.tunnel.isDraining || isQuiet(route) || !route.agent.routes.includes(route);
      if (isLeaving && mayRepeat() && this.#has(failed, (other) => other !== route && isSound(other)))
        move('is about to close');
    }, stream.signal);
    return stream;
  }

  #has(failed: Set<Route>, holds: (route: Route) => boolean = () => true): boolean {
    return this.#cluster.servingRoutes.some((route) => !failed.has(route) && holds(route));
  }

  /** Prefers the shortest round trip, then a tunnel that drains, and last a quiet one. */
  #choose(failed: Set<Route>): Route | undefined {
    const usable = this.#cluster.servingRoutes.filter((route) => !failed.has(route));
    return usable.sort((a, b) => rank(a) - rank(b))[0];
  }
}

export async function* chunksOf(records: AsyncIterable<unknown>): AsyncGenerator<Buffer> {
  for await (const record of records) {
    const { bytes } = parseMessage(answerChunkSchema, record);
    yield Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
  }
}

function rank(route: Route): number {
  const { isDraining, roundTripMs = Number.MAX_SAFE_INTEGER } = route.tunnel;
  if (isQuiet(route)) return Infinity;
  return isDraining ? Number.MAX_VALUE : roundTripMs + (route.holder ? hopMs : 0);
}

function isQuiet({ isFailing, holder }: Route): boolean {
  return isFailing || holder?.isCurrent === false;
}

function isWorking(route: Route): boolean {
  return route.tunnel.workedAt !== undefined && !isQuiet(route);
}
