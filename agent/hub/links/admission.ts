import type { Clock } from '../../../shared/base/runtime.ts';

/**
 * After an outage a replica's agents return at 100 a second on average, and twice as fast at first. An agent that is
 * turned away has already cost its TLS handshake, so the bound is only for crowds beyond that.
 */
export const admittedPerSecond = 200;
/** A fleet in a steady state opens far fewer tunnels than this in a second. */
const busyPerSecond = 20;
const secondMs = 1000;

/**
 * Bounds how many clusters open a tunnel in any second, and tells the others when to return.
 *
 * Only authenticated agents are counted, and each cluster once, so neither an outsider nor the holder of one key can
 * fill it. Heartbeats do not pass through it, so the hub still hears of a cluster that it turns away.
 */
export class Admission {
  readonly #clock: Clock;
  /** When each cluster of the last second was admitted, oldest first. */
  readonly #admitted = new Map<string, number>();
  readonly #waiting = new Set<string>();
  #returnedBy = -Infinity;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /** Whether an agent may be without a tunnel because it was told to wait. */
  get isTurningAway(): boolean {
    return this.#clock.now() < this.#returnedBy;
  }

  /** Whether so many agents are connecting that other work should wait. */
  get isBusy(): boolean {
    return this.isTurningAway || this.#countRecent() >= busyPerSecond;
  }

  /** Admits the cluster and returns nothing, or returns the seconds for a `Retry-After` header. */
  request(cluster: string): number | undefined {
    const now = this.#clock.now();
    if (!this.isTurningAway) this.#waiting.clear();
    if (this.#countRecent() < admittedPerSecond || this.#admitted.has(cluster)) {
      if (!this.#admitted.has(cluster)) this.#admitted.set(cluster, now);
      this.#waiting.delete(cluster);
      return undefined;
    }
    const seconds = Math.ceil(this.#waiting.add(cluster).size / admittedPerSecond);
    // Agents add up to a second at random.
    this.#returnedBy = Math.max(this.#returnedBy, now + (seconds + 1) * secondMs);
    return seconds;
  }

  #countRecent(): number {
    for (const [cluster, at] of this.#admitted) {
      if (this.#clock.now() - at < secondMs) break;
      this.#admitted.delete(cluster);
    }
    return this.#admitted.size;
  }
}
