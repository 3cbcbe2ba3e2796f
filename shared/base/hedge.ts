/**
 * Hedged requests: several attempts at one thing, of which the first to succeed counts.
 *
 * - A late attempt is joined by the next and not cut short, as in Happy Eyeballs, so a slow one still gets through.
 * - Once the result is known, every other attempt is aborted and no timer is left.
 *
 * It has no deadline of its own, and does not make an attempt safe to repeat.
 */
import { FedError } from './errors.ts';
import { type Clock, Scope } from './runtime.ts';

export interface HedgePolicy {
  clock: Clock;
  signal: AbortSignal;
  /** Whether another attempt may follow the `started` ones. */
  mayStart(started: number): boolean;
  /** How long a new attempt runs before the next joins it. Both counts include it. */
  aloneMs(attempts: { started: number; running: number }): number;
  /**
   * `retry` starts the next attempt at once, and `later` when it is due, if another still runs by then. `wait` leaves
   * the result to those that run, and `fail` ends them all.
   */
  onFailure(error: FedError, isOldest: boolean): 'retry' | 'later' | 'wait' | 'fail';
}

export interface HedgedAttempt {
  /** For the attempt that succeeds, this lasts as long as the policy's signal. */
  signal: AbortSignal;
  /** Ends the rivals that started later, or all. The next attempt starts when one fails, or else after `aloneMs`. */
  lead: (over: 'later' | 'all', aloneMs?: number) => void;
}

export async function hedge<T>(
  attempt: (self: HedgedAttempt) => Promise<T>,
  policy: HedgePolicy,
): Promise<T> {
  const { clock, signal } = policy;
  /** Oldest first. */
  let running: Scope[] = [];
  let started = 0;
  let cancelNext: (() => void) | undefined;

  function keepOnly(kept: Scope[]): void {
    const ended = running.filter((scope) => !kept.includes(scope));
    running = kept;
    for (const scope of ended) scope.abort();
  }

  return await new Promise<T>((resolve, reject) => {
    function startNextAfter(ms: number | undefined): void {
      cancelNext?.();
      if (ms === undefined) return;
      cancelNext = clock.after(ms, () => mayStart() && start());
    }

    const mayStart = (): boolean => !signal.aborted && policy.mayStart(started);

    function finish(settle: () => void): void {
      cancelNext?.();
      keepOnly([]);
      settle();
    }

    function start(): void {
      const scope = new Scope(signal);
      running.push(scope);
      startNextAfter(policy.aloneMs({ started: ++started, running: running.length }));
      const lead: HedgedAttempt['lead'] = (over, aloneMs) => {
        if (!running.includes(scope)) return;
        keepOnly(over === 'all' ? [scope] : running.slice(0, running.indexOf(scope) + 1));
        startNextAfter(aloneMs);
      };
      attempt({ signal: scope.signal, lead }).then(
        (result) => {
          if (!running.includes(scope)) return;
          running = running.filter((rival) => rival !== scope);
          finish(() => resolve(result));
        },
        (error: unknown) => running.includes(scope) && fail(scope, FedError.from(error)),
      );
    }

    function fail(scope: Scope, error: FedError): void {
      const next = policy.onFailure(error, scope === running[0]);
      keepOnly(running.filter((rival) => rival !== scope));
      if (next === 'retry' && mayStart()) start();
      else if (next === 'fail' || running.length === 0) finish(() => reject(error));
      else if (next !== 'later') cancelNext?.();
    }

    start();
  });
}
