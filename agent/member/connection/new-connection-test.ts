import { type Clock, sleep } from '../../../shared/base/clock.ts';
import { FedError, hasCode, networkCodes } from '../../../shared/base/errors.ts';
import { returnSpreadMs, type Timers } from '../../../shared/tunnel/timers.ts';

/**
 * Finds a firewall that spares a route's open connection and stops new ones: the next reconnect would fail.
 * A route that is down altogether is not blocked, as the other signals already tell of that.
 */
export class NewConnectionTest {
  readonly #route: string;
  readonly #connect: () => Promise<unknown>;
  /** Present while the open connection works, and new each time that it starts to. */
  #spell: { failures: FedError[]; isNew: boolean } | undefined;

  constructor(route: string, connect: () => Promise<unknown>) {
    this.#route = route;
    this.#connect = connect;
  }

  get blocked(): FedError | undefined {
    const confirmed = this.#spell?.failures[1];
    return (
      confirmed &&
      new FedError(confirmed.code, `new connections to ${this.#route} fail: ${confirmed.message}`)
    );
  }

  openConnectionWorks(works: boolean): void {
    this.#spell = works ? (this.#spell ?? { failures: [], isNew: true }) : undefined;
  }

  async run(clock: Clock, timers: Timers, leastMs: () => number, signal: AbortSignal): Promise<void> {
    const usualMs = (): number => Math.max(timers.newConnectionEveryMs, leastMs());
    // Agents that started together should not test together. By the first wait's end the hub has said how often.
    await sleep(clock, Math.random() * timers.intervalMs, signal);
    await sleep(clock, Math.random() * (usualMs() - timers.intervalMs), signal);
    while (!signal.aborted) {
      const startedAt = clock.now();
      // A spell begins with a new connection. A large fleet that has just returned spares its hub another.
      const isProven = this.#spell?.isNew === true && leastMs() > timers.newConnectionEveryMs;
      if (this.#spell) this.#spell.isNew = false;
      if (!isProven) await this.#test();
      // A first failure is confirmed as soon as a hub could have taken in all its agents. After that the cause may
      // be an overloaded hub, so tests slow down.
      const byFailures = [
        usualMs(),
        Math.max(timers.intervalMs, returnSpreadMs(leastMs())),
        Math.max(timers.newConnectionEveryMs / 2, leastMs()),
      ];
      await sleep(
        clock,
        startedAt + (byFailures[this.#spell?.failures.length ?? 0] ?? 0) - clock.now(),
        signal,
      );
    }
  }

  async #test(): Promise<void> {
    const spell = this.#spell;
    if (!spell) return;
    try {
      await this.#connect();
      spell.failures = [];
    } catch (error) {
      // Any other error is an answer, so the connection was made.
      const failed = hasCode(error, ...networkCodes, 'Timeout', 'UnexpectedAnswer', 'UpgradeRefused');
      spell.failures = failed ? [...spell.failures.slice(-1), error] : [];
    }
  }
}
