import type { Manifest } from '../api/placement.ts';

type Typed = Pick<Manifest, 'apiVersion' | 'kind'>;

export const groupOf = ({ apiVersion }: Typed): string => apiVersion.split('/').at(-2) ?? '';

/** A kind, whatever its version. */
export const groupKindOf = (typed: Typed): string => `${typed.kind}.${groupOf(typed)}`;

export const isStatefulSet = (typed: Typed): boolean => groupKindOf(typed) === 'StatefulSet.apps';

export const isWorkload = (typed: Typed): boolean =>
  isStatefulSet(typed) || groupKindOf(typed) === 'Deployment.apps';

export const keyOf = ({ kind, metadata }: Manifest): string => `${kind}/${metadata.name}`;

/** The replicas that each Deployment and StatefulSet asks for, by `keyOf`. */
export function workloadsOf(manifests: Manifest[]): Record<string, number> {
  return Object.fromEntries(
    manifests.filter(isWorkload).map((manifest) => [keyOf(manifest), Number(manifest.spec?.replicas ?? 1)]),
  );
}
