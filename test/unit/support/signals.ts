import type { ClusterHealth } from '../../../agent/hub/health/cluster-health.ts';

/** Gives the cluster an agent whose heartbeat and probe succeeded at this time, unless `changes` says otherwise. */
export function giveSignals(cluster: ClusterHealth, at: number, changes = {}) {
  const link = cluster.link({ agent: 'run', intervalMs: 2500 });
  const signals = { firstHeardAt: at, heardAt: at, heartbeatAt: at, probe: { ok: true, at }, ...changes };
  Object.defineProperty(link, 'signals', { value: signals, configurable: true });
}
