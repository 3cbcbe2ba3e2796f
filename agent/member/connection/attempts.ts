/**
 * A dead replica's address can stay in a Service for a minute. It refuses its share of new connections, or swallows them
 * if its node is lost. So one failed connection proves nothing, and the agent tries others before it believes it.
 *
 * A late attempt is joined by the next and not cut short, as in Happy Eyeballs, so a slow link or hub still gets through.
 */
import { FedError, hasCode, networkCodes } from '../../../shared/base/errors.ts';
import { type Clock, Scope } from '../../../shared/base/runtime.ts';

/** With one of two addresses dead, all of these miss the live one once in 256 times. */
export const maxAttempts = 8;
/**
 * How long the first attempt runs alone: a multiple of what the last success took, within bounds. Later attempts get
 * half of it, so that on a quick route all have started before the shortest timeout.
 */
export const headStart = { factor: 3, minMs: 1000, maxMs: 4000 };

/** What a dead address causes, directly or through a load balancer, and what a replica says that cannot serve. */
const retriedCodes = [
  'ConnectionRefused',
  'ConnectionLost',
  'Unreachable',
  'UnexpectedAnswer',
  'HubDown',
] as const;

/** It must have a deadline of its own. It may call `commit` to end its rivals, and start no more unless it fails. */
type Attempt<T> = (signal: AbortSignal, commit: () => void) => Promise<T>;

/** Makes the attempts on one route, and remembers how slow that is. */
export class Attempts {
  readonly #clock: Clock;
  readonly #signal: AbortSignal;
  #headStartMs = headStart.minMs;

  constructor(clock: Clock, signal: AbortSignal) {
    this.#clock = clock;
    this.#signal = signal;
  }

  /** Settles as the first attempt that gets an answer does, and fails when the oldest times out or none is left. */
  async run<T>(attempt: Attempt<T>): Promise<T> {
    const clock = this.#clock;
    using round = new Scope(this.#signal);
    /** Oldest first. */
    const running = new Set<Scope>();
    let left = maxAttempts;
    let cancelNext: (() => void) | undefined;
    round.signal.addEventListener('abort', () => cancelNext?.());

    return await new Promise<T>((resolve, reject) => {
      const start = async (): Promise<void> => {
        using scope = new Scope(round.signal);
        const startedAt = clock.now();
        running.add(scope);
        cancelNext?.();
        const aloneMs = left === maxAttempts ? this.#headStartMs : this.#headStartMs / 2;
        if (--left > 0) cancelNext = clock.after(aloneMs, () => void start());
        try {
          const result = await attempt(scope.signal, () => commit(scope));
          const { factor, minMs, maxMs } = headStart;
          this.#headStartMs = Math.min(Math.max(factor * (clock.now() - startedAt), minMs), maxMs);
          resolve(result);
        } catch (error) {
          if (running.has(scope)) fail(scope, FedError.from(error));
        }
      };
      function commit(scope: Scope): void {
        if (!running.has(scope)) return;
        cancelNext?.();
        for (const rival of running) if (rival !== scope && running.delete(rival)) rival.abort();
      }
      function fail(scope: Scope, error: FedError): void {
        const [oldest] = running;
        running.delete(scope);
        const isRetried = hasCode(error, ...retriedCodes);
        if (isRetried && left > 0 && !round.signal.aborted) return void start();
        // An open connection may still answer where no new one can be made.
        const mayWait = isRetried || (scope !== oldest && hasCode(error, ...networkCodes, 'Timeout'));
        if (mayWait && running.size > 0) cancelNext?.();
        else reject(error);
      }
      void start();
    });
  }
}
