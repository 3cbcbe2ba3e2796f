import { systemClock } from '../../../shared/base/runtime.ts';
import { selectClusters } from '../../../shared/fleet/selection.ts';
import { loadKubeconfig } from '../../../shared/kube/kubeconfig/load.ts';
import type { Catalogue } from '../../../shared/member/member.ts';
import { unpackPage } from '../../../shared/member/page.ts';
import { resourceNamesOf } from '../../../shared/member/resolve-resource.ts';
import type { Flags, selectionOptions } from '../../cli/command.ts';
import { readSelection } from '../../cli/input.ts';
import { askHub, openControlPlane } from '../../client/hub/control-plane.ts';
import { openFleet } from '../../client/open-fleet.ts';
import { readPlacements } from '../../client/placements.ts';

export type FleetFlags = Flags<typeof selectionOptions>;

/** This is well within the lookup's deadline, so that one silent cluster does not cost the names of the others. */
const timeoutMs = 1000;
/** Clusters mostly serve the same APIs, and each context may cost a login program. */
const maxDiscoveredContexts = 4;
/** This covers a login and discovery together, and is still within the lookup's deadline. */
const discoveryMs = 1800;

/** Lists every cluster. The selection flags are ignored, since they are what is being typed. */
export async function clusterNames(flags: FleetFlags): Promise<string[]> {
  const unselected = { clusters: undefined, excludeClusters: undefined, clusterSelector: undefined };
  await using fleet = await openFleet({ ...flags, ...unselected });
  return (await fleet.clusters({ brief: true })).items.map(({ metadata }) => metadata.name);
}

/** Placements are read from the control plane, so `pause` completes while the hub is down. */
export async function placementNames(flags: FleetFlags): Promise<string[]> {
  await using plane = await openControlPlane(flags);
  return (await readPlacements(plane, plane.namespace)).map(({ metadata }) => metadata.name);
}

export async function resourceNames(flags: FleetFlags): Promise<string[]> {
  if (flags.contexts) return resourceNamesOf(await discoverContexts(flags));
  const selection = JSON.stringify(readSelection(flags));
  await using plane = await openControlPlane(flags);
  return (await askHub<{ names: string[] }>(plane, '/resources', { selection })).names;
}

export async function objectNames(flags: FleetFlags, resource: string): Promise<string[]> {
  await using fleet = await openFleet(flags);
  const { clusters } = await fleet.list({
    targets: resource.split(',').map((type) => ({ resource: type, names: [] })),
    namespace: fleet.namespace,
    table: false,
    detail: 'identity',
    timeoutMs,
    // A name from a cluster that is down is worth offering, however old.
    maxStaleMs: Number.MAX_SAFE_INTEGER,
  });
  return clusters
    .flatMap(({ parts }) => parts.flatMap(({ pages }) => pages))
    .flatMap((page) => unpackPage(page).rows.map(({ object }) => object.metadata.name));
}

/** With no hub to remember them, catalogues come from the first few contexts, or those of them that answer. */
async function discoverContexts(flags: FleetFlags): Promise<Catalogue[]> {
  // Discovery is loaded lazily, so that lookups through the hub do not pay for zod.
  const { discover } = await import('../../../shared/member/discovery.ts');
  const { contextNames } = await loadKubeconfig(flags.kubeconfig);
  const contexts = selectClusters(new Map(contextNames.map((name) => [name, undefined])), {
    include: flags.contexts,
  });
  const answers = await Promise.allSettled(
    contexts.slice(0, maxDiscoveredContexts).map(async ({ name }) => {
      await using cluster = await openControlPlane({ ...flags, context: name });
      const signal = AbortSignal.timeout(discoveryMs);
      return await discover({ api: cluster.client, clock: systemClock, timeoutMs, signal });
    }),
  );
  return answers.flatMap((answer) => (answer.status === 'fulfilled' ? [answer.value] : []));
}
