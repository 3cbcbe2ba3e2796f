/**
 * A reflector keeps up with one list on one member, through any failure, until its signal aborts. It lists, watches
 * from the list's version, and retries: it resumes where it can, and lists again where it cannot.
 *
 * Changes come in the member's order, and none comes twice. Each failure is reported as `lost` before the wait for
 * the next attempt. A reflector holds no objects, and a slow consumer holds the member back.
 */
import { FedError, hasCode, networkCodes } from '../base/errors.ts';
import { type Backoff, backoffMs } from '../base/retry.ts';
import { type Runtime, Scope, sleep, withIdleTimeout } from '../base/runtime.ts';
import type { Member, WatchRequest } from './member.ts';
import { type Failure, type ReflectorEvent, type Store, StoreWriter } from './store.ts';

/** The delays are short, so that a cluster that is back shows at once. Asking one that is down costs nothing. */
export const reflectorBackoff: Backoff = { initialMs: 100, maxMs: 2000 };
/** A member whose watches expire at once is not listed more often than this. */
const minListEveryMs = 1000;
/** After these errors the member may have been restored or replaced. After others, the version's mark decides. */
export const relistCodes = ['ClonedCluster', 'APIServerDown', 'ContextUnreachable', ...networkCodes] as const;
/** The reason of a restart that is not a failure. */
const silentRestart = new FedError('Cancelled', 'the list starts again');

export type ReflectorRequest = Omit<WatchRequest, 'resourceVersion'>;

export interface ReflectorOptions extends Pick<Runtime, 'clock' | 'signal'> {
  member: Member;
  /** A function is called at the start and after each restart. Its signal aborts at the next restart. */
  request: ReflectorRequest | ((signal: AbortSignal) => Promise<ReflectorRequest>);
  /** Each list waits for a slot from this, the first and any later one, and gives it back when it ends. */
  admitList?: (signal: AbortSignal) => Promise<Disposable>;
  /** Where to resume. Without it, the reflector starts with a list. */
  resourceVersion?: string;
  /** Like `resourceVersion`, for a version that is known only later. It is called once for each new request. */
  resumeFrom?: (request: ReflectorRequest) => string | undefined;
  restartsOn?: (error: FedError) => boolean;
  /** The wait after this many failures since the last `synced`, in milliseconds or as a promise, if not the default. */
  delay?: (failure: Failure, failures: number, signal: AbortSignal) => number | Promise<void> | undefined;
}

/**
 * A restart forgets the version and asks for the request again. It follows a call of `restart`, an error that
 * `restartsOn` names, and any error of the request function or of the store.
 */
export class Reflector {
  readonly #options: ReflectorOptions;
  /** Lasts until the next restart. */
  #scope: Scope | undefined;
  #request: ReflectorRequest | undefined;
  #resourceVersion: string | undefined;
  #listedAt = -Infinity;
  #failures = 0;

  constructor(options: ReflectorOptions) {
    this.#options = options;
    this.#resourceVersion = options.resourceVersion;
  }

  /** Keeps the store up to date. Rejects with the signal's reason, or with what the store's `lost` throws. */
  async run(store: Store): Promise<void> {
    const writer = new StoreWriter(store);
    try {
      for await (const event of this.events()) {
        // The event may have been on its way when the reflector was stopped or restarted.
        if (this.#scope?.signal.aborted) continue;
        try {
          await writer.write(event);
        } catch (error) {
          if (event.type === 'lost') throw error;
          this.restart(FedError.from(error));
        }
      }
    } finally {
      writer.discard();
    }
  }

  /** The events themselves, for a consumer that passes them on. They end only with the signal's reason. */
  async *events(): AsyncGenerator<ReflectorEvent> {
    this.#scope = new Scope(this.#options.signal);
    try {
      for (let failure: Failure | undefined; ;) {
        const { signal } = this.#scope;
        try {
          if (failure) await this.#pause(failure, signal);
          signal.throwIfAborted();
          for await (const event of this.#listAndWatch(signal)) {
            signal.throwIfAborted();
            yield event;
            signal.throwIfAborted();
          }
          throw new FedError('ProtocolError', 'its agent ended a watch without a cause');
        } catch (error) {
          this.#options.signal.throwIfAborted();
          failure = await this.#recover(error, signal);
        }
        if (failure) yield { type: 'lost', ...failure };
      }
    } finally {
      this.#scope.abort();
    }
  }

  /** Starts over. With an error, it reports `lost` and waits first. */
  restart(error?: FedError): void {
    this.#scope?.abort(error ?? silentRestart);
  }

  async *#listAndWatch(signal: AbortSignal): AsyncGenerator<ReflectorEvent> {
    const { member, request: given, resumeFrom } = this.#options;
    if (!this.#request) {
      this.#request = typeof given === 'function' ? await given(signal) : given;
      this.#resourceVersion ??= resumeFrom?.(this.#request);
    }
    const request = this.#request;
    const resourceVersion = (this.#resourceVersion ??= yield* this.#list(request, signal));
    for await (const event of member.watch({ ...request, resourceVersion }, signal)) {
      this.#resourceVersion = event.resourceVersion;
      if (event.type === 'synced') this.#failures = 0;
      yield event;
    }
  }

  async *#list(request: ReflectorRequest, signal: AbortSignal): AsyncGenerator<ReflectorEvent, string> {
    const { member, clock, admitList } = this.#options;
    using _slot = admitList && (await admitList(signal));
    signal.throwIfAborted();
    using scope = new Scope(signal);
    const describe = (waited: string): string => `no progress for ${waited}`;
    let resourceVersion: string | undefined;
    this.#listedAt = clock.now();
    yield { type: 'listing' };
    const events = member.list(request, scope.signal);
    for await (const event of withIdleTimeout(events, { scope, clock, ms: request.timeoutMs, describe })) {
      if (event.type === 'page') resourceVersion = event.resourceVersion;
      if (event.type !== 'progress') yield event;
    }
    if (!resourceVersion) throw new FedError('BadRequest', `${request.resource.plural} cannot be watched`);
    yield { type: 'listed', resourceVersion };
    return resourceVersion;
  }

  /** Prepares the next attempt. Returns the failure to report, unless a new list is all that is needed. */
  async #recover(thrown: unknown, signal: AbortSignal): Promise<Failure | undefined> {
    const { clock, restartsOn } = this.#options;
    const error = FedError.from(signal.aborted ? signal.reason : thrown);
    const isFromMember = !signal.aborted && this.#request !== undefined;
    if (isFromMember && error.code === 'Expired') {
      this.#resourceVersion = undefined;
      await sleep(clock, this.#listedAt + minListEveryMs - clock.now(), signal);
      return undefined;
    }
    const isRestart = !isFromMember || restartsOn?.(error) === true;
    if (isRestart) {
      this.#scope?.abort();
      this.#scope = new Scope(this.#options.signal);
      this.#request = undefined;
    }
    if (isRestart || hasCode(error, ...relistCodes)) this.#resourceVersion = undefined;
    if (error === silentRestart) return undefined;
    return { error, canResume: this.#resourceVersion !== undefined, isRestart };
  }

  #pause(failure: Failure, signal: AbortSignal): Promise<void> {
    const { clock, delay } = this.#options;
    const failures = ++this.#failures;
    const wait = delay?.(failure, failures, signal) ?? backoffMs(reflectorBackoff, failures);
    return typeof wait === 'number' ? sleep(clock, wait, signal) : wait;
  }
}
