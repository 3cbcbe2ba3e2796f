import type { Clock } from './runtime.ts';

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
