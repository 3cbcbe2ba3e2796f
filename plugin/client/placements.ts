/** Reads and annotates Placements in the control plane, which needs no hub. */
import { holdersOf, type Placement, placementType } from '../../shared/api/placement.ts';
import { grantEditHint } from '../../shared/api/secrets-hints.ts';
import { FedError, hasCode } from '../../shared/base/errors.ts';
import { checkName, dnsNamePattern, refuse } from '../cli/input.ts';
import type { ControlPlane } from './hub/control-plane.ts';

/** Without a namespace it lists all of them. It throws `HubNotInstalled` if there is no CRD. */
export async function readPlacements(
  plane: ControlPlane,
  namespace?: string,
  name?: string,
): Promise<Placement[]> {
  const { client, context } = plane;
  try {
    const fieldSelector = name && `metadata.name=${name}`;
    return (await client.resource(placementType, namespace).listAll({ fieldSelector })).items;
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

export async function requirePlacement(plane: ControlPlane, name: string): Promise<Placement> {
  const namespace = checkName(plane.namespace, 'namespace');
  const [placement] = await readPlacements(plane, namespace, name);
  if (!placement) throw noSuchPlacement(name, namespace);
  return placement;
}

/** A null removes an annotation. The patch names the UID, so it cannot land on a later Placement of the same name. */
export function annotate(
  { client }: ControlPlane,
  { metadata: { namespace, name, uid } }: Placement,
  annotations: Record<string, string | null>,
  fieldManager: string,
): Promise<Placement> {
  const patch = { metadata: { uid, annotations } };
  return client.resource(placementType, namespace).patch(name, patch, { fieldManager });
}

export function checkPlacementName(name: string): string {
  if (dnsNamePattern.test(name)) return name;
  refuse(`"${name}" cannot name a Placement; give a name of lower-case letters, digits, dashes and dots`);
}

export const titleOf = ({ metadata }: Placement): string => `${metadata.namespace}/${metadata.name}`;

export function hasCopiesIn(placement: Placement, cluster: string): boolean {
  return holdersOf(placement.status).some(({ name }) => name === cluster);
}

export function commandFor(verb: string, { metadata }: Placement): string {
  return `kubectl fed ${verb} ${metadata.name} -n ${metadata.namespace}`;
}
