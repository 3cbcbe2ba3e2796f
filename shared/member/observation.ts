/**
 * An observation is a span of time in which one API server cannot have been restored unnoticed. It always holds a
 * watch open, which even the quickest restart ends. It also polls a small list, whose versions go backwards when
 * etcd is restored under a running server. A failed read or a gap between two reads ends it too.
 *
 * Versions that are read during it carry one of its marks. It does not notice a restore under a running server
 * that loses no write to the polled list, and passes every version that was seen before the next poll.
 */
import { createHash, randomBytes } from 'node:crypto';
import { json } from 'node:stream/consumers';
import { formatSeconds } from '../base/duration.ts';
import { FedError, hasCode } from '../base/errors.ts';
import { type Clock, type Runtime, Scope, sleep } from '../base/runtime.ts';
import type { ApiClient } from '../kube/client.ts';
import type { KubeList, KubeObject } from '../kube/objects.ts';
import { type ApiRequest, type ApiResponse, succeeded } from '../kube/transport.ts';
import { isOlder, markBytes } from './resource-version.ts';

/** The length of one held watch. Load balancers close connections that idle for 30 s. */
const holdSeconds = 20;
/** The next watch is opened this long before the current one ends. The current one may also end this much late. */
const overlapMs = 5000;
/** This is the pause that an API server asks for in its first 429. */
const throttledPauseMs = 1000;
/** This matches the longest timeout of a health check. */
const readTimeoutMs = 10_000;
/** Two Leases give 24 marks a minute, so this many outlast the five minutes of history that an API server keeps. */
const marksKept = 1024;

/** The small list that is polled and watched. */
export interface ObservedList extends Pick<ApiRequest, 'path' | 'query'> {
  api: ApiClient;
}

export interface ObservationOptions extends Pick<Runtime, 'clock' | 'signal'> {
  pollMs: number;
}

interface Sample {
  version: string;
  /** By name. */
  objects: Map<string, { version: string; mark: string }>;
}

export class Observation {
  readonly #id = randomBytes(markBytes).toString('base64url');
  /**
   * The mark for versions that are read now: the observation's ID at first, then a digest of a write that it witnessed.
   * Two agents that witnessed the same write observed the same cluster, so each accepts the other's mark.
   */
  mark = this.#id;
  /** The highest version that this server is known to have had. */
  highWater = '0';
  /** Whether it ended because versions went backwards while the server kept running. */
  sawRewind = false;
  readonly #subject: ObservedList;
  readonly #clock: Clock;
  readonly #pollMs: number;
  readonly #life: Scope;
  /** When each mark was first seen. */
  readonly #witnessed = new Map<string, number>();
  #sample: Sample | undefined;
  /** The version that the next poll must have reached. */
  #due = '0';
  #cancelGap: (() => void) | undefined;
  #lastPoll: Promise<unknown> = Promise.resolve();
  #nextPoll: Promise<void> | undefined;

  constructor(subject: ObservedList, { clock, pollMs, signal }: ObservationOptions) {
    this.#subject = subject;
    this.#clock = clock;
    this.#pollMs = pollMs;
    this.#life = new Scope(signal);
    this.signal.addEventListener('abort', () => this.#cancelGap?.());
  }

  /** Aborts with `Expired` when the observation ends. */
  get signal(): AbortSignal {
    return this.#life.signal;
  }

  /** Whether etcd is behind the server's watch cache, which then replays lost changes and misses new ones. */
  get isRewound(): boolean {
    return this.#sample !== undefined && isOlder(this.#sample.version, this.highWater);
  }

  /** The version at the last poll. */
  get version(): string {
    return this.#sample?.version ?? '0';
  }

  /** Records a version that a watch of the same etcd delivered. A restore could lose it before any poll sees it. */
  expect(version: string): void {
    if (isOlder(this.#due, version)) this.#due = version;
  }

  async begin(previous: Observation | undefined): Promise<void> {
    try {
      const { version: cached } = await this.#read({ resourceVersion: '0' });
      const first = await this.#openWatch(cached);
      this.#holdWatches(first).catch((error: unknown) => this.#end(FedError.from(error).message));
      await this.confirm();
      if (previous?.sawRewind || isOlder(this.highWater, cached))
        for (const version of [cached, previous?.highWater ?? '0']) this.#raiseHighWater(version);
    } catch (error) {
      this.#life.abort();
      throw error;
    }
    void this.#keepPolling();
  }

  accepts(mark: string | undefined): boolean {
    return mark !== undefined && !this.signal.aborted && (mark === this.#id || this.#witnessed.has(mark));
  }

  /** Resolves if the observation still holds after a poll that starts after this call. Callers share polls. */
  confirm(): Promise<void> {
    if (this.#nextPoll) return this.#nextPoll;
    const poll = this.#lastPoll.then(() => {
      this.#nextPoll = undefined;
      return this.#poll();
    });
    this.#lastPoll = poll.catch(() => {});
    return (this.#nextPoll = poll);
  }

  async #keepPolling(): Promise<void> {
    while (!this.signal.aborted) {
      await sleep(this.#clock, this.#pollMs, this.signal);
      // A failure that matters has ended the observation.
      await this.confirm().catch(() => {});
    }
  }

  async #poll(): Promise<void> {
    this.signal.throwIfAborted();
    const due = this.#due;
    try {
      this.#record(await this.#read(), due);
    } catch (error) {
      // A server that sheds load is still the same one, until the gap grows too long.
      if (!hasCode(error, 'Throttled')) this.#end(FedError.from(error).message);
      throw error;
    }
    this.signal.throwIfAborted();
    const gapMs = this.#pollMs + readTimeoutMs;
    this.#cancelGap?.();
    this.#cancelGap = this.#clock.after(gapMs, () =>
      this.#end(`it was not read for ${formatSeconds(gapMs)}`),
    );
  }

  #record(sample: Sample, due: string): void {
    const before = this.#sample;
    if (isOlder(sample.version, due) || (before && hasGoneBack(before, sample))) {
      this.#raiseHighWater(due);
      this.sawRewind = true;
      return this.#end('its resource versions have gone backwards');
    }
    if (this.isRewound && !isOlder(sample.version, this.highWater))
      return this.#end('its watch cache was ahead of etcd');
    this.#sample = sample;
    this.#raiseHighWater(sample.version);
    const now = this.#clock.now();
    for (const [name, { mark }] of sample.objects) {
      if (before && before.objects.get(name)?.mark !== mark) this.#witnessed.set(mark, now);
      // Another agent is sure to have seen a write only once it has lasted for a whole poll interval.
      if (now - (this.#witnessed.get(mark) ?? now) >= this.#pollMs) this.mark = mark;
    }
    for (const oldest of this.#witnessed.keys()) {
      if (this.#witnessed.size <= marksKept) break;
      if (oldest !== this.mark) this.#witnessed.delete(oldest);
    }
  }

  #raiseHighWater(version: string): void {
    if (isOlder(this.highWater, version)) this.highWater = version;
  }

  /** Each watch is opened while the one before it is still open, so that all reach the same server process. */
  async #holdWatches(first: ApiResponse): Promise<void> {
    let held = first;
    while (!this.signal.aborted) held = await this.#renewWatch(held);
  }

  async #renewWatch(held: ApiResponse): Promise<ApiResponse> {
    let next: ApiResponse | undefined;
    const cancel = this.#clock.after(holdSeconds * 1000 + overlapMs, () => this.#end('a watch went silent'));
    void drain(held.body)
      .then(() => next ?? this.#end('it ended a watch early'))
      .catch((error: unknown) => this.#end(FedError.from(error).message))
      .finally(cancel);
    await sleep(this.#clock, holdSeconds * 1000 - overlapMs, this.signal);
    for (;;) {
      this.signal.throwIfAborted();
      try {
        return (next = await this.#openWatch(this.version));
      } catch (error) {
        // Ending the observation would cause new lists, on a server that is already shedding load.
        if (!hasCode(error, 'Throttled')) throw error;
        await sleep(this.#clock, throttledPauseMs, this.signal);
      }
    }
  }

  #openWatch(resourceVersion: string): Promise<ApiResponse> {
    const query = { watch: true, resourceVersion, timeoutSeconds: holdSeconds };
    return this.#get(query, async (response) => response);
  }

  async #read(query?: ApiRequest['query']): Promise<Sample> {
    const list = (await this.#get(query, ({ body }) => json(body))) as Partial<KubeList<KubeObject>> | null;
    const version = list?.metadata?.resourceVersion;
    if (!version) throw new FedError('BadRequest', 'its API server sent a list that cannot be watched');
    const objects: Sample['objects'] = new Map();
    for (const object of list.items ?? []) {
      const { name, resourceVersion = '' } = object.metadata;
      objects.set(name, { version: resourceVersion, mark: digest(object) });
    }
    return { version, objects };
  }

  /** This never retries, since a failed connection is just what an observation must notice. */
  async #get<T>(query: ApiRequest['query'], take: (response: ApiResponse) => Promise<T>): Promise<T> {
    const { api, path, query: selection } = this.#subject;
    const { signal } = this;
    const cancel = this.#clock.after(readTimeoutMs, () => {
      // If one connection has gone silent, the idle ones probably have too.
      api.dropConnections();
      this.#end(`no answer in ${formatSeconds(readTimeoutMs)}`);
    });
    try {
      const response = await api.request({ path, query: { ...selection, ...query }, signal });
      return await take(await succeeded(response));
    } finally {
      cancel();
    }
  }

  #end(why: string): void {
    this.#life.abort(new FedError('Expired', `its API server may have been restored: ${why}`));
  }
}

/** The list's own version soon passes the old one after a restore, but a lost write to an object stays lost. */
function hasGoneBack(before: Sample, after: Sample): boolean {
  return (
    isOlder(after.version, before.version) ||
    [...before.objects].some(([name, { version }]) =>
      isOlder(after.objects.get(name)?.version ?? '0', version),
    )
  );
}

function digest({ metadata: { uid, resourceVersion }, spec }: KubeObject & { spec?: unknown }): string {
  const hash = createHash('sha256').update(JSON.stringify([uid, resourceVersion, spec]));
  return hash.digest().toString('base64url', 0, markBytes);
}

async function drain(body: AsyncIterable<Buffer>): Promise<void> {
  for await (const _ of body);
}
