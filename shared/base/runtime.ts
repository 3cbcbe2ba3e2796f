import { setMaxListeners } from 'node:events';
import type { Logger } from 'pino';
import { formatSeconds } from './duration.ts';
import { FedError } from './errors.ts';

/** What every long-running part of the hub or the agent is given. */
export interface Runtime {
  clock: Clock;
  log: Logger;
  /** Aborts when the process stops, or the part that was given it must. */
  signal: AbortSignal;
}

/** Monotonic time in milliseconds. Everything that has a timer takes a clock, so that tests can drive it. */
export interface Clock {
  now(): number;
  /** Returns the function that cancels the call. */
  after(ms: number, call: () => void): () => void;
}

export const systemClock: Clock = {
  now: () => performance.now(),
  after(ms, call) {
    // Callers wait for times that may have passed, and newer Node.js warns of a negative delay.
    const timer = setTimeout(call, Math.max(ms, 0));
    return () => clearTimeout(timer);
  },
};

/** The calls that wait for each signal, behind the one listener that they share. */
const abortCalls = new WeakMap<AbortSignal, Set<() => void>>();

function runAbortCalls(this: AbortSignal): void {
  for (const call of abortCalls.get(this) ?? []) call();
  abortCalls.delete(this);
}

/**
 * Like `addEventListener`, which walks all of a signal's listeners to add or remove one. That is quadratic for a signal
 * that has one for each cluster. The signal must not have aborted yet.
 */
function onAbort(signal: AbortSignal, call: () => void): void {
  const calls = abortCalls.get(signal);
  if (calls) return void calls.add(call);
  abortCalls.set(signal, new Set([call]));
  signal.addEventListener('abort', runAbortCalls);
}

function offAbort(signal: AbortSignal | undefined, call: () => void): void {
  const calls = signal && abortCalls.get(signal);
  if (!signal || !calls?.delete(call) || calls.size > 0) return;
  abortCalls.delete(signal);
  signal.removeEventListener('abort', runAbortCalls);
}

/** Resolves after `ms`, or as soon as the signal aborts: the caller's loop checks the signal. */
export function sleep(clock: Clock, ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const finish = (): void => {
      cancel();
      offAbort(signal, finish);
      resolve();
    };
    const cancel = clock.after(ms, finish);
    if (signal) onAbort(signal, finish);
  });
}

/** This feels prompt to a person, and is only a few small reads a second for an API server. */
const pollMs = 250;

/** Reads until `isDone` accepts the value or the time is up, and returns the last value. An error ends the wait. */
export async function poll<T>(
  read: () => Promise<T>,
  isDone: (value: T) => boolean,
  timeoutMs: number,
  signal?: AbortSignal,
): Promise<T> {
  const deadline = systemClock.now() + timeoutMs;
  for (;;) {
    const value = await read();
    if (isDone(value) || systemClock.now() >= deadline) return value;
    await sleep(systemClock, pollMs, signal);
    if (signal?.aborted) throw FedError.from(signal.reason, 'Cancelled');
  }
}

/**
 * An idle timer that costs nothing per event: it calls back `ms` after the later of now and `lastAt()`. Returns the
 * function that cancels the call.
 */
export function whenQuiet(clock: Clock, ms: number, lastAt: () => number, call: () => void): () => void {
  let cancel = clock.after(ms, check);
  function check(isRecheck = false): void {
    const left = lastAt() + ms - clock.now();
    if (left > 0) cancel = clock.after(left, check);
    // After a stall of this process, timers run before the bytes that wait in a socket are read.
    else if (!isRecheck) cancel = clock.after(1, () => check(true));
    else call();
  }
  return () => cancel();
}

/** This error is made once, because a stack trace costs more than a scope. */
const ended = new FedError('Cancelled', 'the request was cancelled');

/**
 * The lifetime of a piece of work: its signal aborts with the parent's, at a deadline, or on leaving the
 * `using` block. `AbortSignal.any` is no substitute, as on Node.js 20 it leaks under a long-lived parent.
 */
export class Scope implements Disposable {
  readonly #controller = new AbortController();
  readonly signal = this.#controller.signal;
  readonly #parent: AbortSignal | undefined;
  #cancelDeadline: (() => void) | undefined;

  constructor(parent?: AbortSignal) {
    // A query's scope has a child for every cluster, so many listeners are no sign of a leak.
    setMaxListeners(0, this.signal);
    this.#parent = parent;
    if (parent?.aborted) this.#followParent();
    else if (parent) onAbort(parent, this.#followParent);
  }

  /** Aborts with a `Timeout` after `ms`. Replaces an earlier deadline. `describe` is given `ms` as text. */
  setDeadline(clock: Clock, ms: number, describe = (waited: string) => `no answer in ${waited}`): this {
    this.clearDeadline();
    this.#cancelDeadline = clock.after(ms, () =>
      this.abort(new FedError('Timeout', describe(formatSeconds(ms)))),
    );
    return this;
  }

  clearDeadline(): void {
    this.#cancelDeadline?.();
  }

  abort(reason: unknown = ended): void {
    this.clearDeadline();
    offAbort(this.#parent, this.#followParent);
    this.#controller.abort(reason);
  }

  [Symbol.dispose](): void {
    this.abort();
  }

  readonly #followParent = (): void => this.abort(this.#parent?.reason);
}

/** Stops waiting when the signal aborts, for work that others share or that cannot be cancelled. */
export function abortable<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(FedError.from(signal.reason, 'Cancelled'));
    if (signal.aborted) abort();
    else onAbort(signal, abort);
    work.then(resolve, reject).finally(() => offAbort(signal, abort));
  });
}

interface IdleTimeout {
  /** A `Timeout` aborts this scope. The source must be reading under its signal, and so fails with that error. */
  scope: Scope;
  clock: Clock;
  /** A function is called again before each wait. */
  ms: number | (() => number);
  describe: (waited: string) => string;
}

/**
 * Passes a source on, and times it out when it yields nothing for `ms`. The time that the consumer spends on a value
 * does not count. It uses the scope's one deadline, and leaves that cleared.
 */
export async function* withIdleTimeout<T>(
  source: AsyncIterable<T>,
  { scope, clock, ms, describe }: IdleTimeout,
): AsyncGenerator<T, void> {
  const restart = (): Scope => scope.setDeadline(clock, typeof ms === 'number' ? ms : ms(), describe);
  try {
    restart();
    for await (const value of source) {
      scope.clearDeadline();
      yield value;
      restart();
    }
  } finally {
    scope.clearDeadline();
  }
}

/** A condition variable: the owner of some state calls `notify` after each change, and others listen or wait. */
export class Notifier<Key = void> {
  readonly #listeners = new Set<(key: Key) => void>();

  /** `key` says which part of the state has changed. */
  notify(key: Key): void {
    for (const listener of this.#listeners) listener(key);
  }

  listen(listener: (key: Key) => void, signal: AbortSignal): void {
    if (signal.aborted) return;
    this.#listeners.add(listener);
    onAbort(signal, () => this.#listeners.delete(listener));
  }

  /** Resolves as soon as `holds` returns true, which may be at once. Rejects with the signal's reason. */
  async until(holds: () => boolean, signal: AbortSignal): Promise<void> {
    if (holds()) return;
    signal.throwIfAborted();
    let resume: (() => void) | undefined;
    const wake = (): void => resume?.();
    this.#listeners.add(wake);
    onAbort(signal, wake);
    try {
      do {
        signal.throwIfAborted();
        await new Promise<void>((resolve) => (resume = resolve));
      } while (!holds());
    } finally {
      this.#listeners.delete(wake);
      offAbort(signal, wake);
    }
  }
}

/** Logs a repeated activity only when its outcome changes, so that a long outage takes two lines. */
export function outcomeLogger(
  log: Logger,
  activity: string,
  causeOf = (error: FedError): string => error.code,
): (error?: FedError) => void {
  let last: FedError | undefined;
  return (error) => {
    if ((error && causeOf(error)) === (last && causeOf(last))) return;
    if (error) log.warn({ activity, reason: error.code }, `${activity} fails: ${error.message}`);
    else log.info({ activity }, `${activity} works again`);
    last = error;
  };
}
