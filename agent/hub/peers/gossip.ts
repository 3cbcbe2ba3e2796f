/**
 * Every replica follows a feed of every other, and so has a copy of what each one publishes. A feed begins with all the
 * values and goes on with those that change: at once if the change matters, and otherwise in the next periodic batch.
 *
 * A slow follower gets the latest value of a key, not every one in between. When a feed fails, its values are gone
 * until it begins again. Nothing is passed on for a third replica, so two that cannot reach each other share nothing.
 */
import { FedError } from '../../../shared/base/errors.ts';
import { type Backoff, backoffMs } from '../../../shared/base/retry.ts';
import { outcomeLogger, type Runtime, Scope, sleep, whenQuiet } from '../../../shared/base/runtime.ts';
import { lateMs, type Load, type PeerLink } from './peer-link.ts';
import type { Peers } from './peers.ts';

const batchPeriodMs = lateMs / 3;
/** Urgent changes wait this long for each other, so that a whole fleet that reconnects costs few records. */
const batchGapMs = 20;
/** This keeps a record far below its limit, and a turn of the event loop short. */
const valuesPerBatch = 250;
const feedBackoff: Backoff = { initialMs: 500, maxMs: 500 };
/** The two clocks may run this far apart. It also lets a batch's date catch up after the sender's clock stood still. */
const clockDrift = 1.1;
/** A replica that joins waits at most this long for the others' feeds. */
const joinWaitMs = 5000;

interface TopicOptions<Value> {
  /** The keys of which this replica may have a value. */
  keys(): Iterable<string>;
  read(key: string): Value | undefined;
  /** Adds to every time in a value. Times travel as ages, since each replica has a clock of its own. */
  shift?(value: Value, ms: number): Value;
  /** Another replica's value has changed, or is gone. */
  changed(key: string, from: PeerLink, value: Value | undefined): void;
}

export interface Topic<Value> {
  /** Tells the others that our value has changed. */
  publish(key: string, isUrgent?: boolean): void;
  /** What another replica has published. */
  get(key: string, from: PeerLink): Value | undefined;
}

interface Batch {
  type: 'batch';
  /** On the sender's clock. */
  sentAt: number;
  values: [topic: string, key: string, value?: unknown][];
  /** It is set once the follower has been sent everything. */
  load?: Load;
}

interface Follower {
  instanceId: string;
  /** The keys that it has yet to be sent, by topic. */
  due: Map<string, Set<string>>;
  pause: Scope;
}

export class Gossip {
  /** Says what to tell the others of this replica. */
  readonly load: () => Load;
  /** When a feed last ended, or was asked for by a replica that we do not know. Agents may have been there unheard. */
  disturbedAt = -Infinity;
  readonly #peers: Peers;
  readonly #runtime: Runtime;
  readonly #topics = new Map<string, TopicOptions<unknown>>();
  /** The others' values, by topic and key. */
  readonly #copies = new Map<PeerLink, Map<string, Map<string, unknown>>>();
  readonly #followers = new Set<Follower>();
  #followedAt = -Infinity;

  constructor(peers: Peers, load: () => Load, runtime: Runtime) {
    this.load = load;
    this.#peers = peers;
    this.#runtime = runtime;
    peers.provide('feed', ({ input }, signal) => this.#serve(input as string, signal));
    peers.changes.listen(() => {
      for (const link of peers.links) if (!this.#copies.has(link)) void this.#follow(link);
    }, runtime.signal);
  }

  /** Whether another replica may have gone on without this one, and so would not hear of the agents that it holds. */
  get isExcluded(): boolean {
    const { membership } = this.#peers;
    if (membership.holdsLease) return false;
    // One follower proves nothing, as it may have lost its Lease too.
    const following = [...this.#followers].map(({ instanceId }) => instanceId);
    if (membership.others.some(({ instanceId }) => !following.includes(instanceId))) return true;
    return following.length === 0 && this.#followedAt > membership.renewedAt;
  }

  /** Add every topic before the replica joins. */
  topic<Value>(name: string, options: TopicOptions<Value>): Topic<Value> {
    this.#topics.set(name, options);
    return {
      get: (key, from) => this.#copies.get(from)?.get(name)?.get(key) as Value | undefined,
      publish: (key, isUrgent = true) => {
        for (const { due, pause } of this.#followers) {
          due.get(name)?.add(key);
          if (isUrgent) pause.abort();
        }
      },
    };
  }

  /** Resolves once this replica knows what the others know, as far as they can be reached. */
  async catchUp(): Promise<void> {
    const { clock, signal } = this.#runtime;
    const { changes } = this.#peers;
    const isSettled = (link: PeerLink): boolean => link.isCurrent || link.unreachableSince !== undefined;
    using scope = new Scope(signal).setDeadline(clock, joinWaitMs);
    await changes.until(() => this.#peers.links.every(isSettled), scope.signal).catch(() => {});
  }

  async *#serve(instanceId: string, signal: AbortSignal): AsyncGenerator<Batch> {
    const { clock } = this.#runtime;
    if (!this.#peers.linkTo({ instanceId })) this.disturbedAt = clock.now();
    const due = new Map([...this.#topics].map(([name, topic]) => [name, new Set(topic.keys())]));
    const follower = { instanceId, due, pause: new Scope() };
    this.#followers.add(follower);
    signal.addEventListener('abort', () => {
      this.#followers.delete(follower);
      this.#followedAt = clock.now();
    });
    while (!signal.aborted) {
      using pause = (follower.pause = new Scope(signal));
      const keys = [...due].flatMap(([name, set]) => [...set].map((key) => [name, key] as const));
      for (const set of due.values()) set.clear();
      do yield this.#batchOf(keys.splice(0, valuesPerBatch), keys.length === 0);
      while (keys.length > 0);
      await sleep(clock, batchGapMs, signal);
      await sleep(clock, batchPeriodMs - batchGapMs, pause.signal);
    }
  }

  #batchOf(keys: (readonly [string, string])[], isLast: boolean): Batch {
    const sentAt = this.#runtime.clock.now();
    const values = keys.map(([name, key]): Batch['values'][number] => {
      const topic = this.#topics.get(name);
      const value = topic?.read(key);
      return value === undefined ? [name, key] : [name, key, topic?.shift?.(value, -sentAt) ?? value];
    });
    return { type: 'batch', sentAt, values, load: isLast ? this.load() : undefined };
  }

  async #follow(link: PeerLink): Promise<void> {
    const { clock, log } = this.#runtime;
    const { signal } = link.life;
    const logOutcome = outcomeLogger(log, `reaching replica ${link.replica.name}`);
    const call = { service: 'feed', input: this.#peers.membership.self.instanceId };
    for (; !signal.aborted; await sleep(clock, backoffMs(feedBackoff, 0), signal)) {
      const copies = new Map([...this.#topics.keys()].map((name) => [name, new Map<string, unknown>()]));
      this.#copies.set(link, copies);
      const error = await this.#read(link, link.call(call, signal) as AsyncIterable<Batch>, logOutcome).catch(
        (cause: unknown) => cause,
      );
      if (this.#runtime.signal.aborted) return;
      if (!signal.aborted) logOutcome(FedError.from(error));
      const wasReachable = link.unreachableSince === undefined;
      this.disturbedAt = clock.now();
      link.unreachableSince ??= clock.now();
      link.heardAt = -Infinity;
      for (const [name, values] of copies)
        for (const key of values.keys()) this.#store(link, name, key, undefined);
      if (wasReachable) this.#peers.changes.notify();
    }
    this.#copies.delete(link);
  }

  async #read(link: PeerLink, batches: AsyncIterable<Batch>, onHeard: () => void): Promise<void> {
    const { clock } = this.#runtime;
    const { changes } = this.#peers;
    let last = { sentAt: 0, at: Infinity };
    let cancelLate: (() => void) | undefined;
    const onLate = (): void => {
      cancelLate = undefined;
      changes.notify();
    };
    try {
      for await (const { sentAt, values, load } of batches) {
        // A batch may have waited in a buffer, as while this process was paused, and must not pass for new.
        const at = Math.min(clock.now(), last.at + (sentAt - last.sentAt) * clockDrift);
        last = { sentAt, at };
        for (const [name, key, value] of values)
          this.#store(link, name, key, value && (this.#topics.get(name)?.shift?.(value, at) ?? value));
        if (!load) continue;
        const wasCurrent = link.isCurrent;
        Object.assign(link, { load, heardAt: at, unreachableSince: undefined });
        cancelLate ??= whenQuiet(clock, lateMs, () => link.heardAt, onLate);
        onHeard();
        if (link.isCurrent && !wasCurrent) changes.notify();
      }
    } finally {
      cancelLate?.();
    }
  }

  #store(from: PeerLink, name: string, key: string, value: unknown): void {
    const values = this.#copies.get(from)?.get(name);
    if (value !== undefined) values?.set(key, value);
    else if (!values?.delete(key)) return;
    this.#topics.get(name)?.changed(key, from, value);
  }
}
