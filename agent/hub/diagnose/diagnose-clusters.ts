import type { FleetDiagnosis } from '../../../shared/diagnose/diagnosis.ts';
import { listClusters, type PluginRequest } from '../api/plugin-endpoints.ts';
import type { Diagnoser } from './create-diagnoser.ts';

/** For `kubectl fed diagnose`: the clusters that `kubectl fed clusters` would show to this caller. */
export async function diagnoseClusters(request: PluginRequest, diagnose: Diagnoser): Promise<FleetDiagnosis> {
  const { items, hidden } = await listClusters(request);
  // In a large fleet not all may get a turn, so those in trouble go first.
  items.sort((a, b) => Number(a.status.state === 'Ready') - Number(b.status.state === 'Ready'));
  const entries = items.flatMap(({ metadata }) => request.fleet.entries.get(metadata.name) ?? []);
  const clusters = await Promise.all(entries.map((entry) => diagnose(entry, request.signal)));
  return { clusters: clusters.sort((a, b) => (a.name < b.name ? -1 : 1)), hidden };
}
