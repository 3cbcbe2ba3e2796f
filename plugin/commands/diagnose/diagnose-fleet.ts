import type { Check } from '../../../shared/api/checks.ts';
import { pluginPath } from '../../../shared/api/endpoints.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { failed, failedWith } from '../../../shared/diagnose/check.ts';
import { type FleetDiagnosis, hubAnswerMs, isFailure } from '../../../shared/diagnose/diagnosis.ts';
import type { Selection } from '../../../shared/fleet/query.ts';
import { ApiClient } from '../../../shared/kube/client.ts';
import { type ControlPlane, openControlPlane } from '../../client/hub/control-plane.ts';
import { checkWayToHub } from './check-way-to-hub.ts';
import type { DiagnoseFlags } from './command.ts';

/** Checks the way to the hub, and has the hub check the rest. Each cluster's checks begin with that shared way. */
export async function diagnoseFleet(flags: DiagnoseFlags, selection: Selection): Promise<FleetDiagnosis> {
  await using plane = await openControlPlane(flags);
  const way = await checkWayToHub(plane, flags.requestTimeout !== undefined);
  if (way.some(isFailure)) return unreached(selection, way);
  try {
    const { clusters, hidden } = await askForDiagnosis(plane, selection);
    return {
      clusters: clusters.map((cluster) => ({ ...cluster, checks: [...way, ...cluster.checks] })),
      hidden,
    };
  } catch (error) {
    if (hasCode(error, 'BadRequest')) throw new FedError('Usage', error.message);
    // About the clusters that were named, not about the way to them.
    if (hasCode(error, 'Forbidden', 'NotFound')) throw error;
    const subject = { id: 'hub', hop: 'hub' } as const;
    const hub = hasCode(error, 'Unavailable')
      ? failed(subject, 'HubDown', error.message)
      : failedWith(subject, error);
    return unreached(
      selection,
      way.map((check) => (check.id === 'hub' ? hub : check)),
    );
  }
}

async function askForDiagnosis(
  { client, timeoutMs }: ControlPlane,
  selection: Selection,
): Promise<FleetDiagnosis> {
  // The hub is silent while it waits for broken clusters, for longer than the control plane may be.
  const patient = new ApiClient({ ...client.connection, close: undefined }, Math.max(timeoutMs, hubAnswerMs));
  try {
    return await patient.json({
      path: `${pluginPath}/diagnose`,
      query: { selection: JSON.stringify(selection) },
    });
  } finally {
    await patient.close();
  }
}

/** Only the hub knows which clusters a pattern stands for. The list is never empty, so scripts meet the failure. */
function unreached({ include = ['*'] }: Selection, checks: Check[]): FleetDiagnosis {
  return { clusters: include.map((name) => ({ name, state: 'Unknown', checks })), hidden: 0 };
}
