import { text } from 'node:stream/consumers';
import { type Placement, placementPath, placementsPath } from '../../shared/api/placement.ts';
import { FedError, hasCode } from '../../shared/fed-error.ts';
import { parseJson } from '../../shared/json.ts';
import { succeeded } from '../../shared/kube/api-client.ts';
import type { KubeList } from '../../shared/kube/objects.ts';
import { systemClock } from '../../shared/time/clock.ts';
import { formatSeconds } from '../../shared/time/duration.ts';
import { Scope } from '../../shared/time/scope.ts';
import type { ControlPlane } from '../control-plane.ts';

/** Those of one namespace or of all, with their integers exact. `HubNotInstalled` means that there is no CRD. */
export async function readPlacements(
  plane: ControlPlane,
  namespace?: string,
  name?: string,
): Promise<Placement[]> {
  const { client, context, timeoutMs } = plane;
  using scope = new Scope();
  // A login may wait for the user, so the deadline starts after it.
  await client.connection.credentials();
  scope.setDeadline(
    systemClock,
    timeoutMs,
    () => `no answer from context "${context}" in ${formatSeconds(timeoutMs)}`,
  );
  try {
    const response = await client.request({
      path: namespace === undefined ? placementsPath : placementPath(namespace),
      query: { fieldSelector: name && `metadata.name=${name}` },
      signal: scope.signal,
    });
    return (parseJson(await text((await succeeded(response)).body)) as KubeList<Placement>).items;
  } catch (error) {
    if (hasCode(error, 'Forbidden'))
      throw new FedError(
        'Forbidden',
        `${error.message}; an admin can print the RBAC with: kubectl fed grant --edit`,
      );
    if (!hasCode(error, 'NotFound')) throw error;
    throw new FedError(
      'HubNotInstalled',
      `context "${context}" has no Placements; kubectl fed init installs them, on Kubernetes 1.30 or later`,
    );
  }
}

export function noSuchPlacement(name: string, namespace?: string): FedError {
  const where = namespace === undefined ? 'any namespace' : `namespace "${namespace}"`;
  return new FedError(
    'NotFound',
    `there is no Placement ${name} in ${where}; see: kubectl fed placements -A`,
  );
}
