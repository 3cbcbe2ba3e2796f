import type { MemberCluster } from '../../shared/api/member-cluster.ts';
import { isMissing, type Placement } from '../../shared/api/placement.ts';
import { FedError, hasCode } from '../../shared/fed-error.ts';
import { candidateOf, schedule } from '../../shared/placement/schedule.ts';
import { report } from '../cli/terminal.ts';
import type { ControlPlane } from '../control-plane.ts';
import { hasCopiesIn, titleOf } from '../placement/describe-leaving.ts';
import { readPlacements } from '../placement/read-placements.ts';
import { refuse } from './check-input.ts';
import { confirm } from './confirm.ts';

/**
 * Names the Placements that break when a cluster loses some of the edit namespaces that it `had`, and asks before
 * that is done. `cluster` is what `join` will store.
 */
export async function confirmDropped(
  plane: ControlPlane,
  cluster: MemberCluster,
  had: string[],
  { yes, dryRun }: { yes?: boolean; dryRun?: boolean },
): Promise<void> {
  const { name } = cluster.metadata;
  const dropped = [...new Set(had)].filter((namespace) => !cluster.spec?.editNamespaces?.includes(namespace));
  const found = await Promise.all(dropped.map((namespace) => describeBroken(plane, cluster, namespace)));
  const namespaces = dropped.filter((_, index) => found[index]?.length).join(', ');
  if (!namespaces) return;
  report(
    `warning: without ${namespaces} in --edit-namespaces, the hub cannot create, update or remove copies in ${name} for:`,
  );
  for (const line of found.flat()) report(`  ${line}`);
  if (yes || dryRun) return;
  if (!process.stdin.isTTY)
    refuse(`there is no terminal to ask on; keep ${namespaces} in --edit-namespaces, or add --yes`);
  if (!(await confirm(`Drop ${namespaces} from the edit namespaces of ${name}?`)))
    throw new FedError('Conflict', 'nothing is changed, as the answer was not yes');
}

async function describeBroken(
  plane: ControlPlane,
  cluster: MemberCluster,
  namespace: string,
): Promise<string[]> {
  try {
    const placements = await readPlacements(plane, namespace);
    return placements.filter((each) => needs(each, cluster)).map((each) => `Placement ${titleOf(each)}`);
  } catch (error) {
    if (hasCode(error, 'HubNotInstalled')) return [];
    if (hasCode(error, 'Forbidden')) return [`any Placement in ${namespace}; you may not list them`];
    throw error;
  }
}

/** Whether it has copies in the cluster, or is waiting to put some there. */
function needs(placement: Placement, cluster: MemberCluster): boolean {
  const { name } = cluster.metadata;
  const {
    metadata: { namespace = '', generation },
    spec,
    status,
  } = placement;
  if (hasCopiesIn(placement, name)) return true;
  if (status?.scheduledGeneration === generation)
    return status?.unplaced?.some((each) => each.name === name && isMissing(each)) ?? false;
  // No hub has acted on this spec yet.
  const fleet = [{ ...candidateOf(cluster), editNamespaces: [namespace], state: 'Ready' as const }];
  return schedule({ namespace, spec, fleet, binding: [], isFresh: true }).binding.length > 0;
}
