import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { fieldManager } from '../../../shared/api/names.ts';
import {
  type Manifest,
  type Placement,
  placementType,
  rebalanceAnnotation,
  rollbackPrefix,
} from '../../../shared/api/placement.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { parseJson, stringifyJson } from '../../../shared/base/json.ts';
import { isPattern } from '../../../shared/fleet/selection.ts';
import { refuse } from '../../cli/input.ts';
import { type Finding, type Outcome, print, printLine, report } from '../../cli/results.ts';
import { type ControlPlane, openControlPlane } from '../../client/hub/control-plane.ts';
import { HubTransport } from '../../client/hub/transport.ts';
import { listSome } from '../../output/text.ts';
import { formatYaml } from '../../output/yaml.ts';
import type { ApplyFlags } from './command.ts';
import { diffPlacement } from './diff.ts';
import { awaitRetry, followChange, readWait } from './follow.ts';
import { newerCopies } from './health.ts';
import { refuseAll } from './manifests/check.ts';
import { previewChange, unproven } from './outcome.ts';
import { type ApplyPlan, planInFleet, planOffline, readInput, unlessFaulty } from './plan.ts';
import { describeSpec } from './spec.ts';
import type { Validation } from './validate.ts';

/** The hub's status writes race with ours, in short bursts. */
const maxAttempts = 10;

export async function runApply(flags: ApplyFlags): Promise<Outcome> {
  const waitMs = readWait(flags);
  if (flags.offline && !flags.dryRun) refuse('--offline only prints, so it needs --dry-run');
  if (flags.wait && flags.dryRun) refuse('--dry-run changes nothing to wait for; leave out --wait');
  if (flags.diff && (flags.wait || flags.dryRun || flags.validate === false))
    refuse('--diff asks the members and changes nothing; leave out --wait, --dry-run and --validate=false');
  const input = await readInput(flags);
  const { faults } = input;
  if (flags.offline) {
    const { wanted } = await unlessFaulty(faults, () => planOffline(input));
    await print(`---\n${formatYaml(wanted)}`);
    return { coverage: 'none' };
  }

  await using plane = await openControlPlane(flags).catch((error: Error) => {
    refuseAll(faults);
    throw error;
  });
  const { plan: first, preview, replan } = await unlessFaulty(faults, () => planInFleet(plane, input));
  if (flags.diff) return await diffPlacement(new HubTransport(plane), preview);

  const { plan, written } = await write(plane, first, replan, flags.dryRun ? 'All' : undefined);
  const { name, stored, pruned, wanted } = plan;
  const isSame =
    stored?.metadata.generation === written.metadata.generation && newerCopies(written).length === 0;
  const change = isSame ? 'unchanged' : 'configured';
  const outcome = `placement/${name} ${stored ? change : 'created'}`;
  if (flags.dryRun) {
    await print(`---\n${formatYaml(wanted)}`);
    report(`${outcome} (dry run)`);
  } else await printLine(outcome);
  report(`${describeSpec(wanted.spec)}, in namespace ${wanted.metadata.namespace}.`);
  if (pruned.length > 0) report(`No longer placed: ${pruned.join(', ')}.`);
  if (flags.clusters?.some(isPattern))
    report('note: patterns are stored as names; to take in later clusters, use --cluster-selector');
  const newer = stored ? newerCopies(stored) : [];
  const verb = flags.dryRun ? 'would overwrite' : 'overwrites';
  if (newer.length > 0)
    report(`warning: this ${verb} the copies in ${listSome(newer)}, which are newer than the Placement was`);
  if (flags.dryRun) return await previewChange(plane, written);
  if (!isSame) return await followChange(plane, written, waitMs);
  const passed = preview.validations.filter(({ failure }) => !failure).map(({ cluster }) => cluster);
  await awaitRetry(plane, written, passed);
  const { coverage, findings = [] } = await followChange(plane, written, waitMs);
  return { coverage, findings: [...findings, ...findSilent(written, preview.validations)] };
}

/** With nothing to write, the hub may not have noticed yet that a cluster which timed out in validation is gone. */
function findSilent({ status }: Placement, validations: Validation[]): Finding[] {
  const applied = status?.clusters?.filter((each) => each.applied && !each.stale).map(({ name }) => name);
  return validations
    .filter(({ cluster, failure }) => hasCode(failure, 'Timeout') && applied?.includes(cluster))
    .flatMap(({ cluster }) => unproven(`${cluster} did not answer, so its status may be old`));
}

/** The write is conditional on the planned version. After a conflict it plans again, so no other change is undone. */
async function write(
  plane: ControlPlane,
  first: ApplyPlan,
  replan: () => Promise<ApplyPlan>,
  dryRun?: 'All',
): Promise<{ plan: ApplyPlan; written: Placement }> {
  const { namespace } = first.wanted.metadata;
  const placements = plane.client.resource(placementType, namespace);
  const options = { fieldManager, fieldValidation: 'Strict', dryRun } as const;
  for (let plan = first, attempt = 1; ; attempt++) {
    const { stored, wanted } = plan;
    const metadata = stored ? metadataToOverwrite(stored, wanted.spec.manifests) : wanted.metadata;
    try {
      return { plan, written: await placements.save({ ...wanted, metadata }, options) };
    } catch (error) {
      if (hasCode(error, 'BadRequest')) refuse(error.message);
      if (hasCode(error, 'NotFound') && !stored) {
        const next = `a Placement lives in the control plane, so run there: kubectl create namespace ${namespace}`;
        throw new FedError('NotFound', `${error.message}; ${next}`);
      }
      if (!hasCode(error, 'Conflict') || attempt === maxAttempts) throw error;
      plan = await replan();
    }
  }
}

/**
 * An apply overwrites copies that are newer than a restored Placement. Changed manifests do so by themselves, but equal
 * ones need a token to tell them from the restored spec.
 */
function metadataToOverwrite(stored: Placement, manifests: Manifest[]): Placement['metadata'] {
  const { metadata, spec } = stored;
  const asStored = (): unknown => parseJson(stringifyJson(manifests));
  if (newerCopies(stored).length === 0 || !isDeepStrictEqual(asStored(), spec.manifests)) return metadata;
  const token = rollbackPrefix + randomUUID();
  return { ...metadata, annotations: { ...metadata.annotations, [rebalanceAnnotation]: token } };
}
