import type { ClusterHealth } from './cluster-health.ts';

/** A round this late means that the hub itself was stopped or starved. */
const stallMs = 2000;

export interface Round {
  /** Since the one before. Infinite for the first. */
  awayMs: number;
  /** The time over which agents come back once they have lost both their routes. */
  returnMs: number;
  /** Whether some other replica cannot be heard. */
  isReplicaLost: boolean;
  /** Whether some replica is still sending its agents elsewhere. */
  isReplicaStopping: boolean;
}

/** Tells clusters when their silence may be the hub's own doing, and so proves nothing. */
export class HealthMonitor {
  #awaited: ClusterHealth[] = [];
  /** Each counts once after a stall or a change of the replicas, or clusters that flap would prolong the wait for ever. */
  #returned = new WeakSet<ClusterHealth>();

  /** Agents that are back may have to dial once more. */
  expectReturns(): void {
    this.#returned = new WeakSet();
  }

  /** Call it before each round of verdicts, with the clusters that this replica owns. */
  prepare(owned: ClusterHealth[], { awayMs, returnMs, isReplicaLost, isReplicaStopping }: Round): void {
    // The others may have been told to spread out for longer than we would ask, or be waiting to be accepted.
    // Those that are kept waiting show as `Unknown`.
    const returning = this.#awaited.filter((cluster) => cluster.isOwnVerdict && !cluster.outage);
    for (const cluster of returning) this.#returned.add(cluster);
    if (awayMs > stallMs) this.expectReturns();
    for (const cluster of owned) {
      if (awayMs > stallMs) {
        const { silenceMs, pingIntervalMs, detectionMs } = cluster.timers;
        // Only agents that have given up their tunnels take long to come back.
        cluster.resumeListening(awayMs > silenceMs - pingIntervalMs ? returnMs : 0);
        // A shorter stall hides nothing that the hub would have seen.
        if (Number.isFinite(awayMs) && awayMs > detectionMs) cluster.recordGap(Date.now() - awayMs);
      }
      if (returning.length > 0 && !cluster.isOwnVerdict) cluster.resumeListening();
      if (isReplicaStopping) cluster.expectRerouting(returnMs);
      // Both its routes may have led through the replica that is lost.
      if (isReplicaLost && cluster.status.state === 'Unknown' && cluster.links.length === 0)
        cluster.resumeListening(returnMs);
    }
    this.#awaited = owned.filter((cluster) => !cluster.isOwnVerdict && !this.#returned.has(cluster));
  }
}
