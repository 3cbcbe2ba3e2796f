import { type Placement, placementPath, placementsPath } from '../../shared/api/placement.ts';
import { grantEditHint } from '../../shared/api/secrets-hints.ts';
import { FedError, hasCode } from '../../shared/fed-error.ts';
import type { KubeList } from '../../shared/kube/objects.ts';
import type { ControlPlane } from '../control-plane.ts';

/** Those of one namespace or of all. `HubNotInstalled` means that there is no CRD. */
export async function readPlacements(
  plane: ControlPlane,
  namespace?: string,
  name?: string,
): Promise<Placement[]> {
  const { client, context } = plane;
  try {
    const { items } = await client.json<KubeList<Placement>>({
      path: namespace === undefined ? placementsPath : placementPath(namespace),
      query: { fieldSelector: name && `metadata.name=${name}` },
    });
    return items;
  } catch (error) {
    if (hasCode(error, 'Forbidden'))
      throw new FedError('Forbidden', `${error.message}; ${grantEditHint(namespace)}`);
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
