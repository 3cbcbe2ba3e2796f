import { ClusterHealth } from '../../../agent/hub/health/cluster-health.ts';
import { LinkTable } from '../../../agent/hub/links/link-table.ts';
import type { Clock } from '../../../shared/base/clock.ts';
import { Scope } from '../../../shared/base/scope.ts';

/** The health of a cluster on a replica that can reach all its peers. */
export function createHealth(object: object, clock: Clock): ClusterHealth {
  return new ClusterHealth(object, new LinkTable(clock), () => undefined, {
    clock,
    signal: new Scope().signal,
  });
}

/** Gives the cluster an agent whose heartbeat and probe succeeded at this time, unless `changes` says otherwise. */
export function giveSignals(cluster: ClusterHealth, at: number, changes = {}) {
  const link = cluster.links.of({ agent: 'run', intervalMs: 2500 });
  const signals = { firstHeardAt: at, heardAt: at, heartbeatAt: at, probe: { ok: true, at }, ...changes };
  Object.defineProperty(link, 'signals', { value: signals, configurable: true });
}
