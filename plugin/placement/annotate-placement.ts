import { type Placement, placementPath } from '../../shared/api/placement.ts';
import type { ControlPlane } from '../control-plane.ts';
import { checkName } from '../setup/check-input.ts';
import { noSuchPlacement, readPlacements } from './read-placements.ts';

/** The Placement of that name in the chosen namespace. */
export async function requirePlacement(plane: ControlPlane, name: string): Promise<Placement> {
  const namespace = checkName(plane.namespace, 'namespace');
  const [placement] = await readPlacements(plane, namespace, name);
  if (!placement) throw noSuchPlacement(name, namespace);
  return placement;
}

/** Returns it as stored. A null removes an annotation, and the UID keeps the write from a later one of that name. */
export function annotate(
  { client }: ControlPlane,
  { metadata: { namespace = '', name, uid } }: Placement,
  annotations: Record<string, string | null>,
  fieldManager: string,
): Promise<Placement> {
  return client.json<Placement>({
    method: 'PATCH',
    path: placementPath(namespace, name),
    query: { fieldManager },
    headers: { 'content-type': 'application/merge-patch+json' },
    body: { metadata: { uid, annotations } },
  });
}
