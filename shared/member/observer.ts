import { FedError, hasCode } from '../base/errors.ts';
import { backoffMs, retryBackoff } from '../base/retry.ts';
import { abortable, Scope, sleep } from '../base/runtime.ts';
import { listPages, maxRestarts } from './list.ts';
import type { ListEvent, ListRequest, WatchEvent, WatchRequest } from './member.ts';
import { Observation, type ObservationOptions, type ObservedList } from './observation.ts';
import type { Reader } from './reader.ts';
import { isOlder, markVersion, splitVersion } from './resource-version.ts';
import { watchChanges } from './watch.ts';

/** `Member.list` and `Member.watch` on an API server, with versions that resume only within one history. */
export class Observer {
  readonly #subjects: [ObservedList, ...ObservedList[]];
  readonly #options: ObservationOptions;
  #latest: Observation | undefined;
  #beginning: Promise<Observation> | undefined;

  /** The observer uses the first subject that it may read. */
  constructor(subjects: [ObservedList, ...ObservedList[]], options: ObservationOptions) {
    this.#subjects = subjects;
    this.#options = options;
  }

  async observe(): Promise<Observation> {
    if (this.#latest && !this.#latest.signal.aborted) return this.#latest;
    this.#beginning ??= this.#begin(this.#subjects).finally(() => (this.#beginning = undefined));
    return await this.#beginning;
  }

  /** Keeps an observation going, so that this agent accepts the versions that another one hands out meanwhile. */
  async run(logOutcome: (error?: FedError) => void): Promise<void> {
    const { clock, signal } = this.#options;
    while (!signal.aborted) {
      try {
        const { signal: ended } = await this.observe();
        logOutcome();
        await abortable(new Promise(() => {}), ended);
      } catch (error) {
        if (!signal.aborted) logOutcome(FedError.from(error));
      }
      await sleep(clock, backoffMs(retryBackoff, 0), signal);
    }
  }

  /** If no observation begins within `waitMs`, the list is read all the same, and no watch resumes from it. */
  async *list(reader: Reader, request: ListRequest, waitMs: number): AsyncGenerator<ListEvent, void> {
    for (let restarts = 0; restarts <= maxRestarts; restarts++) {
      if (restarts > 0) yield { type: 'restart' };
      const observation = await this.#observeWithin(reader, waitMs);
      if (yield* markedPages(listPages(reader, request), observation)) return;
    }
    throw new FedError('APIError', 'its API server kept going away in the middle of the list');
  }

  async *watch(reader: Reader, request: WatchRequest): AsyncGenerator<WatchEvent, void> {
    const { resourceVersion, mark } = splitVersion(request.resourceVersion);
    const observation = await abortable(this.observe(), reader.signal);
    using scope = new Scope(reader.signal);
    const { signal } = scope;
    if (!observation.accepts(mark)) await abortable(observation.confirm(), signal);
    if (!observation.accepts(mark))
      throw new FedError('Expired', 'its API server may have been restored since that version was read');
    observation.signal.addEventListener('abort', () => scope.abort(observation.signal.reason), { signal });
    if (observation.isRewound) {
      // Watches are wrong until the server restarts or etcd catches up, so the caller lists once in each round.
      await sleep(reader.clock, request.renewMs, signal);
      signal.throwIfAborted();
      throw new FedError('Expired', 'its etcd was restored under a running API server');
    }
    const earlier = observation.version;
    let sharesEtcd: boolean | undefined;
    async function confirm(current: string): Promise<void> {
      await abortable(observation.confirm(), signal);
      // Events and aggregated APIs may be stored elsewhere, and their versions then fall outside this range.
      sharesEtcd ??= !isOlder(current, earlier) && !isOlder(observation.version, current);
    }
    for await (const event of watchChanges({ ...reader, signal }, { ...request, resourceVersion }, confirm)) {
      signal.throwIfAborted();
      if (sharesEtcd) observation.expect(event.resourceVersion);
      yield { ...event, resourceVersion: markVersion(event.resourceVersion, observation.mark) };
    }
  }

  async #observeWithin({ clock, signal }: Reader, waitMs: number): Promise<Observation | undefined> {
    using scope = new Scope(signal).setDeadline(clock, waitMs, () => 'no observation has begun');
    try {
      return await abortable(this.observe(), scope.signal);
    } catch (error) {
      // A login program may open a browser, so it is not run twice. The list itself reports any other fault.
      if (hasCode(error, 'LoginFailed')) throw error;
      return undefined;
    }
  }

  async #begin([subject, next, ...rest]: [ObservedList, ...ObservedList[]]): Promise<Observation> {
    const observation = new Observation(subject, this.#options);
    try {
      await observation.begin(this.#latest);
      return (this.#latest = observation);
    } catch (error) {
      if (next && hasCode(error, 'Forbidden')) return await this.#begin([next, ...rest]);
      // The server may be restarting, which makes what was known of its watch cache obsolete.
      this.#latest = undefined;
      // `Expired` would have the caller list again and again, and never report that it is behind.
      if (hasCode(error, 'Expired')) throw new FedError('APIError', error.message, { cause: error });
      throw error;
    }
  }
}

/** Returns false, and stops, if the observation ends between two pages: they may then be of different histories. */
async function* markedPages(
  events: AsyncIterable<ListEvent>,
  observation: Observation | undefined,
): AsyncGenerator<ListEvent, boolean> {
  let hasPage = false;
  for await (const event of events) {
    if (hasPage && observation?.signal.aborted) return false;
    hasPage ||= event.type === 'page';
    if (event.type === 'page' && event.resourceVersion !== undefined && observation)
      yield { ...event, resourceVersion: markVersion(event.resourceVersion, observation.mark) };
    else yield event;
  }
  return true;
}
