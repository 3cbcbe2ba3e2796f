import { FedError } from './errors.ts';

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

/** Resolves after `ms`, or as soon as the signal aborts: the caller's loop checks the signal. */
export function sleep(clock: Clock, ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const finish = (): void => {
      cancel();
      signal?.removeEventListener('abort', finish);
      resolve();
    };
    const cancel = clock.after(ms, finish);
    signal?.addEventListener('abort', finish);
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

/** A moment in the past. Its age is taken from `monotonicMs` alone, which means nothing in another process. */
export interface Instant {
  wallMs: number;
  monotonicMs: number;
}

/** An instant as it is sent to another process, whose clocks may differ. */
export interface Aged {
  /** What the sender's wall clock read at the instant. */
  asOf: number;
  /** A 0.1.0 hub replica leaves it out. */
  ageMs?: number;
}

/** A wall clock that differs by more than this from the monotonic one has been set, or is another host's. */
const driftMs = 1000;

export function instantNow(clock: Clock): Instant {
  return { wallMs: Date.now(), monotonicMs: clock.now() };
}

export function toAged({ wallMs, monotonicMs }: Instant, clock: Clock): Required<Aged> {
  return { asOf: wallMs, ageMs: clock.now() - monotonicMs };
}

export function ageOf({ asOf, ageMs }: Aged): number {
  // A time in the future shows that a clock is wrong, and must not pass for the present.
  return ageMs ?? Math.abs(Date.now() - asOf);
}

/** Converts an instant to the wall clock's current setting. The result changes only when that clock is set. */
export function toWallMs({ wallMs, monotonicMs }: Instant, clock: Clock): number {
  const implied = Date.now() - (clock.now() - monotonicMs);
  return Math.abs(implied - wallMs) <= driftMs ? wallMs : implied;
}

const seconds = { ms: 0.001, s: 1, m: 60, h: 3600, d: 86_400, y: 365 * 86_400 };
type Unit = keyof typeof seconds;
const durationTerm = /(\d+(?:\.\d+)?|\.\d+)(ms|s|m|h)/g;
const ageTerm = /(\d+(?:\.\d+)?)([smhdy])/gy;

/** Reads a duration as kubectl does (`500ms`, `1.5s`, `1h30m`, `0`), in milliseconds. `what` names its source. */
export function parseDuration(text: string, what: string): number {
  const total = text === '0' ? 0 : sumTerms(text, durationTerm, 1000);
  if (total !== undefined) return Math.round(total);
  throw new FedError('Usage', `${what}: "${text}" is not a duration; write it like 500ms, 10s or 1h30m`);
}

/** Reads an age as kubectl prints it (`90s`, `3d4h`), in seconds. */
export function parseAge(text: string): number | undefined {
  return sumTerms(text, ageTerm, 1);
}

/** Returns undefined unless the whole text consists of such terms. */
function sumTerms(text: string, term: RegExp, perSecond: number): number | undefined {
  if (text === '' || text.replaceAll(term, '') !== '') return undefined;
  let total = 0;
  for (const [, amount, unit] of text.matchAll(term))
    total += Number(amount) * (seconds[unit as Unit] * perSecond);
  return total;
}

export function formatSeconds(ms: number): string {
  return `${Number((ms / 1000).toFixed(2))}s`;
}

/** Below each bound, in seconds, an age is shown in these units. The steps are those of kubectl's AGE column. */
const steps: [below: number, unit: Unit, rest?: Unit][] = [
  [2 * seconds.m, 's'],
  [10 * seconds.m, 'm', 's'],
  [3 * seconds.h, 'm'],
  [8 * seconds.h, 'h', 'm'],
  [2 * seconds.d, 'h'],
  [8 * seconds.d, 'd', 'h'],
  [2 * seconds.y, 'd'],
  [8 * seconds.y, 'y', 'd'],
];

/** A time in the future, which only a wrong clock gives, is `0s`. */
export function formatAge(ms: number): string {
  const age = Math.max(0, Math.floor(ms / 1000));
  const [, unit = 'y', rest] = steps.find(([below]) => age < below) ?? [];
  const remainder = rest ? Math.floor((age % seconds[unit]) / seconds[rest]) : 0;
  return `${Math.floor(age / seconds[unit])}${unit}${remainder > 0 ? `${remainder}${rest}` : ''}`;
}
