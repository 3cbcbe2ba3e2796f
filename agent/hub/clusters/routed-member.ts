import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { type Backoff, backoffMs } from '../../../shared/base/retry.ts';
import { type Clock, sleep } from '../../../shared/base/runtime.ts';
import { isRepeatable, type RawRequest, type RawResponse } from '../../../shared/kube/raw-request.ts';
import type {
  CachedListEvent,
  Catalogue,
  ListEvent,
  ListRequest,
  Member,
  MemberCache,
  WatchEvent,
  WatchRequest,
} from '../../../shared/member/member.ts';
import type { CatalogueAnswer } from '../../../shared/tunnel/messages.ts';
import type { ClusterHealth } from '../health/index.ts';
import type { KnownCatalogue } from '../links/index.ts';
import { firstRecord, ownerWaitMs, type Peers } from '../peers/index.ts';

/** A user is waiting, and every replica learns of a new owner within a watch event or two. */
const ownerBackoff: Backoff = { initialMs: 100, maxMs: 100 };

/** This record voids the ones before it, because the call is being made again. */
const restart = { type: 'restart' } as const;

/** A member as every replica sees it: each read goes to the replica that owns it at that moment. */
export class RoutedMember implements Member, MemberCache {
  readonly name: string;
  readonly cache: MemberCache = this;
  readonly #cluster: ClusterHealth;
  readonly #known: KnownCatalogue;
  readonly #peers: Peers;
  readonly #clock: Clock;

  constructor(cluster: ClusterHealth, known: KnownCatalogue, peers: Peers, clock: Clock) {
    this.name = cluster.name;
    this.#cluster = cluster;
    this.#known = known;
    this.#peers = peers;
    this.#clock = clock;
  }

  get knownCatalogue(): Catalogue | undefined {
    return this.#known.current?.catalogue;
  }

  get outage(): FedError | undefined {
    return this.#cluster.outage;
  }

  ask<T>(service: string, input: unknown, signal: AbortSignal): Promise<T> {
    return firstRecord(this.#call(service, () => input, signal));
  }

  async catalogue(timeoutMs: number, signal: AbortSignal): Promise<Catalogue> {
    const input = { timeoutMs, knownHash: this.#known.current?.hash };
    return this.#known.update((await this.ask<CatalogueAnswer>('catalogue', input, signal)).bytes);
  }

  list(request: ListRequest, signal: AbortSignal): AsyncIterable<ListEvent> {
    return this.#call('list', () => request, signal);
  }

  async *watch(request: WatchRequest, signal: AbortSignal): AsyncGenerator<WatchEvent> {
    let { resourceVersion } = request;
    const input = (): WatchRequest => ({ ...request, resourceVersion });
    for await (const event of this.#call<WatchEvent | typeof restart>('watch', input, signal)) {
      if (event.type === 'restart') continue;
      ({ resourceVersion } = event);
      yield event;
    }
  }

  async *listCached(request: ListRequest, signal: AbortSignal): AsyncGenerator<CachedListEvent> {
    try {
      yield* this.#call<CachedListEvent>('recall', () => request, signal);
    } catch (error) {
      const [, standby] = this.#peers.membership.ranking(this.name);
      if (!hasCode(error, 'Unknown') || !standby) throw error;
      yield restart;
      const call = { service: 'recall-copy', cluster: this.name, input: request };
      yield* this.#peers.call(standby, call, signal) as AsyncIterable<CachedListEvent>;
    }
  }

  async request(request: RawRequest, signal: AbortSignal): Promise<RawResponse> {
    const { body, ...head } = request;
    let mayRepeat = isRepeatable(request);
    const records = this.#call<RawResponse & { bytes: Buffer }>(
      'request',
      () => ({ head, hasBody: body !== undefined }),
      signal,
      body as AsyncIterable<Buffer> | undefined,
      () => mayRepeat,
    );
    const { done, value } = await records.next();
    if (done) throw new FedError('ProtocolError', 'its hub replica ended a request without an answer');
    // A second answer would not continue the first.
    mayRepeat = false;
    async function* chunks(): AsyncGenerator<Buffer> {
      for await (const { bytes } of records) yield bytes;
    }
    return { status: value.status, headers: value.headers, body: chunks() };
  }

  /**
   * Calls the owner, and follows the cluster if it moves. It fails with `Unknown` while no replica answers for it.
   * `input` is called for each attempt, so that a call can resume where the last one ended.
   */
  async *#call<T>(
    service: string,
    input: () => unknown,
    signal: AbortSignal,
    upload?: AsyncIterable<Buffer>,
    mayRepeat = (): boolean => true,
  ): AsyncGenerator<T, void> {
    const [peers, clock] = [this.#peers, this.#clock];
    for (let failingSince: number | undefined; ;) {
      const call = { service, cluster: this.name, input: input(), isWrite: !mayRepeat() };
      const [owner] = peers.membership.ranking(this.name);
      if (clock.now() - (peers.linkTo(owner)?.unreachableSince ?? Infinity) > ownerWaitMs) {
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
          yield record as T;
        }
        return;
      } catch (error) {
        failingSince ??= clock.now();
        if (!hasCode(error, 'Unknown') || !mayRepeat() || clock.now() - failingSince > ownerWaitMs)
          throw error;
      }
      if (answered) yield restart as T;
      await sleep(clock, backoffMs(ownerBackoff, 0), signal);
      signal.throwIfAborted();
    }
  }
}
