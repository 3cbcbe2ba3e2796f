import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { afterAll, afterEach, beforeAll, describe, expect, inject, test } from 'vitest';
import { rankReplicas } from '../../agent/hub/peers/membership.ts';
import { clusterIdOf } from '../../shared/api/cluster-id.ts';
import { pluginPath, queryPath } from '../../shared/api/endpoints.ts';
import { firstUidAnnotation } from '../../shared/api/names.ts';
import { memberClustersPath } from '../harness/paths.ts';
import { outputOf } from '../harness/sandbox.ts';
import { startBalancer } from '../harness/start-balancer.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import type { Replica } from '../harness/start-hub.ts';
import { waitFor } from '../harness/wait-for.ts';
import { startHaproxy } from '../interop/support/start-haproxy.ts';

const leasesPath = '/apis/coordination.k8s.io/v1/namespaces/fed-system/leases';
const names = ['eu-1', 'eu-2', 'us-1'];
let fleet: Fleet;

beforeAll(async () => {
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: names.map((name) => ({ name, controllers: false, joinFlags: ['--edit-namespaces', 'default'] })),
    hub: { startBalancer: inject('balancer') === 'haproxy' ? startHaproxy : startBalancer },
  });
  await Promise.all(names.map((name) => fleet.member(name).createPods({ count: 2, status: 'Pending' })));
});
afterEach(() => fleet.heal());
afterAll(() => fleet?.stop());

const running = () => fleet.hub.replicas.filter(({ pid }) => pid !== undefined);
const ownerOf = (cluster: string) => rankReplicas(running(), cluster)[0]!;
const statuses = async () =>
  (await fleet.controlPlane.api.get(`${pluginPath}/clusters`)).items.map(({ status }) => status);
const stored = (name: string) => fleet.controlPlane.api.get(`${memberClustersPath}/${name}`);

/** Every cluster is with the replica that should have it, through a tunnel that has been probed. */
function settled(timeoutMs?: number) {
  const isSettled = (status, index: number) =>
    status.owner === ownerOf(names[index]!).name &&
    status.state === 'Ready' &&
    status.roundTripMs !== undefined;
  return waitFor(statuses, { until: (all) => all.every(isSettled), timeoutMs });
}

async function getPods(...flags: string[]) {
  const { code, stdout, stderr } = await fleet.fed(['get', 'pods', '-l', 'app=web', '-o', 'json', ...flags]);
  const { items = [], coverage } = JSON.parse(stdout || '{}');
  return { code, stderr, items: items.length, clusters: coverage?.clusters };
}

/** A new owner lists its clusters' rows some time after it has probed them. */
const remembered = () => waitFor(() => getPods('--cached'), { until: ({ code }) => code === 0 });

const filesOf = (id: string, { dataDir }: Replica) =>
  existsSync(join(dataDir, id)) ? readdirSync(join(dataDir, id)) : [];

/** The second replica has each of a cluster's files that the first has. */
const mirrored = (id: string, from: Replica, to: Replica) =>
  waitFor(() => {
    const [files, copies] = [filesOf(id, from), filesOf(id, to)];
    return files.length > 0 && files.every((name) => copies.includes(name));
  });

/** Sends the control plane's requests to one replica alone. */
async function through<T>(replica: Replica, work: () => Promise<T>): Promise<T> {
  const { api } = fleet.hub.relays;
  const { target } = api;
  api.target = replica.apiPort;
  api.cut();
  try {
    await waitFor(() => fleet.controlPlane.api.get(queryPath));
    return await work();
  } finally {
    api.target = target;
  }
}

/** The changes of state that any replica announces while `work` runs. */
async function statesDuring(work: () => Promise<unknown>) {
  // By time, as a line may reach the log a moment after its state has shown.
  const since = new Date().toISOString();
  await work();
  const lines = fleet.hub.replicas.flatMap((replica) => replica.logs().split('\n'));
  return lines.filter((line) => line.includes('"state":') && JSON.parse(line).time > since);
}

test('scaling from one to three and a rolling restart lose no query, event or state', async () => {
  const watch = fleet.spawnFed(['watch', 'configmaps', '-l', 'step', '-o', 'json']);
  const events: string[] = [];
  createInterface(watch.stdout!).on('line', (line) => {
    const { type, cluster, state, message, object } = JSON.parse(line);
    events.push(`${cluster} ${type} ${message ?? state ?? object.metadata.name}`);
  });
  await waitFor(() => events.length === names.length);
  const expected = [...events];

  let isDone = false;
  const answers: unknown[] = [];
  const steady = async () => {
    for (let step = 0; !isDone; step++) {
      for (const name of names) {
        const metadata = { name: `step-${step}`, labels: { step: '' } };
        await fleet.member(name).api.post('/api/v1/namespaces/default/configmaps', { metadata });
        expected.push(`${name} ADDED ${metadata.name}`);
      }
      const { code, stderr, items } = await getPods();
      answers.push({ code, stderr, items, states: (await statuses()).map(({ state }) => state) });
    }
  };
  const roll = async () => {
    await Promise.all(['b', 'c'].map((name) => fleet.hub.addReplica(name)));
    await settled();
    expect((await hubs()).items.map(({ tunnels }) => tunnels)).toEqual([0, 0, 3]);
    // As a Deployment does it: the next pod starts while the last one is still stopping.
    const stops = [];
    for (const old of running()) {
      await fleet.hub.addReplica(`new-${old.name}`);
      stops.push(old.stop());
    }
    expect(await Promise.all(stops)).toEqual([0, 0, 0]);
    await settled();
  };
  const histories = () => Promise.all(names.map(async (name) => (await stored(name)).status.history));
  const before = await waitFor(histories, {
    until: (all) => all.every((one) => one?.at(-1).state === 'Ready'),
  });
  const states = await statesDuring(() => Promise.all([steady(), roll().finally(() => (isDone = true))]));

  expect([states, await histories()]).toEqual([[], before]);
  expect(answers).toEqual(
    answers.map(() => ({ code: 0, stderr: '', items: 6, states: ['Ready', 'Ready', 'Ready'] })),
  );
  await waitFor(() => events.length >= expected.length);
  watch.kill();
  expect(events.sort()).toEqual(expected.sort());
});

test('every replica gives the same answers', async () => {
  const configMaps = `${queryPath}/fleets/strict/proxy/api/v1/namespaces/default/configmaps`;
  const { metadata } = await fleet.controlPlane.api.get(configMaps);
  const { api } = fleet.controlPlane;
  await remembered();
  for (const replica of running()) {
    await through(replica, async () => {
      const [live, cached, raw, diagnosis, resumed] = await Promise.all([
        getPods(),
        getPods('--cached'),
        api.get(`${queryPath}/clusters/eu-1/proxy/api/v1/pods`),
        fleet.fed(['diagnose', 'eu-1']),
        fleet.kubectl([
          'get',
          '--raw',
          `${configMaps}?watch=1&timeoutSeconds=1&resourceVersion=${metadata.resourceVersion}`,
        ]),
      ]);
      expect([live, cached]).toMatchObject([0, 0].map((code) => ({ code, items: 6 })));
      expect(diagnosis).toMatchObject({ code: 0 });
      expect([raw.items.length, resumed.code]).toEqual([2, 0]);
      expect(resumed.stdout).not.toContain('ERROR');
    });
  }
});

async function hubs(user?: 'alice') {
  const { code, stdout, stderr } = await fleet.fed(['hubs', '-o', 'json'], { user });
  const { items, unowned } = JSON.parse(stdout);
  const total = (field: string) => items.reduce((sum, item) => sum + item[field], 0);
  return { code, stderr, items, unowned, clusters: total('clusters'), tunnels: total('tunnels') };
}

/** Has every agent dial this replica once. */
async function moveTunnelsTo({ name, agentPort }: Replica) {
  const relays = names.map((member) => fleet.member(member).relays.tunnel);
  const { target } = relays[0]!;
  for (const relay of relays) Object.assign(relay, { target: agentPort }).cut();
  await waitFor(hubs, {
    until: ({ items }) => items.find((one) => one.name === name).tunnels === names.length,
  });
  for (const relay of relays) relay.target = target;
  await settled();
}

describe('with a replica that neither owns the cluster nor holds its tunnel', () => {
  const other = () => running().find((replica) => replica !== ownerOf('eu-1'))!;
  beforeAll(async () => {
    if (running().length === 1) await fleet.hub.addReplica('second');
    await moveTunnelsTo(ownerOf('eu-1'));
  });

  test('exec works through it, by websocket and by SPDY', async () => {
    await fleet.member('eu-1').runPod({ name: 'shell' });
    const printed = outputOf(await fleet.fed(['kubeconfig', 'eu-1']), 'kubeconfig');
    const KUBECONFIG = fleet.sandbox.write('eu-1.yaml', printed);
    await through(other(), async () => {
      for (const websockets of ['true', 'false']) {
        const env = { KUBECONFIG, KUBECTL_REMOTE_COMMAND_WEBSOCKETS: websockets };
        const result = await fleet.kubectl(['exec', '-i', 'shell', '--', 'sh'], {
          env,
          stdin: 'echo hi; exit 7',
        });
        expect(result).toMatchObject({ code: 7, stdout: 'hi\n' });
      }
    });
    await fleet.member('eu-1').api.delete('/api/v1/namespaces/default/pods/shell?gracePeriodSeconds=0');
  });

  test('hubs counts what the user may see, and clusters names the owner', async () => {
    const stdin = outputOf(await fleet.fed(['grant', '--user', 'alice', '--clusters', 'eu-1']), 'grant');
    outputOf(await fleet.kubectl(['create', '-f', '-'], { stdin }), 'create');
    const [admin, alice, table, wide] = await Promise.all([
      hubs(),
      hubs('alice'),
      fleet.fed(['hubs']),
      fleet.fed(['clusters', '-o', 'wide', '--clusters', 'eu-1']),
    ]);
    expect(admin).toMatchObject({ code: 0, stderr: '', unowned: 0, clusters: 3, tunnels: 3 });
    expect(alice).toMatchObject({ code: 0, stderr: '', unowned: 0, clusters: 1, tunnels: 1 });
    expect(table.stdout.match(/^\S+ +Ready +\S+ +\d +\d +\d+Mi +\d+Mi\/1024Mi +Healthy$/gm)).toHaveLength(
      running().length,
    );
    expect(wide.stdout).toMatch(new RegExp(` ${ownerOf('eu-1').name} +reads through`));
  });

  test('hubs and a write both say that the owner does not answer', async () => {
    const paused = ownerOf('eu-1');
    const create = [
      'create',
      '--raw',
      `${queryPath}/clusters/eu-1/proxy/api/v1/namespaces/default/configmaps`,
      '-f',
      '-',
    ];
    const stdin = JSON.stringify({ metadata: { name: 'in-doubt' } });
    const [{ code, stderr, items, unowned }, write] = await through(other(), () => {
      paused.signal('SIGSTOP');
      return Promise.all([hubs(), fleet.kubectl(create, { stdin })]).finally(() => paused.signal('SIGCONT'));
    });
    expect(items.find(({ name }) => name === paused.name)).toMatchObject({
      state: 'NoAnswer',
      clusters: unowned,
    });
    expect([code, stderr]).toEqual([3, expect.stringContaining('no working owner for')]);
    expect(write).toMatchObject({ code: 1, stderr: expect.stringContaining('may have taken effect') });
    await settled();
  });

  test('a paused owner costs no answer while the tunnels are elsewhere', async () => {
    const paused = ownerOf('eu-1');
    await moveTunnelsTo(other());
    const answer = await through(other(), () => {
      paused.signal('SIGSTOP');
      return getPods().finally(() => paused.signal('SIGCONT'));
    });
    expect(answer).toMatchObject({ code: 0, stderr: '', items: 6 });
    await settled();
  });

  test('an agent that is too new is shown as such', async () => {
    const { agent } = fleet.member('eu-1');
    const NODE_OPTIONS = `--import=${new URL('newer-protocol.js', import.meta.url).href}`;
    await agent.restart('SIGTERM', { env: { NODE_OPTIONS } });
    await fleet.waitForState('eu-1', 'Offline', { reason: 'VersionMismatch' });
    const diagnosis = await through(other(), () => fleet.fed(['diagnose', 'eu-1']));
    expect(diagnosis).toMatchObject({
      code: 4,
      stdout: expect.stringMatching(/VersionMismatch.*upgrade the hub/s),
    });
    await agent.restart();
    await settled();
  });
});

test('the owner of a cluster that is down is killed, and replaced under a new name', async () => {
  const dark = fleet.member('eu-2');
  const [owner, standby] = rankReplicas(running(), 'eu-2');
  await remembered();
  await dark.agent.stop('SIGKILL');
  await fleet.waitForState('eu-2', 'Offline');
  const id = clusterIdOf(await stored('eu-2'));
  await mirrored(id, owner!, standby!);
  await owner!.stop('SIGKILL');
  const replacement = fleet.hub.addReplica('replacement');

  expect((await waitFor(() => fleet.clusterState('eu-2')))!.state).toBe('Offline');
  const between = [];
  await waitFor(async () => between[between.push(await getPods()) - 1], {
    until: ({ items, clusters }) => items === 6 && clusters[1].reason === 'Offline',
  });
  for (const { code, items, clusters } of between) {
    const listed = clusters.filter(({ state }) => state !== 'missing');
    expect([code, items, clusters[1].state]).toEqual([3, 2 * listed.length, 'stale']);
  }
  await replacement;
  await dark.agent.start();
  await settled();
});

test("a replica that was paused does not undo the new owner's verdict", async () => {
  const paused = ownerOf('eu-1');
  const other = running().find((replica) => replica !== paused)!;
  const { agents } = fleet.hub.balancers!;
  await moveTunnelsTo(paused);
  await through(other, async () => {
    // As a readiness probe would.
    await agents.setTarget(paused.agentPort, false);
    paused.signal('SIGSTOP');
    fleet.member('eu-1').relays.api.refuse();
    await fleet.waitForState('eu-1', 'Unknown');
    await fleet.waitForState('eu-1', 'APIServerDown');
    const { status } = await waitFor(() => stored('eu-1'), {
      until: (seen) => seen.status.state === 'APIServerDown',
    });
    paused.signal('SIGCONT');
    await agents.setTarget(paused.agentPort, true);
    const after = await waitFor(() => stored('eu-1'), { until: (seen) => seen.status.owner === paused.name });
    expect(after.status).toMatchObject({ state: 'APIServerDown', since: status.since });
    expect(after.status.history.slice(status.history.length)).toEqual([]);
  });
  await fleet.heal();
  await settled();
});

test('the control plane is away for longer than a Lease lasts', async () => {
  const leases = async () =>
    (await fleet.controlPlane.api.get(leasesPath)).items.map(({ metadata }) => metadata.uid);
  const before = await leases();
  const { controlPlane } = fleet.hub.relays;
  const storedOwners = () => Promise.all(names.map(async (name) => (await stored(name)).status.owner));
  const [owners, tunnel] = [await storedOwners(), fleet.member('us-1').agent.logs().length];
  const states = await statesDuring(async () => {
    controlPlane.refuse();
    await waitFor(async () => {
      const { items } = await fleet.controlPlane.api.get(leasesPath);
      return items.every(
        ({ spec }) => !spec.leaseDurationSeconds || Date.now() - Date.parse(spec.renewTime) > 11_000,
      );
    });
    await controlPlane.heal();
    await settled();
  });
  expect([states, await leases(), await storedOwners()]).toEqual([[], before, owners]);
  expect(fleet.member('us-1').agent.logs().slice(tunnel)).not.toContain('the tunnel fails');
  expect(await getPods()).toMatchObject({ code: 0, items: 6 });
});

test("a dark cluster's data outlasts scaling back to one, a rolling update and a lost directory, but not unjoin", async () => {
  await remembered();
  const { metadata } = await stored('us-1');
  expect(metadata.annotations[firstUidAnnotation]).toBe(metadata.uid);
  const id = clusterIdOf({ metadata });
  const countUs = async (...flags: string[]) => (await getPods('--clusters', 'us-1', ...flags)).items;
  const beforeThirdPod = new Date().toISOString();
  const labels = { app: 'web' };
  const pod = { metadata: { name: 'third', labels }, spec: { containers: [{ name: 'web', image: 'web' }] } };
  await fleet.member('us-1').api.post('/api/v1/namespaces/default/pods', pod);
  await waitFor(async () => (await countUs('--cached')) === 3);
  fleet.member('us-1').relays.tunnel.refuse();
  await fleet.waitForState('us-1', 'TunnelDown');
  const counts = () => Promise.all([countUs(), countUs('--at', beforeThirdPod)]);

  const leaving = rankReplicas(running(), 'us-1').slice(0, 2);
  expect(await Promise.all(leaving.map((replica) => replica.stop()))).toEqual([0, 0]);
  const { code, items, clusters } = await getPods();
  expect([code, items, clusters.map(({ state }) => state)]).toEqual([3, 7, ['fresh', 'fresh', 'stale']]);

  await fleet.hub.addReplica('pair');
  for (const old of running()) {
    await fleet.hub.addReplica(`after-${old.name}`);
    expect(await old.stop()).toBe(0);
    expect(old.logs()).not.toContain('on no other replica');
  }
  await waitFor(counts, { until: ([last, past]) => last === 3 && past === 2 });

  const [owner, standby] = rankReplicas(running(), 'us-1');
  await owner!.restartEmpty('SIGKILL');
  await waitFor(counts, { until: ([last, past]) => last === 3 && past === 2 });
  await mirrored(id, standby!, owner!);

  await standby!.stop('SIGKILL');
  outputOf(await fleet.fed(['unjoin', 'us-1', '--yes', '--force']), 'unjoin');
  await waitFor(() => filesOf(id, owner!).length === 0);
  expect(filesOf(id, standby!)).not.toEqual([]);
  await standby!.start();
  await waitFor(() => filesOf(id, standby!).length === 0);
  expect(filesOf(clusterIdOf(await stored('eu-1')), standby!)).not.toEqual([]);
});
