import pLimit from 'p-limit';
import { appsPath, createPlacement, workload } from '../e2e/support/placements.ts';
import { memberClustersPath, placementPath } from '../harness/paths.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { report, residentBytes, seconds, timeMs } from './measure.ts';

const namespace = 'default';

/** Divides each Placement's two replicas between the member `stays` and another, and unjoins that one. */
async function unjoinMs(fleet: Fleet, leaver: string, count: number): Promise<number> {
  const { api } = fleet.controlPlane;
  const names = Array.from({ length: count }, (_, index) => `${leaver}-${index}`);
  const spec = { clusters: { names: ['stays', leaver] }, replicas: { mode: 'Divided' } };
  await pLimit(8).map(names, (name) =>
    createPlacement(api, namespace, name, { ...spec, manifests: [workload(2, { name })] }),
  );

  // A list of a thousand would take the processor from the fleet, so it is read only once the last one is done.
  async function waitForAll(reader: typeof api, path: string, isDone: (object) => boolean) {
    const wait = { timeoutMs: 120_000, intervalMs: count > 1 ? 250 : 20 };
    await waitFor(async () => isDone(await reader.get(`${path}/${names.at(-1)}`)), wait);
    const countDone = async () =>
      (await reader.get(path)).items.filter((item) => item.metadata.name.startsWith(leaver) && isDone(item))
        .length;
    await waitFor(countDone, { ...wait, until: (done) => done === count, intervalMs: 4 * wait.intervalMs });
  }
  await waitForAll(
    api,
    placementPath(namespace),
    ({ status }) => status?.clusters.filter(({ applied }) => applied).length === 2,
  );
  return timeMs(async () => {
    await api.delete(`${memberClustersPath}/${leaver}`);
    // The binding is stored before any member is written to.
    await waitForAll(fleet.member('stays').api, appsPath(namespace), (copy) => copy.spec.replicas === 2);
  });
}

export async function benchPlacing(): Promise<void> {
  const joinFlags = ['--edit-namespaces', namespace];
  const members = ['stays', 'one', 'many'].map((name) => ({ name, controllers: false, joinFlags }));
  const fleet = await startFleet({ controlPlane: { controllers: false }, members });
  try {
    const oneMs = await unjoinMs(fleet, 'one', 1);
    report('unjoin to replacements applied, 1 Placement', seconds(oneMs), 'limit 2 s', oneMs <= 2000);
    const manyMs = await unjoinMs(fleet, 'many', 1000);
    const beside = `limit 30 s; the hub holds ${Math.round(residentBytes(fleet.hub.pid!) / 2 ** 20)} MiB`;
    report('unjoin to replacements applied, 1,000 Placements', seconds(manyMs), beside, manyMs <= 30_000);
  } finally {
    await fleet.stop();
  }
}
