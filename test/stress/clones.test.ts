import { once } from 'node:events';
import { createInterface } from 'node:readline';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { rankReplicas } from '../../agent/hub/peers/membership.ts';
import { queryPath } from '../../shared/api/endpoints.ts';
import { appsPath, createPlacement, workload } from '../e2e/support/placements.ts';
import { startWatch, type Watch } from '../e2e/support/start-watch.ts';
import type { Member } from '../harness/create-member.ts';
import { memberClustersPath, placementPath } from '../harness/paths.ts';
import { startBalancer } from '../harness/start-balancer.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { startCopy, startSecondApiServer, type Twin } from '../harness/start-twin.ts';
import { waitFor } from '../harness/wait-for.ts';

// One story, in order. us-1 has the default interval.
let fleet: Fleet;
let original: Member;
let copy: Twin;
let watch: Watch;

beforeAll(async () => {
  const edit = '--edit-namespaces=default';
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: [
      { name: 'eu-1', controllers: false, joinFlags: [edit, '--interval=1s'] },
      { name: 'us-1', controllers: false, joinFlags: [edit] },
    ],
    hub: { startBalancer },
  });
  original = fleet.member('eu-1');
  await fleet.hub.addReplica('second');
  const replicas = { mode: 'Divided' };
  const spec = { manifests: [workload(4)], replicas, failoverAfter: '1s' };
  await createPlacement(fleet.controlPlane.api, 'default', 'web', spec);
  await waitFor(async () => (await replicasIn(original)) === 2);
});
afterAll(() => fleet?.stop());

const cloned = { reason: 'ClonedCluster' };
const ownContext = `${queryPath}/clusters/eu-1/proxy/api/v1/namespaces/default`;
const fleetContext = `${queryPath}/fleets/all/proxy/api/v1/namespaces/default`;
const replicasIn = async ({ api }) => (await api.get(`${appsPath('default')}/web`)).spec.replicas;
const eventsOf = async (name: string): Promise<string[]> =>
  (await fleet.controlPlane.api.get('/api/v1/namespaces/default/events')).items
    .filter(({ involvedObject }) => involvedObject.name === name)
    .map(({ reason }) => reason);

async function getPods(...flags: string[]) {
  const { code, stdout } = await fleet.fed(['get', 'pods', '-o', 'json', ...flags]);
  const { items, coverage } = JSON.parse(stdout);
  return { code, names: items.map(({ metadata }) => metadata.name), eu: coverage.clusters[0] };
}

/** A stock client's watch of pods. It resolves after the first event. */
async function openWatch(context: string) {
  const child = fleet.spawnKubectl(['get', '--raw', `${context}/pods?watch=true`]);
  const lines: string[] = [];
  const reader = createInterface(child.stdout!).on('line', (line) => lines.push(line));
  const ended = once(child, 'close').then(([code]) => ({ code, lastEvent: JSON.parse(lines.at(-1)!) }));
  await once(reader, 'line');
  return { ended };
}

/** How many lists of this resource an API server has answered. */
async function listsOf({ api }, resource: string): Promise<number> {
  const lines: string[] = (await api.get('/metrics')).split('\n');
  const pattern = new RegExp(`^apiserver_request_total{code="200".*resource="${resource}".*verb="LIST"`);
  return lines
    .filter((line) => pattern.test(line))
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}

test('a second API server, a surge pod and an agent without Leases are not taken for a copy', async () => {
  const second = await startSecondApiServer(fleet, 'eu-1');
  const hasNodes = (...nodes: string[]) =>
    waitFor(() => fleet.clusterState('eu-1'), { until: (status) => status?.nodes.join() === nodes.join() });
  const before = await listsOf(second, 'leases');
  const replaced = await second.startAgent({ node: 'node-2' });
  await hasNodes('node-1', 'node-2');
  await second.startAgent({ node: 'node-2' });
  // Each pod lists them once as it starts, and the rest are comparisons.
  await waitFor(async () => (await listsOf(second, 'leases')) >= before + 4);
  await replaced.stop();

  const rolePath = '/apis/rbac.authorization.k8s.io/v1/namespaces/fed-agent/roles/fed-member';
  const { rules } = await original.api.get(rolePath);
  await original.api.patch(rolePath, { rules: rules.filter(({ resources }) => resources[0] !== 'leases') });
  const revisions = await listsOf(second, 'namespaces');
  await second.startAgent({ node: 'node-3' });
  await hasNodes('node-1', 'node-2', 'node-3');
  await waitFor(async () => (await listsOf(second, 'namespaces')) > revisions);
  await original.api.patch(rolePath, { rules });
  await second.remove();
  await hasNodes('node-1');
  expect(await eventsOf('eu-1')).not.toContain('ClonedCluster');
});

test('a copy is found before a read reaches it, and what was open ends or goes stale', async () => {
  copy = await startCopy(fleet, 'eu-1');
  await original.createPods({ app: 'original', count: 1, status: 'Pending' });
  await copy.createPods({ app: 'copy', count: 1, status: 'Pending' });
  watch = startWatch(fleet, 'watch pods -o json');
  await watch.until('the pod', () => watch.story('eu-1').includes('ADDED original-0'));
  const [own, merged] = await Promise.all([ownContext, fleetContext].map(openWatch));

  // Reads take the tunnel with the shortest round trip.
  original.relays.tunnel.delay(30);
  await copy.startAgent();
  const served = new Set<string>();
  const read = async () => {
    const answer = await fleet.controlPlane.api.request('GET', `${ownContext}/pods`);
    for (const { metadata } of answer.body.items ?? []) served.add(metadata.name);
    return answer;
  };
  const refusal = await waitFor(read, { until: ({ status }) => status !== 200, timeoutMs: 30_000 });
  expect(refusal).toMatchObject({ status: 503, body: cloned });
  expect([...served]).toEqual(['original-0']);
  expect((await own.ended).code).toBe(1);
  expect((await merged.ended).lastEvent).toMatchObject({ type: 'ERROR', object: { code: 410 } });
  await watch.reaches('eu-1', 'stale');
  expect(watch.events('eu-1').at(-1)).toMatchObject(cloned);
  await original.heal();
});

test('no replica serves it, remembers it or writes to it, and diagnose says why', async () => {
  await fleet.controlPlane.api.patch(placementPath('default', 'web'), { spec: { manifests: [workload(6)] } });
  const { api } = fleet.hub.relays;
  const { target } = api;
  for (const replica of fleet.hub.replicas) {
    api.target = replica.apiPort;
    api.cut();
    await waitFor(() => fleet.controlPlane.api.get(queryPath));
    const [live, cached, write] = await Promise.all([
      getPods(),
      getPods('--cached'),
      fleet.controlPlane.api.request('POST', `${ownContext}/configmaps`, { metadata: { name: 'new' } }),
    ]);
    const missing = { code: 3, names: [], eu: { state: 'missing', ...cloned } };
    expect([live, cached, write]).toMatchObject([missing, missing, { status: 503, body: cloned }]);
  }
  api.target = target;
  api.cut();
  await waitFor(() => fleet.controlPlane.api.get(queryPath));

  const { code, stdout } = await fleet.fed(['diagnose', 'eu-1']);
  expect([code, stdout]).toEqual([4, expect.stringMatching(/nodes, ClonedCluster\)\n.*\n +next: .*delete/)]);
  expect(await eventsOf('eu-1')).toContain('ClonedCluster');
  await waitFor(async () => (await replicasIn(fleet.member('us-1'))) === 3);
  expect([await replicasIn(original), await replicasIn(copy)]).toEqual([2, 2]);
});

test('the next owner inherits the verdict, and nothing fails over', async () => {
  const [owner, next] = rankReplicas(fleet.hub.replicas, 'eu-1');
  await owner!.stop();
  await waitFor(() => fleet.clusterState('eu-1'), {
    until: (status) => status?.owner === next!.name && status.nodes.length === 2,
  });
  const { status } = await fleet.controlPlane.api.get(`${memberClustersPath}/eu-1`);
  expect(status).toMatchObject({ state: 'Unknown', ...cloned });
  const reasons = status.history.map(({ reason }) => reason);
  expect(reasons.slice(reasons.indexOf('ClonedCluster'))).not.toContain('Ready');
  expect(await replicasIn(fleet.member('us-1'))).toBe(3);
});

test('with the original gone, the copy serves unaided and everything is listed again', async () => {
  await Promise.all([original.agent.stop('SIGKILL'), original.apiServer.stop('SIGKILL')]);
  await fleet.waitForState('eu-1', 'Ready', { timeoutMs: 40_000 });
  expect(await getPods()).toMatchObject({ code: 0, names: ['copy-0'] });
  await watch.until('the new list', () => watch.story('eu-1').includes('DELETED original-0'));
  expect(watch.story('eu-1')).toContain('ADDED copy-0');
  watch.child.kill();
  const remembered = await waitFor(() => getPods('--cached'), { until: ({ code }) => code === 0 });
  expect(remembered.names).toEqual(['copy-0']);
  await waitFor(async () => (await replicasIn(copy)) === 3);
  expect(await replicasIn(fleet.member('us-1'))).toBe(3);
});

test('a copy whose tunnel is blocked is found by its heartbeats, within 30 s at the default interval', async () => {
  const blocked = await startCopy(fleet, 'us-1');
  blocked.relays.tunnel.refuse();
  await blocked.startAgent();
  const { nodes } = await fleet.waitForState('us-1', 'Unknown', { ...cloned, timeoutMs: 30_000 });
  expect(nodes).toEqual(['node-1']);
});
