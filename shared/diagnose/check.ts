/** The constructors of a `Check`. Every check that has a reason gets its remedy here. */
import { type Check, maxTextLength, type Reason, reasonFor, type Subject } from '../api/checks.ts';
import type { Clock } from '../base/clock.ts';
import { formatSeconds } from '../base/duration.ts';
import { FedError } from '../base/errors.ts';
import { abortable, Scope } from '../base/scope.ts';
import { remedyFor } from './remedy.ts';

export function passed(subject: Subject, message: string): Check {
  return newCheck('pass', subject, '', message);
}

export function warned(subject: Subject, reason: Reason, message: string): Check {
  return newCheck('warn', subject, reason, message);
}

export function failed(subject: Subject, reason: Reason, message: string): Check {
  return newCheck('fail', subject, reason, message);
}

export function failedWith(subject: Subject, error: unknown): Check {
  const { code, message } = FedError.from(error);
  return failed(subject, reasonFor(code), message);
}

export function skipped(subject: Subject, why: string): Check {
  return newCheck('skip', subject, '', why);
}

export function took(check: Check, ms: number): Check {
  return { ...check, durationMs: Math.round(ms) };
}

function newCheck(status: Check['status'], { id, hop }: Subject, reason: Reason | '', text: string): Check {
  const remedy = reason && remedyFor(hop, reason);
  return { id, hop, status, reason, message: text.slice(0, maxTextLength), remedy, durationMs: 0 };
}

export interface CheckOptions {
  clock: Clock;
  /** The timeout of each check. */
  timeoutMs: number;
  signal: AbortSignal;
}

/** Runs and times `work`, which returns a check or the message of a pass. An error or a timeout is a failure. */
export async function runCheck(
  subject: Subject,
  awaited: string,
  { clock, timeoutMs, signal }: CheckOptions,
  work: (signal: AbortSignal) => Promise<Check | string>,
): Promise<Check> {
  const startedAt = clock.now();
  const late = (): string => `no answer to ${awaited} in ${formatSeconds(timeoutMs)}`;
  using scope = new Scope(signal).setDeadline(clock, timeoutMs, late);
  const result = await abortable(work(scope.signal), scope.signal).catch((error: unknown) =>
    failedWith(subject, error),
  );
  return took(typeof result === 'string' ? passed(subject, result) : result, clock.now() - startedAt);
}
