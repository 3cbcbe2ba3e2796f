/**
 * Health: turns the signals of a cluster's agents into its state. `evaluate.ts` holds the pure rules, `ClusterHealth`
 * applies them to one cluster, and `GracePeriod` says when the hub itself may have missed signals.
 *
 * Only a successful probe makes a cluster serve data, and only repeated failures or silence make it stop. Neither
 * counts during the grace period: a cluster that cannot be read for the detection time is then `Unknown`, with the
 * hub's own trouble as the reason. This folder writes nothing: the status controller stores what it decides.
 */

export { ClusterHealth, type HealthContext, type PublishedHealth } from './cluster-health.ts';
export { isSilent } from './evaluate.ts';
export { GracePeriod } from './grace.ts';
