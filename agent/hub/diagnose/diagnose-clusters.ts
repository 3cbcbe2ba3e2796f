import { hasCode } from '../../../shared/base/errors.ts';
import { failed } from '../../../shared/diagnose/check.ts';
import type { ClusterDiagnosis, FleetDiagnosis } from '../../../shared/diagnose/diagnosis.ts';
import { listClusters, type PluginRequest } from '../api/plugin-endpoints.ts';
import type { FleetEntry } from '../membership/fleet-entry.ts';

/** For `kubectl fed diagnose`: the clusters that `kubectl fed clusters` would show to this caller. */
export async function diagnoseClusters(request: PluginRequest): Promise<FleetDiagnosis> {
  const { items, hidden } = await listClusters(request);
  // In a large fleet not all may get a turn, so those in trouble go first.
  items.sort((a, b) => Number(a.status.state === 'Ready') - Number(b.status.state === 'Ready'));
  const entries = items.flatMap(({ metadata }) => request.fleet.entries.get(metadata.name) ?? []);
  const clusters = await Promise.all(entries.map((entry) => askOwner(entry, request.signal)));
  return { clusters: clusters.sort((a, b) => (a.name < b.name ? -1 : 1)), hidden };
}

async function askOwner({ member }: FleetEntry, signal: AbortSignal): Promise<ClusterDiagnosis> {
  try {
    return (await member.ask<{ diagnosis: ClusterDiagnosis }>('diagnose', undefined, signal)).diagnosis;
  } catch (error) {
    if (!hasCode(error, 'Unknown')) throw error;
    return {
      name: member.name,
      state: 'Unknown',
      checks: [failed({ id: 'state', hop: 'hub' }, 'NoOwner', error.message)],
    };
  }
}
