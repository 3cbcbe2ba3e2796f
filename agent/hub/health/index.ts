/**
 * Health: turns the signals of a cluster's agents into its state. `evaluate.ts` holds the pure rules, `ClusterHealth`
 * applies them to one cluster, and `HealthMonitor` notices silence.
 *
 * Only a successful probe makes a cluster serve data, and only repeated failures or silence make it stop. Neither counts
 * during the grace period that follows a start, a stall or a takeover; a healthy state that stays unconfirmed
 * meanwhile is reported as `Unknown`. This folder writes nothing: the status controller stores what it decides.
 */

import type { Clock } from '../../../shared/base/runtime.ts';
import type { Peers } from '../peers/index.ts';
import type { ClusterHealth } from './cluster-health.ts';

export { ClusterHealth } from './cluster-health.ts';
export { isSilent, unknownStatus } from './evaluate.ts';

/** Only silence needs a timer, since signals are evaluated as they arrive. */
export const monitorPeriodMs = 500;
/** A gap this long between two rounds means that the hub itself was paused or starved. */
const stallMs = 2000;

export class HealthMonitor {
  readonly #peers: Peers;
  readonly #clock: Clock;
  #lastRoundAt = -Infinity;
  /** The clusters whose agents had not returned by the last round. */
  #awaited: ClusterHealth[] = [];
  /** A cluster's return counts once per stall or change of the replicas, or flapping would extend the grace for ever. */
  #returned = new WeakSet<ClusterHealth>();

  constructor(peers: Peers, clock: Clock) {
    this.#peers = peers;
    this.#clock = clock;
  }

  /** Call this when the replicas have changed. Agents that are already back may have to dial again. */
  expectRerouting(clusters: ClusterHealth[], returnMs: number): void {
    this.#returned = new WeakSet();
    for (const cluster of clusters) cluster.expectRerouting(returnMs);
  }

  /** Call this every `monitorPeriodMs`. `returnMs` is the time over which agents spread their reconnections. */
  runRound(owned: ClusterHealth[], returnMs: number): void {
    const { membership, unreachable } = this.#peers;
    const awayMs = this.#clock.now() - this.#lastRoundAt;
    this.#lastRoundAt = this.#clock.now();
    // While the control plane is away the membership is frozen, and would show a draining replica all that time.
    const isReplicaDraining = membership.holdsLease && membership.replicas.some(({ draining }) => draining);
    const returning = this.#awaited.filter((cluster) => cluster.isConfirmed && !cluster.outage);
    for (const cluster of returning) this.#returned.add(cluster);
    if (awayMs > stallMs) this.#returned = new WeakSet();

    for (const cluster of owned) {
      if (awayMs > stallMs) allowForStall(cluster, awayMs, returnMs);
      // While agents still return, the rest may have been told to wait longer, or be queued for a handshake.
      if (returning.length > 0 && !cluster.isConfirmed) cluster.extendGrace();
      if (isReplicaDraining) cluster.expectRerouting(returnMs);
      // Both its tunnel and its heartbeats may have gone through the unreachable replica.
      if (unreachable !== undefined && cluster.status.state === 'Unknown' && cluster.links.all.length === 0)
        cluster.extendGrace(returnMs);
    }
    this.#awaited = owned.filter((cluster) => !cluster.isConfirmed && !this.#returned.has(cluster));
    for (const cluster of owned) cluster.evaluateIfDue();
  }
}

/** `awayMs` is infinite in the first round. */
function allowForStall(cluster: ClusterHealth, awayMs: number, returnMs: number): void {
  const { silenceMs, pingIntervalMs, detectionMs } = cluster.timers;
  // Agents are slow to return only if the stall was long enough for them to give up their tunnels.
  cluster.extendGrace(awayMs > silenceMs - pingIntervalMs ? returnMs : 0);
  // A stall shorter than the detection time hides nothing that the hub would have seen.
  if (Number.isFinite(awayMs) && awayMs > detectionMs) cluster.recordGap(Date.now() - awayMs);
}
