/**
 * Clusters: the registry of MemberClusters, with one `ClusterEntry` for each on every replica. It takes and gives up
 * clusters as the membership changes, and higher layers attach their per-cluster work through its hooks.
 *
 * `entry.member` reads a cluster from any replica, whoever owns it and wherever its tunnels are. `entry.health` is
 * current on every replica, but only the owner may write what follows from it.
 */

export type { ClusterEntry } from './entry.ts';
export { type ClusterEvent, createEventRecorder, type EventRecorder } from './events.ts';
export { HubMetrics } from './metrics.ts';
export { ClusterRegistry } from './registry.ts';
