import { ApiClient } from '../../shared/kube/api-client.ts';
import type { Connection } from '../../shared/kube/connection.ts';
import type { Catalogue } from '../../shared/member/catalogue.ts';
import { discover } from '../../shared/member/discover.ts';
import { listPages } from '../../shared/member/list-pages.ts';
import type { ListEvent, ListRequest, Member, WatchEvent, WatchRequest } from '../../shared/member/member.ts';
import type { Reader } from '../../shared/member/patient-get.ts';
import type { RawRequest, RawResponse } from '../../shared/member/raw-request.ts';
import { watchChanges } from '../../shared/member/watch-changes.ts';
import type { Clock } from '../../shared/time/clock.ts';
import { contextFailure } from './context-failure.ts';
import { coreCatalogue } from './core-catalogue.ts';
import { PausableClock } from './pausable-clock.ts';

/** A cluster that is reached straight from a kubeconfig context. Its first request logs in. */
export class ContextMember implements Member {
  readonly name: string;
  /** Stands still while it logs in, also to renew a login. Deadlines for this member belong on it. */
  readonly clock: PausableClock;
  knownCatalogue = coreCatalogue;
  readonly #connect: () => Connection;
  #api: ApiClient | undefined;

  /** `connect` throws if the context is broken, which then fails each request and nothing else. */
  constructor(name: string, connect: () => Connection, clock: Clock) {
    this.name = name;
    this.clock = new PausableClock(clock);
    this.#connect = connect;
  }

  async catalogue(timeoutMs: number, signal: AbortSignal): Promise<Catalogue> {
    try {
      return (this.knownCatalogue = await discover(this.reader(timeoutMs, signal)));
    } catch (error) {
      throw contextFailure(error);
    }
  }

  list(request: ListRequest, signal: AbortSignal): AsyncIterable<ListEvent> {
    return explained(() => listPages(this.reader(request.timeoutMs, signal), request));
  }

  watch(request: WatchRequest, signal: AbortSignal): AsyncIterable<WatchEvent> {
    return explained(() => watchChanges(this.reader(request.timeoutMs, signal), request));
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
    await this.#api?.close();
  }
}

async function* explained<T>(open: () => AsyncIterable<T>): AsyncGenerator<T> {
  try {
    yield* open();
  } catch (error) {
    throw contextFailure(error);
  }
}
