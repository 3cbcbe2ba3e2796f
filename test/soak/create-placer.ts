import { appsPath, createPlacement, workload } from '../e2e/support/placements.ts';
import { placementPath } from '../harness/paths.ts';
import type { Fleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import type { Journal } from './journal.ts';
import { isRolledOut } from './judge-chart.ts';
import {
  type Copy,
  type Course,
  hasConverged,
  imageOf,
  judgePlacement,
  type Look,
  type Shares,
} from './judge-placement.ts';
import type { Random } from './random.ts';
import { memberNames, namespace } from './start-soak-fleet.ts';

const path = placementPath(namespace, 'web');

/** The weights add up to the replicas, so the right split is the weights themselves. */
function specOf(shares: Shares, generation: number) {
  const manifest = workload(Object.values(shares).reduce((sum, share) => sum + share));
  manifest.spec.template.spec.containers[0]!.image = imageOf(generation);
  const weights = Object.entries(shares).map(([name, weight]) => ({ names: [name], weight }));
  return { manifests: [manifest], replicas: { mode: 'Divided', weights } };
}

/** The control plane may be away. The same patch twice is one generation. */
export const changeSpec = ({ controlPlane, sandbox }: Fleet, placement: string, spec: object) =>
  waitFor(() => controlPlane.api.patch(placement, { spec }), {
    what: `the change of ${placement}`,
    intervalMs: 500,
    signal: sandbox.signal,
  });

/** Makes a Divided Placement with no `failoverAfter`. */
export async function createPlacer(fleet: Fleet, random: Random, journal: Journal) {
  const { api } = fleet.controlPlane;
  const drawShares = () => Object.fromEntries(memberNames.map((name) => [name, random.between(1, 6)]));
  const specs = [drawShares()];
  let settled: Course['settled'] | undefined;
  let isConverged = false;
  await createPlacement(api, namespace, 'web', specOf(specs[0]!, 1));

  async function readCopy(name: string): Promise<Copy | undefined> {
    const [copy] = (await fleet.member(name).api.get(appsPath(namespace))).items;
    if (!copy) return undefined;
    const { uid, generation } = copy.metadata;
    return {
      uid,
      generation,
      replicas: copy.spec.replicas,
      isRolledOut: isRolledOut(copy),
      image: copy.spec.template.spec.containers[0].image,
    };
  }

  return {
    /** As of the last look. */
    isConverged: () => isConverged,

    async change(): Promise<void> {
      const shares = drawShares();
      const spec = specOf(shares, specs.push(shares));
      isConverged = false;
      await changeSpec(fleet, path, spec);
      journal.note(`the Placement now asks for ${JSON.stringify(shares)}`);
    },

    async look(): Promise<void> {
      // The control plane may be away. If it stays so, the calm spell fails.
      const placement = await api.get(path).catch(() => undefined);
      const copies = await Promise.all(memberNames.map(async (name) => [name, await readCopy(name)]));
      const look: Look = { status: placement?.status, copies: Object.fromEntries(copies) };
      if (settled) {
        for (const fault of judgePlacement(look, { specs, settled }))
          journal.violate(`the Placement: ${fault}`);
        journal.count(settled.generation === specs.length ? 'looks at rest' : 'looks in change');
      }
      isConverged = hasConverged(look, specs);
      if (!isConverged || settled?.generation === specs.length) return;
      if (settled) journal.count('converged changes');
      settled = { generation: specs.length, copies: look.copies };
    },
  };
}
