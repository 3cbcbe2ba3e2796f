import { afterAll, beforeAll, expect, test } from 'vitest';
import { rankReplicas } from '../../agent/hub/peers/membership.ts';
import { apiVersion } from '../../shared/api/names.ts';
import { createPlacement } from '../e2e/support/placements.ts';
import { profileDefinition } from '../e2e/support/profile-definition.ts';
import { definitionsPath, memberClustersPath, placementPath, profilesPath } from '../harness/paths.ts';
import { outputOf } from '../harness/sandbox.ts';
import { startBalancer } from '../harness/start-balancer.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

// What `kubectl wait` and other readers of the control plane see as replicas stop. The tests run in order.
let fleet: Fleet;

const get = (path: string) => fleet.controlPlane.api.get(path);
const stored = async (name: string) => (await get(`${memberClustersPath}/${name}`)).status;
const running = () => fleet.hub.replicas.filter(({ pid }) => pid !== undefined);

/** Every stored condition that says that something works. */
async function goodNews(): Promise<string[]> {
  const lists = await Promise.all([memberClustersPath, profilesPath, placementPath('default')].map(get));
  return lists
    .flatMap(({ items }) => items)
    .flatMap(({ kind, metadata, status }) =>
      (status?.conditions ?? [])
        .filter(({ type, status: holds }) => holds === 'True' && type !== 'Joined' && type !== 'Scheduled')
        .map(({ type }) => `${kind}/${metadata.name} ${type}`),
    );
}

const upIsReady = ['MemberCluster/up Ready', 'ClusterProfile/up ControlPlaneHealthy', 'Placement/app Ready'];
const confirmed = (expected = upIsReady) =>
  waitFor(goodNews, { until: (news) => expected.every((line) => news.includes(line)) });

async function startTwoReplicas() {
  for (const replica of fleet.hub.replicas.filter(({ pid }) => pid === undefined)) {
    const from = replica.logs().length;
    await replica.start();
    await replica.waitFor('its start', () => replica.logs().includes('the hub is listening', from));
  }
  const { name } = rankReplicas(running(), 'up')[0]!;
  await waitFor(() => stored('up'), { until: ({ owner, state }) => owner === name && state === 'Ready' });
  await confirmed();
}

beforeAll(async () => {
  fleet = await startFleet({
    controlPlane: { controllers: false },
    hub: { startBalancer },
    members: [
      { name: 'up', controllers: false, joinFlags: ['--edit-namespaces=default'] },
      { name: 'dark', controllers: false, joinFlags: ['--interval=1s'] },
    ],
  });
  const { api } = fleet.controlPlane;
  fleet.member('dark').relays.tunnel.refuse();
  await api.post(definitionsPath, profileDefinition);
  await api.post(memberClustersPath, { apiVersion, kind: 'MemberCluster', metadata: { name: 'new' } });
  const manifests = [{ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'app' } }];
  await createPlacement(api, 'default', 'app', { manifests, clusters: { names: ['up'] } });
  await waitFor(async () => (await stored('dark')).state === 'TunnelDown');
  await confirmed([...upIsReady, 'MemberCluster/dark APIServer']);
  await waitFor(() => get(`${profilesPath}/dark`), {
    until: ({ status }) => status?.conditions[0].reason === 'TunnelDown',
  });
});
afterAll(() => fleet?.stop());

test('a replica that has a successor withdraws nothing', async () => {
  const [news, { history }] = [await goodNews(), await stored('up')];
  await fleet.hub.addReplica('second');
  expect(await fleet.hub.stop()).toBe(0);
  expect(await goodNews()).toEqual(news);
  expect(await stored('up')).toMatchObject({ owner: 'second', history });
});

test('the last replica leaves no good news, and keeps the start of an outage', async () => {
  const { since } = await stored('dark');
  expect(await running()[0]!.stop()).toBe(0);
  expect(await goodNews()).toEqual([]);
  expect(await Promise.all(['up', 'dark', 'new'].map(stored))).toMatchObject([
    { state: 'Unknown', reason: 'NoHub' },
    { state: 'TunnelDown', since },
    { state: 'Pending', history: [{ state: 'Pending' }] },
  ]);
  const waited = await fleet.kubectl(['wait', '--for=condition=Ready', '--timeout=0', 'membercluster/up']);
  expect(waited).toMatchObject({ code: 1, stderr: expect.stringContaining('condition not met') });
});

test('the next hub says Ready only once it has heard the cluster', async () => {
  const { agent } = fleet.member('up');
  await agent.stop();
  await fleet.hub.start();
  await waitFor(async () => (await stored('up')).reason === 'NotHeardYet');
  expect((await goodNews()).filter((line) => !line.includes('/dark '))).toEqual([]);
  await agent.start();
  await confirmed();
  expect((await stored('up')).history.slice(-3).map(({ state }) => state)).toEqual([
    'Ready',
    'Unknown',
    'Ready',
  ]);
});

test('replicas that stop together leave no good news', async () => {
  await startTwoReplicas();
  expect(await Promise.all(running().map((replica) => replica.stop()))).toEqual([0, 0]);
  expect(await goodNews()).toEqual([]);
});

test('a replica whose only successor is dead leaves no good news', async () => {
  await startTwoReplicas();
  const [owner, other] = rankReplicas(running(), 'up');
  await owner!.stop('SIGKILL');
  expect(await other!.stop()).toBe(0);
  expect(await goodNews()).toEqual([]);
});

test("a killed replica's clusters stop saying Ready before its Lease expires", async () => {
  await startTwoReplicas();
  const [owner] = rankReplicas(running(), 'up');
  await owner!.stop('SIGKILL');
  const withdrawn = await waitFor(() => stored('up'), { until: ({ state }) => state !== 'Ready' });
  expect(withdrawn).toMatchObject({ state: 'Unknown', reason: 'NoOwner', owner: owner!.name });
  await waitFor(goodNews, { until: (news) => !news.some((line) => line.includes('/up ')) });
});

test('uninstall leaves no good news, though the hub still runs', async () => {
  await startTwoReplicas();
  outputOf(await fleet.fed(['uninstall', '--yes']), 'uninstall');
  expect(await goodNews()).toEqual([]);
  expect(await Promise.all(running().map((replica) => replica.stop()))).toEqual([0, 0]);
  expect(await stored('up')).toMatchObject({ state: 'Unknown', message: 'the hub is uninstalled' });
});
