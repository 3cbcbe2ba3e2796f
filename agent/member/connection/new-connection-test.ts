import { FedError, hasCode, networkCodes } from '../../../shared/base/errors.ts';
import { type Clock, sleep } from '../../../shared/base/runtime.ts';
import { returnSpreadMs, type Timers } from '../../../shared/tunnel/timers.ts';

/** A `tcp` test may stop short of TLS. A `full` one connects as the route's real traffic does. */
type Depth = 'tcp' | 'full';
type Connect = (depth: Depth) => Promise<unknown>;

/**
 * Detects a firewall that spares a route's open connection and stops new ones, so that the next reconnect would fail. A
 * route that is down altogether does not count as blocked, since other signals report that.
 *
 * Most tests go only as far as TCP. A full one confirms any failure, and at times checks the rest of the route.
 */
export class NewConnectionTest {
  readonly #route: string;
  readonly #connect: Connect;
  /** The current period in which the open connection works. It is undefined while that connection fails. */
  #activePeriod: { failures: FedError[]; isNew: boolean } | undefined;

  constructor(route: string, connect: Connect) {
    this.#route = route;
    this.#connect = connect;
  }

  get blocked(): FedError | undefined {
    const confirmed = this.#activePeriod?.failures[1];
    return (
      confirmed &&
      new FedError(confirmed.code, `new connections to ${this.#route} fail: ${confirmed.message}`)
    );
  }

  openConnectionWorks(works: boolean): void {
    this.#activePeriod = works ? (this.#activePeriod ?? { failures: [], isNew: true }) : undefined;
  }

  async run(clock: Clock, timers: Timers, minIntervalMs: () => number, signal: AbortSignal): Promise<void> {
    const usualMs = (): number => Math.max(timers.newConnectionEveryMs, minIntervalMs());
    // Agents that started together must not test together. The first wait gives the hub time to send its interval.
    await sleep(clock, Math.random() * timers.intervalMs, signal);
    await sleep(clock, Math.random() * (usualMs() - timers.intervalMs), signal);
    let fullAt = clock.now() + Math.random() * (timers.fullTestEveryMs - timers.newConnectionEveryMs);
    let tcpFrom = -Infinity;
    while (!signal.aborted) {
      const startedAt = clock.now();
      const depth = startedAt >= fullAt || startedAt < tcpFrom ? 'full' : 'tcp';
      // A period begins with a new connection, so a large fleet that has just reconnected skips this test.
      const isProven = this.#activePeriod?.isNew === true && minIntervalMs() > timers.newConnectionEveryMs;
      if (this.#activePeriod) this.#activePeriod.isNew = false;
      if (!isProven) await this.#test(depth);
      // Half a round of slack keeps a timer that is a little early from putting the full test off by a whole one.
      if (depth === 'full') fullAt = startedAt + timers.fullTestEveryMs - timers.newConnectionEveryMs / 2;
      // After a failure all tests are full for a while, since some load balancers never pass a bare close on.
      if (this.#activePeriod?.failures.length) tcpFrom = clock.now() + timers.fullTestEveryMs;
      // A first failure is confirmed as soon as a hub could have accepted all its agents. After that the cause may
      // be an overloaded hub, so tests slow down.
      const byFailures = [
        usualMs(),
        Math.max(timers.intervalMs, returnSpreadMs(minIntervalMs())),
        Math.max(timers.newConnectionEveryMs / 2, minIntervalMs()),
      ];
      const everyMs = byFailures[this.#activePeriod?.failures.length ?? 0] ?? 0;
      await sleep(clock, startedAt + everyMs - clock.now(), signal);
    }
  }

  async #test(depth: Depth): Promise<void> {
    const period = this.#activePeriod;
    if (!period) return;
    try {
      await this.#connect(depth);
      period.failures = [];
    } catch (error) {
      // Any other error is an answer, so the connection was made.
      const failed = hasCode(error, ...networkCodes, 'Timeout', 'UnexpectedAnswer', 'UpgradeRefused');
      period.failures = failed ? [...period.failures.slice(-1), error] : [];
    }
  }
}
