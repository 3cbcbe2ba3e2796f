import type { Manifest, Placement } from '../../shared/api/placement.ts';
import { isWorkload, keyOf } from '../../shared/placement/workloads.ts';
import { checkName, dnsNamePattern, refuse } from '../setup/check-input.ts';
import { identityOf } from './check-manifests.ts';
import { faultAt, type Faults, type Located } from './faults.ts';

export interface Target {
  name: string;
  stored?: Placement;
  /** The objects that the stored Placement would lose. */
  pruned: string[];
}

/** As in kubectl, an object's own namespace beats the context's and must agree with `-n`. All must come to one. */
export function chooseNamespace(
  manifests: Located<Manifest>[],
  flag: string | undefined,
  usual: string,
  faults: Faults,
): string {
  const namespace = flag ?? (manifests[0]?.value.metadata.namespace || usual);
  for (const manifest of manifests) {
    const own = manifest.value.metadata.namespace || (flag ?? usual);
    if (own === namespace) continue;
    const why = `is for namespace "${own}", and the Placement for "${namespace}"`;
    faults.push(
      faultAt(manifest, 'metadata.namespace', `${why}; a Placement holds one namespace, which -n sets`),
    );
  }
  return checkName(namespace, 'namespace');
}

export function checkPlacementName(name: string): string {
  if (dnsNamePattern.test(name)) return name;
  refuse(`"${name}" cannot name a Placement; give a name of lower-case letters, digits, dashes and dots`);
}

/** kustomize ends the name of a generated ConfigMap with a hash of its content, so each change renames it. */
const lineageOf = (manifest: Manifest): string =>
  identityOf(manifest).replace(/(?<=^ConfigMap\.\/.+-)[2456789bcdfghkmt]{10}$/, '*');

/**
 * With no name given, it is the Placement that holds these objects already, or else is named after the first
 * workload. Such a guess deletes only what it replaces: the files may be only a part of what the Placement holds.
 */
export function chooseTarget(
  manifests: Manifest[],
  placements: Placement[],
  given?: string,
  { isPartial = false } = {},
): Target {
  const identities = new Set(manifests.map(identityOf));
  const isKept = (manifest: Manifest): boolean => identities.has(identityOf(manifest));
  const lineages = new Set(manifests.map(lineageOf));
  const isContinued = (manifest: Manifest): boolean => lineages.has(lineageOf(manifest));
  const holders = placements
    .filter(({ spec }) => spec.manifests.some(isKept) || spec.manifests.every(isContinued))
    .map(({ metadata }) => metadata.name);
  if (given === undefined && holders.length > 1)
    refuse(`these objects are in the Placements ${holders.join(' and ')}; choose one with --name`);
  const name = given ?? holders[0] ?? (manifests.find(isWorkload) ?? manifests[0])?.metadata.name ?? '';
  if (given === undefined && !dnsNamePattern.test(name))
    refuse(`"${name}" cannot name a Placement; add --name`);
  const stored = placements.find(({ metadata }) => metadata.name === name);
  const pruned = stored?.spec.manifests.filter((manifest) => !isKept(manifest)).map(keyOf) ?? [];
  const lost = stored?.spec.manifests.filter((manifest) => !isContinued(manifest)).map(keyOf) ?? [];
  if (given === undefined && !isPartial && lost.length > 0) {
    refuse(
      `Placement ${name} also holds ${lost.join(', ')}, which this would delete; give all of its files, or --name ${name} to delete, or another --name for a new Placement`,
    );
  }
  return { name: checkPlacementName(name), stored, pruned };
}
