/** Everything that `apply` works out and checks before it stores a Placement. */
import { apiVersion } from '../../shared/api/names.ts';
import type { Manifest, Placement } from '../../shared/api/placement.ts';
import { FedError } from '../../shared/fed-error.ts';
import { type Candidate, failedOverIn, schedule } from '../../shared/placement/schedule.ts';
import { report } from '../cli/terminal.ts';
import type { ControlPlane } from '../control-plane.ts';
import { buildSpec } from './build-spec.ts';
import { checkDivision } from './check-manifests.ts';
import { chooseNamespace, chooseTarget, type Target } from './choose-target.ts';
import type { ApplyFlags } from './commands.ts';
import type { Preview } from './diff-placement.ts';
import { type Faults, type Located, refuseAll } from './faults.ts';
import { checkLimits } from './limits.ts';
import { askVisibleFleet, isReachable, listCandidates } from './look-at-fleet.ts';
import { readManifests } from './read-manifests.ts';
import { readPlacements } from './read-placements.ts';
import { faultsOf, validateInFleet, warningsOf } from './validate-in-fleet.ts';

export interface Input {
  flags: ApplyFlags;
  manifests: Located<Manifest>[];
  namespace: string;
  fleet?: Candidate[];
}

export interface Plan extends Target {
  wanted: Placement;
}

/** The good manifests, and the faults of the others. The checks that follow add their own, for one report of all. */
export async function readInput(flags: ApplyFlags): ReturnType<typeof readManifests> {
  const { manifests, faults } = await readManifests(flags);
  const excess = checkLimits(manifests);
  if (manifests.length === 0 || excess.length > 0) refuseAll([...faults, ...excess]);
  return { manifests, faults };
}

/** Once there is a fault, a later failure may be its consequence, so only the faults are shown. */
export async function unlessFaulty<T>(faults: Faults, check: () => T | Promise<T>): Promise<T> {
  try {
    return await check();
  } finally {
    refuseAll(faults);
  }
}

export function planOffline(flags: ApplyFlags, manifests: Located<Manifest>[], faults: Faults): Plan {
  const namespace = chooseNamespace(manifests, flags.namespace, 'default', faults);
  return planApply({ flags, manifests, namespace }, [], faults);
}

export async function planInFleet(
  plane: ControlPlane,
  flags: ApplyFlags,
  manifests: Located<Manifest>[],
  faults: Faults,
): Promise<{ input: Input; plan: Plan; preview: Preview }> {
  const namespace = chooseNamespace(manifests, flags.namespace, plane.namespace, faults);
  const [placements, { live, hidden }] = await Promise.all([
    readPlacements(plane, namespace),
    askVisibleFleet(plane),
  ]);
  const fleet = await listCandidates(plane, live);
  const input = { flags, manifests, namespace, fleet };
  const plan = planApply(input, placements, faults);
  const { wanted, stored } = plan;
  const next = schedule({
    namespace,
    spec: wanted.spec,
    fleet,
    binding: stored?.status?.clusters ?? [],
    failedOver: failedOverIn(stored?.status),
    isFresh: true,
  });
  const proposal = { wanted, stored, placements };
  const shares = live instanceof FedError ? [] : next.binding.filter(({ name }) => isReachable(name, live));
  const validations = flags.validate === false ? [] : await validateInFleet(plane.client, proposal, shares);
  faults.push(...faultsOf(validations, manifests));
  // A diff has these in its coverage.
  if (flags.validate !== false && !flags.diff) {
    if (shares.length === 0) report('warning: no member is at hand to check the manifests');
    for (const warning of warningsOf(validations, wanted.spec.manifests)) report(`warning: ${warning}`);
  }
  return { input, plan, preview: { ...proposal, live, hidden, schedule: next, validations } };
}

export function planApply(input: Input, placements: Placement[], faults: Faults): Plan {
  const { flags, namespace, fleet } = input;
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
