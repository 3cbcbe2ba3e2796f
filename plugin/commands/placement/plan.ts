import { apiVersion } from '../../../shared/api/names.ts';
import type { Manifest, Placement } from '../../../shared/api/placement.ts';
import { FedError } from '../../../shared/base/errors.ts';
import type { Candidate } from '../../../shared/placement/schedule.ts';
import { identityOf, isWorkload, keyOf } from '../../../shared/placement/workloads.ts';
import { checkName, dnsNamePattern, refuse } from '../../cli/input.ts';
import { report } from '../../cli/results.ts';
import type { ControlPlane } from '../../client/hub/control-plane.ts';
import { HubTransport } from '../../client/hub/transport.ts';
import { askVisibleFleet, isReachable, listCandidates, predictSchedule } from '../../client/live-fleet.ts';
import { checkPlacementName, readPlacements } from '../../client/placements.ts';
import type { ApplyFlags } from './command.ts';
import type { Preview } from './diff.ts';
import {
  checkDivision,
  checkLimits,
  faultAt,
  type Faults,
  type Located,
  refuseAll,
} from './manifests/check.ts';
import { readManifests } from './manifests/read.ts';
import { buildSpec } from './spec.ts';
import { faultsOf, validateInFleet, warningsOf } from './validate.ts';

interface Input {
  flags: ApplyFlags;
  manifests: Located<Manifest>[];
  faults: Faults;
}

export interface ApplyPlan {
  name: string;
  wanted: Placement;
  stored?: Placement;
  /** The objects that the stored Placement would lose. */
  pruned: string[];
}

export async function readInput(flags: ApplyFlags): Promise<Input> {
  const { manifests, faults } = await readManifests(flags);
  const excess = checkLimits(manifests);
  if (manifests.length === 0 || excess.length > 0) refuseAll([...faults, ...excess]);
  return { flags, manifests, faults };
}

/** Once there is a fault, a later failure may be its consequence, so only the faults are shown. */
export async function unlessFaulty<T>(faults: Faults, check: () => T | Promise<T>): Promise<T> {
  try {
    return await check();
  } finally {
    refuseAll(faults);
  }
}

export function planOffline(input: Input): ApplyPlan {
  return planApply(input, chooseNamespace(input, 'default'), []);
}

/** Also validates the plan in the members. `replan` starts again from the stored Placements, without validation. */
export async function planInFleet(
  plane: ControlPlane,
  input: Input,
): Promise<{ plan: ApplyPlan; preview: Preview; replan: () => Promise<ApplyPlan> }> {
  const { flags, manifests, faults } = input;
  const namespace = chooseNamespace(input, plane.namespace);
  const [placements, { live, hidden }] = await Promise.all([
    readPlacements(plane, namespace),
    askVisibleFleet(plane),
  ]);
  const fleet = await listCandidates(plane, live);
  const plan = planApply(input, namespace, placements, fleet);
  const replan = (): Promise<ApplyPlan> =>
    unlessFaulty(faults, async () =>
      planApply(input, namespace, await readPlacements(plane, namespace), fleet),
    );
  const { wanted, stored } = plan;
  const next = predictSchedule({ ...wanted, status: stored?.status }, fleet, { isFresh: true });
  const proposal = { wanted, stored, placements };
  const shares = live instanceof FedError ? [] : next.binding.filter(({ name }) => isReachable(name, live));
  const validations =
    flags.validate === false ? [] : await validateInFleet(new HubTransport(plane), proposal, shares);
  faults.push(...faultsOf(validations, manifests));
  // A diff reports these in its coverage instead.
  if (flags.validate !== false && !flags.diff) {
    if (shares.length === 0) report('warning: no member is available to check the manifests');
    for (const warning of warningsOf(validations, wanted.spec.manifests)) report(`warning: ${warning}`);
  }
  return { plan, replan, preview: { ...proposal, live, hidden, schedule: next, validations } };
}

function planApply(input: Input, namespace: string, placements: Placement[], fleet?: Candidate[]): ApplyPlan {
  const { flags, faults } = input;
  const manifests = input.manifests.map(({ value }) => value);
  // The objects that a fault has left out are not about to be deleted.
  const target = chooseTarget(manifests, placements, flags.name, { isPartial: faults.length > 0 });
  const { name, stored } = target;
  if (stored?.metadata.deletionTimestamp)
    throw new FedError('Conflict', `Placement ${name} is being deleted; repeat this once it is gone`);
  const spec = buildSpec(manifests, flags, stored?.spec, fleet);
  if (spec.replicas?.mode === 'Divided') faults.push(...checkDivision(input.manifests));
  return { ...target, wanted: { apiVersion, kind: 'Placement', metadata: { name, namespace }, spec } };
}

/** As in kubectl, an object's own namespace beats the context's and must agree with `-n`. All objects need the same one. */
export function chooseNamespace({ manifests, flags, faults }: Input, usual: string): string {
  const namespace = flags.namespace ?? (manifests[0]?.value.metadata.namespace || usual);
  for (const manifest of manifests) {
    const own = manifest.value.metadata.namespace || (flags.namespace ?? usual);
    if (own === namespace) continue;
    const why = `is for namespace "${own}", and the Placement for "${namespace}"`;
    faults.push(
      faultAt(manifest, 'metadata.namespace', `${why}; a Placement holds one namespace, which -n sets`),
    );
  }
  return checkName(namespace, 'namespace');
}

/** kustomize ends the name of a generated ConfigMap with a hash of its content, so each change renames it. */
const lineageOf = (manifest: Manifest): string =>
  identityOf(manifest).replace(/(?<=^ConfigMap\.\/.+-)[2456789bcdfghkmt]{10}$/, '*');

/**
 * Chooses the Placement to write. With no name given, that is the one that holds these objects already, or else one
 * named after the first workload. Such a guess deletes only what it replaces, because the files may be only a part of
 * what the Placement holds.
 */
export function chooseTarget(
  manifests: Manifest[],
  placements: Placement[],
  given?: string,
  { isPartial = false } = {},
): Omit<ApplyPlan, 'wanted'> {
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
