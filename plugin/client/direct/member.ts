import { FedError, hasCode, networkCodes } from '../../../shared/base/errors.ts';
import { abortable, type Clock, Scope } from '../../../shared/base/runtime.ts';
import { timeoutScope } from '../../../shared/fleet/coverage.ts';
import { ApiClient } from '../../../shared/kube/client.ts';
import type { Connection } from '../../../shared/kube/connection.ts';
import type { RawRequest, RawResponse } from '../../../shared/kube/raw-request.ts';
import { discover } from '../../../shared/member/discovery.ts';
import { listPages } from '../../../shared/member/list.ts';
import type {
  ApiResource,
  Catalogue,
  ListEvent,
  ListRequest,
  Member,
  WatchEvent,
  WatchRequest,
} from '../../../shared/member/member.ts';
import { Observer } from '../../../shared/member/observer.ts';
import { apiRequestFor, type Reader, versionLookup } from '../../../shared/member/reader.ts';

/**
 * These names mean the same in every cluster, as the core group is frozen and outranks all others. Reading them
 * needs no discovery, which is a round trip, and megabytes where there are many CRDs. Any other name, a
 * category or a 404 makes the engine ask the cluster.
 */
export const coreCatalogue: Catalogue = {
  resources: [
    core('Pod', true, 'po'),
    core('Service', true, 'svc'),
    core('Event', true, 'ev'),
    core('ConfigMap', true, 'cm'),
    core('Secret', true),
    core('ServiceAccount', true, 'sa'),
    core('PersistentVolumeClaim', true, 'pvc'),
    core('PersistentVolume', false, 'pv'),
    core('Node', false, 'no'),
    core('Namespace', false, 'ns'),
  ],
  failedGroups: [],
};

/** An observer polls less often here than in an agent, as one plugin may watch a hundred distant clusters. */
const pollMs = 5000;

/** A cluster that is reached straight from a kubeconfig context. Its first request logs in. */
export class ContextMember implements Member {
  readonly name: string;
  readonly aliases: string[];
  /** The clock for this member's deadlines. It stands still during a login, or the renewal of one. */
  readonly clock: PausableClock;
  knownCatalogue = coreCatalogue;
  /** Only a list that a watch will resume from needs an observer. */
  isWatched = false;
  readonly #connect: () => Connection;
  readonly #life = new Scope();
  /** Aborts when the member is closed. */
  readonly signal = this.#life.signal;
  /** Each resource has its own observer, by path, since the user may have the right to no other. */
  readonly #observers = new Map<string, Observer>();
  #api: ApiClient | undefined;
  #discovery: Promise<Catalogue> | undefined;

  /** `connect` throws if the context is broken, which then fails each request and nothing else. */
  constructor(name: string, connect: () => Connection, clock: Clock, aliases: string[] = []) {
    this.name = name;
    this.aliases = aliases;
    this.clock = new PausableClock(clock);
    this.#connect = connect;
  }

  get connection(): Connection | undefined {
    return this.#api?.connection;
  }

  /** Queries that run side by side share one discovery, which can be megabytes. */
  async catalogue(timeoutMs: number, signal: AbortSignal): Promise<Catalogue> {
    this.#discovery ??= this.#discover(timeoutMs).finally(() => (this.#discovery = undefined));
    return await abortable(this.#discovery, signal);
  }

  async #discover(timeoutMs: number): Promise<Catalogue> {
    using scope = timeoutScope(this.clock, timeoutMs, this.signal);
    try {
      return (this.knownCatalogue = await discover(this.reader(timeoutMs, scope.signal)));
    } catch (error) {
      throw contextFailure(error);
    }
  }

  list(request: ListRequest, signal: AbortSignal): AsyncIterable<ListEvent> {
    return explained(() => {
      const reader = this.reader(request.timeoutMs, signal);
      if (!this.isWatched) return listPages(reader, request);
      return this.#observerOf(reader, request).list(reader, request, request.timeoutMs);
    });
  }

  watch(request: WatchRequest, signal: AbortSignal): AsyncIterable<WatchEvent> {
    return explained(() => {
      const reader = this.reader(request.timeoutMs, signal);
      return this.#observerOf(reader, request).watch(reader, request);
    });
  }

  async request(request: RawRequest, signal: AbortSignal): Promise<RawResponse> {
    try {
      return await this.reader(0, signal).api.raw(request, signal);
    } catch (error) {
      throw contextFailure(error);
    }
  }

  reader(timeoutMs: number, signal: AbortSignal): Reader {
    const { clock } = this;
    if (!this.#api) {
      const connection = this.#connect();
      this.#api = new ApiClient({
        ...connection,
        credentials: () => clock.pauseFor(() => connection.credentials()),
      });
    }
    return { api: this.#api, clock, timeoutMs, signal };
  }

  async close(): Promise<void> {
    this.#life.abort();
    await this.#api?.close();
  }

  #observerOf({ api, clock }: Reader, request: ListRequest): Observer {
    const { path, query } = apiRequestFor({ ...request, ...versionLookup(request.namespace) }, {});
    const observer =
      this.#observers.get(path) ??
      new Observer([{ api, path, query }], { clock, pollMs, signal: this.signal });
    this.#observers.set(path, observer);
    return observer;
  }
}

async function* explained<T>(open: () => AsyncIterable<T>): AsyncGenerator<T> {
  try {
    yield* open();
  } catch (error) {
    throw contextFailure(error);
  }
}

/** Tells apart what the user can fix on their own machine: the kubeconfig, the login and the network. */
export function contextFailure(failure: unknown): FedError {
  const cause = FedError.from(failure);
  const { code, message } = cause;
  if (code === 'BadConfig') return new FedError('ContextBroken', message, { cause });
  if (code === 'LoginFailed') return new FedError('ContextLoginFailed', message, { cause });
  if (code === 'Unauthorized') {
    const text = `its API server refused the login (${message}); log in again`;
    return new FedError('ContextLoginFailed', text, { cause });
  }
  if (!hasCode(failure, ...networkCodes)) return cause;
  const next =
    code === 'UntrustedCertificate'
      ? 'check its certificate-authority in the kubeconfig'
      : 'check the network, and its server in the kubeconfig';
  return new FedError('ContextUnreachable', `${message}; ${next}`, { cause });
}

function core(kind: string, namespaced: boolean, ...shortNames: string[]): ApiResource {
  const singular = kind.toLowerCase();
  const plural = `${singular}s`;
  return { group: '', version: 'v1', plural, singular, kind, namespaced, shortNames, categories: [] };
}

/** Keeps a timer that was about to fire from spinning through a pause. */
const minWaitMs = 10;

/** A clock that stands still during some work, so that no deadline on it counts that time. */
export class PausableClock implements Clock {
  readonly #base: Clock;
  #pauses = 0;
  #pausedAt = 0;
  #lostMs = 0;

  constructor(base: Clock) {
    this.#base = base;
  }

  get paused(): boolean {
    return this.#pauses > 0;
  }

  now(): number {
    return (this.paused ? this.#pausedAt : this.#base.now()) - this.#lostMs;
  }

  after(ms: number, callback: () => void): () => void {
    const dueAt = this.now() + ms;
    const check = (): void => {
      const leftMs = dueAt - this.now();
      if (leftMs <= 0) callback();
      else cancel = this.#base.after(Math.max(leftMs, minWaitMs), check);
    };
    let cancel = this.#base.after(ms, check);
    return () => cancel();
  }

  async pauseFor<T>(work: () => Promise<T>): Promise<T> {
    if (this.#pauses++ === 0) this.#pausedAt = this.#base.now();
    try {
      return await work();
    } finally {
      if (--this.#pauses === 0) this.#lostMs += this.#base.now() - this.#pausedAt;
    }
  }
}
