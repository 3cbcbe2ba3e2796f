import type { HealthState } from '../../../../shared/api/member-cluster.ts';
import type { Clock } from '../../../../shared/base/clock.ts';
import { isDown } from '../../../../shared/placement/schedule.ts';

/** After a longer gap between two looks, a cluster may have been up unseen. */
const maxGapMs = 5000;

/** How long each cluster has been down without a doubt. It is kept in memory, so a new owner starts from nothing. */
export class FailoverTimer {
  /** Why no time counts. */
  pause: string | undefined;
  readonly #clock: Clock;
  #downSince = new Map<string, number>();
  #lookedAt = -Infinity;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  downForMs(uid: string): number | undefined {
    const since = this.#downSince.get(uid);
    if (since === undefined || this.#clock.now() - this.#lookedAt > maxGapMs) return undefined;
    return this.#lookedAt - since;
  }

  /** The UIDs of the clusters that have been down for this long. */
  overdue(afterMs: number): string[] {
    return [...this.#downSince.keys()].filter((uid) => (this.downForMs(uid) ?? -1) >= afterMs);
  }

  restart(): void {
    this.#downSince.clear();
  }

  /** Takes the live verdict of every cluster, by UID. */
  look(states: Map<string, HealthState>, hasControlPlane: boolean): void {
    const now = this.#clock.now();
    const joined = [...states.values()].filter((state) => state !== 'Pending');
    const lost = joined.filter((state) => isDown(state) || state === 'Unknown');
    if (!hasControlPlane) this.pause = 'the control plane is away';
    else this.pause = lost.length > joined.length / 2 ? 'more than half of the fleet is down' : undefined;
    if (now - this.#lookedAt > maxGapMs) this.restart();
    this.#lookedAt = now;
    const counted = this.pause ? [] : [...states].filter(([, state]) => isDown(state));
    this.#downSince = new Map(counted.map(([uid]) => [uid, this.#downSince.get(uid) ?? now]));
  }
}
