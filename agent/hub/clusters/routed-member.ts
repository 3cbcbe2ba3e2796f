import type { Clock } from '../../../shared/base/clock.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { isRepeatable, type RawRequest, type RawResponse } from '../../../shared/kube/raw-request.ts';
import type { Catalogue } from '../../../shared/member/catalogue.ts';
import type {
  CachedListEvent,
  ListEvent,
  ListRequest,
  Member,
  MemberCache,
  WatchEvent,
  WatchRequest,
} from '../../../shared/member/member.ts';
import type { CatalogueAnswer } from '../../../shared/tunnel/messages.ts';
import type { ClusterHealth } from '../health/cluster-health.ts';
import type { KnownCatalogue } from '../links/known-catalogue.ts';
import { callOwner, firstRecord, type OwnerCall, type Peers, restart } from '../peers/peers.ts';

/** A member as every replica sees it: each read goes to the replica that owns it at that moment. */
export class RoutedMember implements Member, MemberCache {
  readonly name: string;
  readonly memory: MemberCache = this;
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
    return this.#known.catalogue;
  }

  get outage(): FedError | undefined {
    return this.#cluster.outage;
  }

  /** Calls a service of the owner that answers with a single record. */
  ask<T>(service: string, input: unknown, signal: AbortSignal): Promise<T> {
    return firstRecord(this.#call(service, () => input, { signal }));
  }

  async catalogue(timeoutMs: number, signal: AbortSignal): Promise<Catalogue> {
    const input = { timeoutMs, knownHash: this.#known.hash };
    return this.#known.update((await this.ask<CatalogueAnswer>('catalogue', input, signal)).bytes);
  }

  list(request: ListRequest, signal: AbortSignal): AsyncIterable<ListEvent> {
    return this.#call('list', () => request, { signal });
  }

  async *watch(request: WatchRequest, signal: AbortSignal): AsyncGenerator<WatchEvent> {
    let { resourceVersion } = request;
    const input = (): WatchRequest => ({ ...request, resourceVersion });
    for await (const event of this.#call<WatchEvent | typeof restart>('watch', input, { signal })) {
      if (event.type === 'restart') continue;
      ({ resourceVersion } = event);
      yield event;
    }
  }

  async *recall(request: ListRequest, signal: AbortSignal): AsyncGenerator<CachedListEvent> {
    try {
      yield* this.#call<CachedListEvent>('recall', () => request, { signal });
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
      {
        signal,
        upload: body as AsyncIterable<Buffer> | undefined,
        mayRepeat: () => mayRepeat,
      },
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

  #call<T>(service: string, input: () => unknown, options: Omit<OwnerCall, 'call'>): AsyncGenerator<T, void> {
    const call = (): ReturnType<OwnerCall['call']> => ({ service, cluster: this.name, input: input() });
    return callOwner(this.#peers, this.#clock, { ...options, call }) as AsyncGenerator<T, void>;
  }
}
