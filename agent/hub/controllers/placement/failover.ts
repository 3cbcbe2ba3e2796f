import type { HealthState } from '../../../../shared/api/member-cluster.ts';
import type { Clock } from '../../../../shared/base/runtime.ts';
import { isDown } from '../../../../shared/placement/schedule.ts';
import type { ClusterEntry } from '../../clusters/index.ts';
import { maxSampleGapMs } from './timing.ts';

/** Measures how long each cluster has been provably down. The times are in memory only, so a new owner starts at zero. */
export class FailoverTimer {
  /** Why the timer is paused, if it is. */
  pause: string | undefined;
  readonly #clock: Clock;
  #downSince = new Map<string, number>();
  #sampledAt = -Infinity;

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  downForMs(uid: string): number | undefined {
    const since = this.#downSince.get(uid);
    if (since === undefined || this.#clock.now() - this.#sampledAt > maxSampleGapMs) return undefined;
    return this.#sampledAt - since;
  }

  /** The UIDs of the clusters that have been down for this long. */
  overdue(afterMs: number): string[] {
    if (afterMs === Infinity) return [];
    return [...this.#downSince.keys()].filter((uid) => (this.downForMs(uid) ?? -1) >= afterMs);
  }

  restart(): void {
    this.#downSince.clear();
  }

  /** Takes the current states by UID. Clusters that serve data may be left out, and only counted in `reachable`. */
  sample(states: Map<string, HealthState>, hasControlPlane: boolean, reachable = 0): void {
    const now = this.#clock.now();
    const joined = [...states.values()].filter((state) => state !== 'Pending');
    const lost = joined.filter((state) => isDown(state) || state === 'Unknown');
    if (!hasControlPlane) this.pause = 'the control plane is away';
    else
      this.pause =
        lost.length > (joined.length + reachable) / 2 ? 'more than half of the fleet is down' : undefined;
    if (now - this.#sampledAt > maxSampleGapMs) this.restart();
    this.#sampledAt = now;
    const counted = this.pause ? [] : [...states].filter(([, state]) => isDown(state));
    this.#downSince = new Map(counted.map(([uid]) => [uid, this.#downSince.get(uid) ?? now]));
  }
}

/** The state of each cluster by UID. A state of down counts only if it is proven at this moment. */
export function readStates(entries: Iterable<ClusterEntry>): Map<string, HealthState> {
  return new Map(
    [...entries].map(({ object, health }) => {
      const { state } = health.confirmedStatus;
      return [object.metadata.uid ?? '', isDown(state) ? health.provenState : state];
    }),
  );
}
