import { afterAll, beforeAll, expect, test } from 'vitest';
import { createPlacement } from '../e2e/support/placements.ts';
import { startWatch, type Watch } from '../e2e/support/start-watch.ts';
import type { Member } from '../harness/create-member.ts';
import { placementPath } from '../harness/paths.ts';
import { outputOf } from '../harness/sandbox.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

// One story, in order: a member's etcd is restored in three ways, under watches that stay open throughout.
let fleet: Fleet;
let member: Member;
let viaHub: Watch;
let direct: Watch;
let fleetKubeconfig: string;
let releases = 0;

const pods = '/api/v1/namespaces/shop/pods';
const maps = '/api/v1/namespaces/default/configmaps';
const leases = '/apis/coordination.k8s.io/v1/namespaces/fed-agent/leases';

const createPod = (name: string) =>
  member.api.post(pods, { metadata: { name }, spec: { containers: [{ name: 'main', image: 'web:1' }] } });
const settings = () => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name: 'settings' },
  data: { release: `${releases}` },
});
const placed = () =>
  waitFor(() => member.api.get(`${maps}/settings`), { until: ({ data }) => data.release === `${releases}` });

const summarize = (objects): string[] =>
  objects.map(({ metadata: { name, uid, labels } }) => `${name} ${uid} ${labels?.history}`).sort();

function replay(watch: Watch): string[] {
  const objects = new Map();
  for (const { type, object } of watch.events('m1').filter((event) => event.object)) {
    if (type === 'DELETED') objects.delete(object.metadata.uid);
    else objects.set(object.metadata.uid, object);
  }
  return summarize([...objects.values()]);
}

async function expectAllToEqualTheMember(): Promise<void> {
  const truth = summarize((await member.api.get(pods)).items);
  for (const watch of [viaHub, direct]) {
    const isFresh = () => watch.story('m1').findLast((step) => !step.includes(' ')) === 'fresh';
    await watch.until(`the pods ${truth.join()}`, () => isFresh() && replay(watch).join() === truth.join());
  }
  await waitFor(() => fleet.fed(['get', 'pods', '-n', 'shop', '--cached', '-o', 'json']), {
    until: ({ code, stdout }) => code === 0 && summarize(JSON.parse(stdout).items).join() === truth.join(),
  });
  await placed();
}

const inFleetContext = (query: string) =>
  fleet.kubectl(['--context', 'fleet', 'get', '--raw', `${pods}${query}`], {
    env: { KUBECONFIG: fleetKubeconfig },
  });

/** Takes a backup, and then makes the changes that its restore will lose. */
async function backUpAndDiverge(round: string, victim: string) {
  await member.createPods({ namespace: 'shop', count: 1, app: victim });
  const restore = member.etcd.backUp();
  await createPod(`lost-${round}`);
  await member.api.delete(`${pods}/${victim}-0?gracePeriodSeconds=0`);
  await member.api.patch(`${pods}/kept`, { metadata: { labels: { history: `lost-${round}` } } });
  releases++;
  await fleet.controlPlane.api.patch(placementPath('default', 'settings'), {
    spec: { manifests: [settings()] },
  });
  await expectAllToEqualTheMember();
  return restore;
}

/** Takes the member's version past all that it had before the restore. */
async function makeWrites(round: string): Promise<void> {
  for (let write = 0; write < 60; write++)
    await member.api.post(maps, { metadata: { name: `${round}-${write}` } });
}

async function restoreAndRestart(restore: () => Promise<void>): Promise<void> {
  await member.apiServer.stop('SIGKILL');
  await restore();
  await member.apiServer.start();
}

/** Each Lease's version. */
const leaseVersions = async (): Promise<string[]> =>
  (await member.api.get(leases)).items.map(({ metadata }) => metadata.resourceVersion);

async function leasesRenew(): Promise<void> {
  const before = await leaseVersions();
  await waitFor(leaseVersions, { until: (now) => now.every((version) => !before.includes(version)) });
}

beforeAll(async () => {
  const joinFlags = ['--interval=1s', '--edit-namespaces=default'];
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: [{ name: 'm1', controllers: false, ownEtcd: true, joinFlags }],
  });
  member = fleet.member('m1');
  await member.api.post('/api/v1/namespaces', { metadata: { name: 'shop' } });
  await createPod('kept');
  viaHub = startWatch(fleet, 'watch pods -n shop -o json');
  direct = startWatch(fleet, 'watch pods -n shop -o json --contexts m1');
  const kubeconfig = outputOf(await fleet.fed(['kubeconfig']), 'kubeconfig');
  fleetKubeconfig = fleet.sandbox.write('fleet.kubeconfig', kubeconfig);
  for (const watch of [viaHub, direct]) await watch.reaches('m1', 'fresh');
});
afterAll(async () => {
  for (const watch of [viaHub, direct]) watch?.child.kill('SIGKILL');
  await fleet?.stop();
});

test('after a tunnel cut, the other agent resumes a watch with every change', async () => {
  const second = await member.startAgent();
  await second.waitFor('its tunnel', async () =>
    (await member.api.get(leases)).items.every(
      ({ metadata }, _, all) => all.length === 2 && Object.values(metadata.annotations ?? {}).includes('up'),
    ),
  );
  // Both agents must witness a renewal, and the first must then hand out a version.
  await leasesRenew();
  await leasesRenew();
  await createPod('before');
  await viaHub.reaches('m1', 'ADDED before');
  for (const { relays } of member.agents) relays.tunnel.refuse();
  await viaHub.reaches('m1', 'stale');
  await createPod('brief');
  await member.api.delete(`${pods}/brief`);
  await second.relays.tunnel.heal();
  await viaHub.reaches('m1', 'fresh');
  expect(viaHub.story('m1')).toEqual(expect.arrayContaining(['ADDED brief', 'DELETED brief']));
  await member.heal();
  await second.stop();
});

test('a member is restored while its agent is dead and a direct watch is paused', async () => {
  await createPlacement(fleet.controlPlane.api, 'default', 'settings', { manifests: [settings()] });
  await placed();
  const restore = await backUpAndDiverge('a', 'first');
  const cursor = JSON.parse(outputOf(await inFleetContext(''), 'list')).metadata.resourceVersion;
  await member.agent.stop('SIGKILL');
  direct.child.kill('SIGSTOP');
  await restoreAndRestart(restore);
  await makeWrites('a');
  direct.child.kill('SIGCONT');
  await member.agent.start();
  await expectAllToEqualTheMember();
  const resumed = await inFleetContext(`?watch=true&timeoutSeconds=10&resourceVersion=${cursor}`);
  expect(resumed.stdout).toContain('"code":410');
});

test('a member is restored while its agent runs, and the hub hears nothing of it', async () => {
  const restore = await backUpAndDiverge('b', 'second');
  for (const route of ['tunnel', 'heartbeat'] as const) member.relays[route].refuse();
  await restoreAndRestart(restore);
  await makeWrites('b');
  await member.heal();
  await expectAllToEqualTheMember();
});

test('etcd is restored under an API server that keeps running', async () => {
  const restore = await backUpAndDiverge('c', 'third');
  await restore();
  await waitFor(() => member.api.get(pods));
  // Its watch cache is ahead of etcd, and so misses this change.
  await createPod('unseen');
  await expectAllToEqualTheMember();
  await makeWrites('c');
  await createPod('seen');
  await expectAllToEqualTheMember();
});

test("old rows stay old when the hub's clock is set back, and under a plugin whose clock differs", async () => {
  const preload = `--import=${new URL('../e2e/support/skewed-clock.js', import.meta.url).href}`;
  const hourMs = 3_600_000;
  const env = { CLOCK_SKEW_MS: `${-hourMs}`, CLOCK_SKEW_AT: 'SIGUSR2' };
  await fleet.hub.restart('SIGTERM', { nodeOptions: [preload], env });
  await expectAllToEqualTheMember();
  member.relays.tunnel.refuse();
  const coverage = async (...flags: string[]) =>
    JSON.parse((await fleet.fed(['get', 'pods', '-n', 'shop', '-o', 'json', ...flags])).stdout).coverage
      .clusters[0];
  await waitFor(coverage, { until: ({ ageSeconds }) => ageSeconds >= 3 });
  fleet.hub.signal('SIGUSR2');
  await waitFor(coverage, { until: ({ asOf }) => Date.parse(asOf) < Date.now() - hourMs });
  expect(await fleet.fed(['get', 'pods', '-n', 'shop', '--max-stale=2s'])).toMatchObject({
    stdout: '',
    stderr: expect.stringContaining('over --max-stale'),
  });
  const skewed = { env: { NODE_OPTIONS: preload, CLOCK_SKEW_MS: `${-2 * hourMs}` } };
  const { stdout } = await fleet.fed(['get', 'pod', 'kept', '-n', 'shop'], skewed);
  expect(Number(/(\d+)s\n$/.exec(stdout)?.[1])).toBeGreaterThanOrEqual(3);
});
