import { servesData } from '../../shared/api/member-cluster.ts';
import { apiVersion } from '../../shared/api/names.ts';
import { type Manifest, type Placement, placementPath } from '../../shared/api/placement.ts';
import { FedError, hasCode } from '../../shared/fed-error.ts';
import { isPattern } from '../../shared/fleet/select-clusters.ts';
import { type Candidate, schedule } from '../../shared/placement/schedule.ts';
import type { Outcome } from '../cli/outcome.ts';
import { print, printLine, report } from '../cli/terminal.ts';
import { type ControlPlane, openControlPlane } from '../control-plane.ts';
import { refuse } from '../setup/check-input.ts';
import { formatManifests } from '../setup/manifest.ts';
import { fieldManager } from '../setup/write-objects.ts';
import { buildSpec } from './build-spec.ts';
import { chooseNamespace, chooseTarget, type Target } from './choose-target.ts';
import type { ApplyFlags } from './commands.ts';
import { describeSpec } from './describe-spec.ts';
import { followChange, readWait } from './follow-change.ts';
import { askLiveFleet, listCandidates } from './look-at-fleet.ts';
import { previewChange } from './preview-change.ts';
import { readManifests } from './read-manifests.ts';
import { readPlacements } from './read-placements.ts';
import { metadataToOverwrite, newerCopies, reportOverwrite } from './roll-back.ts';
import { validateInMember } from './validate-in-member.ts';

/** The hub's status writes race with ours, in short bursts. */
const maxAttempts = 10;

interface Input {
  flags: ApplyFlags;
  manifests: Manifest[];
  namespace: string;
  fleet?: Candidate[];
}

interface Plan extends Target {
  wanted: Placement;
}

export async function runApply(flags: ApplyFlags): Promise<Outcome> {
  const waitMs = readWait(flags);
  if (flags.offline && !flags.dryRun) refuse('--offline only prints, so it needs --dry-run');
  if (flags.wait && flags.dryRun) refuse('--dry-run changes nothing to wait for; leave out --wait');
  const located = await readManifests(flags.filename ?? [], flags.recursive);
  const manifests = located.map(({ value }) => value);
  if (flags.offline) {
    const namespace = chooseNamespace(located, flags.namespace, 'default');
    await print(formatManifests([planApply({ flags, manifests, namespace }, []).wanted]));
    return { coverage: 'none' };
  }

  await using plane = await openControlPlane(flags);
  const namespace = chooseNamespace(located, flags.namespace, plane.namespace);
  const [placements, live] = await Promise.all([readPlacements(plane, namespace), askLiveFleet(plane)]);
  const fleet = await listCandidates(plane, live);
  const input = { flags, manifests, namespace, fleet };
  const first = planApply(input, placements);
  const binding = first.stored?.status?.clusters ?? [];
  const situation = { namespace, spec: first.wanted.spec, fleet, binding, isFresh: true };
  const preview = schedule(situation);
  if (flags.validate !== false) {
    const able = fleet.filter(({ state }) => servesData(state) && !(live instanceof FedError));
    const cluster = preview.binding.find(({ uid }) => able.some((each) => each.uid === uid))?.name;
    if (cluster) await validateInMember(plane.client, { cluster, namespace }, located);
    else report('warning: no member is at hand to check the manifests');
  }

  const { plan, written } = await write(plane, input, first);
  const { name, stored, pruned, wanted } = plan;
  const isSame =
    stored?.metadata.generation === written.metadata.generation && newerCopies(written).length === 0;
  const outcome = `placement/${name} ${stored ? (isSame ? 'unchanged' : 'configured') : 'created'}`;
  if (flags.dryRun) {
    await print(formatManifests([wanted]));
    report(`${outcome} (dry run)`);
  } else await printLine(outcome);
  report(`${describeSpec(wanted.spec)}, in namespace ${namespace}.`);
  if (pruned.length > 0) report(`No longer placed: ${pruned.join(', ')}.`);
  if (flags.clusters?.some(isPattern))
    report('note: patterns are stored as names; to take in later clusters, use --cluster-selector');
  if (stored) reportOverwrite(stored, flags.dryRun);
  return flags.dryRun ? await previewChange(plane, written) : await followChange(plane, written, waitMs);
}

function planApply({ flags, manifests, namespace, fleet }: Input, placements: Placement[]): Plan {
  const target = chooseTarget(manifests, placements, flags.name);
  const { name, stored } = target;
  if (stored?.metadata.deletionTimestamp)
    throw new FedError('Conflict', `Placement ${name} is being deleted; repeat this once it is gone`);
  const spec = buildSpec(manifests, flags, stored?.spec, fleet);
  return { ...target, wanted: { apiVersion, kind: 'Placement', metadata: { name, namespace }, spec } };
}

/** Conditional on what the plan was made from, so that another author's change is planned with, never undone. */
async function write(
  plane: ControlPlane,
  input: Input,
  first: Plan,
): Promise<{ plan: Plan; written: Placement }> {
  const { namespace, flags } = input;
  for (let plan = first, attempt = 1; ; attempt++) {
    const { name, stored, wanted } = plan;
    try {
      const written = await plane.client.json<Placement>({
        method: stored ? 'PUT' : 'POST',
        path: placementPath(namespace, stored && name),
        query: {
          fieldManager,
          fieldValidation: 'Strict',
          dryRun: flags.dryRun ? 'All' : undefined,
        },
        body: {
          ...wanted,
          metadata: stored ? metadataToOverwrite(stored, wanted.spec.manifests) : wanted.metadata,
        },
      });
      return { plan, written };
    } catch (error) {
      if (hasCode(error, 'BadRequest')) refuse(error.message);
      if (hasCode(error, 'NotFound') && !stored) {
        const next = `a Placement lives in the control plane, so run there: kubectl create namespace ${namespace}`;
        throw new FedError('NotFound', `${error.message}; ${next}`);
      }
      if (!hasCode(error, 'Conflict') || attempt === maxAttempts) throw error;
      plan = planApply(input, await readPlacements(plane, namespace));
    }
  }
}
