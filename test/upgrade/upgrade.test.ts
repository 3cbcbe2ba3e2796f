import { symlinkSync } from 'node:fs';
import { delimiter, dirname } from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { queryPath } from '../../shared/api/endpoints.ts';
import { agent, hub } from '../../shared/api/names.ts';
import { appsPath, job, jobsPath, workload } from '../e2e/support/placements.ts';
import { startWatch, type Watch } from '../e2e/support/start-watch.ts';
import { byImage, type PodDriver } from '../harness/drive-pods.ts';
import { linkProduct } from '../harness/link-product.ts';
import { memberClustersPath, placementPath } from '../harness/paths.ts';
import { outputOf } from '../harness/sandbox.ts';
import { startBalancer } from '../harness/start-balancer.ts';
import { type CommandOptions, type Fleet, startFleet } from '../harness/start-fleet.ts';
import type { Replica } from '../harness/start-hub.ts';
import { waitFor } from '../harness/wait-for.ts';
import { buildRelease } from './build-release.ts';

// The tests follow docs/install.md in order: the plugin, the hub, then each member.
const release = { version: '0.1.0', commit: 'd1e767f935873b8061ef411bd27b0ddd2be0d7ff' };
const live = ['eu-1', 'eu-2'];
/** Its tunnel is down throughout the hub's upgrade, so its rows exist only in the released hub. */
const dark = 'us-1';
const names = [...live, dark];

let fleet: Fleet;
/** Makes kubectl find the released plugin. */
let oldPlugin: CommandOptions;
let oldKubeconfig: string;
let before: Awaited<ReturnType<typeof storedState>>;
let historiesBefore: object[][];
let watch: Watch;
const drivers = new Map<string, PodDriver>();

const fed = (line: string, options?: CommandOptions) => fleet.fed(line.split(' '), options);
const succeed = async (line: string, options?: CommandOptions) => outputOf(await fed(line, options), line);
const inContext = (context: string, line: string, kubeconfig = oldKubeconfig) =>
  fleet.kubectl(['--kubeconfig', kubeconfig, '--context', context, ...line.split(' ')]);
const storedCluster = (name: string) => fleet.controlPlane.api.get(`${memberClustersPath}/${name}`);
const histories = () => Promise.all(names.map(async (name) => (await storedCluster(name)).status.history));

async function getPods(flags: string, options?: CommandOptions) {
  const { code, stdout, stderr } = await fed(`get pods -l app=web -o json ${flags}`.trim(), options);
  if (!stdout) throw new Error(stderr);
  const { items, coverage } = JSON.parse(stdout);
  return {
    code,
    items: items.length,
    clusters: coverage.clusters.map(({ name, state }) => `${name} ${state}`),
  };
}

/** A new owner lists its clusters' rows some time after it has probed them. */
const remembered = (clusters: string[]) =>
  waitFor(() => getPods(`--cached --clusters ${clusters.join()}`, oldPlugin), {
    until: ({ code }) => code === 0,
  });

const app = (replicas: number) =>
  [workload(replicas, { name: 'app' }), { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'app' } }]
    .map((manifest) => JSON.stringify(manifest))
    .join('\n---\n');
const copyIn = (name: string) => fleet.member(name).api.get(`${appsPath('default')}/app`);
const storedPlacement = (name: string) => fleet.controlPlane.api.get(placementPath('default', name));
const placementIsReady = (name = 'app') =>
  waitFor(() => storedPlacement(name), {
    until: ({ metadata, status }) =>
      status.observedGeneration === metadata.generation &&
      status.conditions.every((condition) => condition.status === 'True'),
  });

async function place(replicas: number) {
  await succeed(`apply --clusters ${live.join()} -f -`, { stdin: app(replicas) });
  await placementIsReady();
  for (const name of live) expect((await copyIn(name)).status.availableReplicas).toBe(replicas);
}

const jobIn = (cluster: string, name: string) =>
  fleet.member(cluster).api.request('GET', `${jobsPath('default')}/${name}`);
const runsIn = (clusters: string[], name: string) =>
  clusters.map((cluster) => drivers.get(cluster)!.runsOf(name));

/** Places a Job by itself, under its own name, and waits until it has completed. */
async function runJob(name: string, clusters: string[]) {
  await succeed(`apply --clusters ${clusters.join()} -f -`, { stdin: JSON.stringify(job(name)) });
  await placementIsReady(name);
  for (const cluster of clusters)
    await waitFor(async () => (await jobIn(cluster, name)).body.status.completionTime);
}

async function deleteJob(cluster: string, name: string) {
  await fleet
    .member(cluster)
    .api.delete(`${jobsPath('default')}/${name}`, { propagationPolicy: 'Background' });
}

/** Adds a ConfigMap to a Job's Placement. Once the hub reports on that change, it has also judged the Job again. */
async function changeBeside(name: string) {
  const { spec } = await storedPlacement(name);
  const manifests = [...spec.manifests, { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } }];
  await fleet.controlPlane.api.patch(placementPath('default', name), { spec: { manifests } });
  const { status } = await waitFor(() => storedPlacement(name), {
    until: ({ metadata, status }) =>
      status.observedGeneration === metadata.generation && status.clusters.every(({ applied }) => applied),
  });
  return status.conditions.find(({ type }) => type === 'Ready');
}

/** What an upgrade must leave as it is. The new hub adds annotations of its own to the copies. */
async function storedState() {
  const { api } = fleet.controlPlane;
  const content = ({ metadata: { name, uid, labels }, data, spec }) => ({ name, uid, labels, data, spec });
  const ofHub = async (path: string) => content(await api.get(`/api/v1/namespaces/${hub.namespace}/${path}`));
  const ofMember = async (name: string) => {
    const { get } = fleet.member(name).api;
    return {
      cluster: content(await storedCluster(name)),
      enrolment: await ofHub(`secrets/${hub.enrolment(name)}`),
      key: content(await get(`/api/v1/namespaces/${agent.namespace}/secrets/${agent.keySecret}`)),
      settings: content(await get(`/api/v1/namespaces/${agent.namespace}/configmaps/${agent.settings}`)),
    };
  };
  const copiesIn = async (name: string) => {
    const { get } = fleet.member(name).api;
    const pods = await get('/api/v1/namespaces/default/pods?labelSelector=app=app');
    return {
      deployment: content(await copyIn(name)),
      configMap: content(await get('/api/v1/namespaces/default/configmaps/app')),
      job: content((await jobIn(name, 'kept')).body),
      pods: pods.items.map(({ metadata: { uid, resourceVersion } }) => ({ uid, resourceVersion })),
    };
  };
  const [placement] = await Promise.all([placementIsReady(), placementIsReady('kept')]);
  return {
    ca: [await ofHub(`secrets/${hub.ca}`), await ofHub(`configmaps/${hub.ca}`)],
    settings: await ofHub(`configmaps/${hub.name}`),
    members: await Promise.all(names.map(ofMember)),
    placement: { ...content(placement), revision: placement.status.revision },
    copies: await Promise.all(live.map(copiesIn)),
  };
}

async function expectNothingLost() {
  // A newer version may add fields.
  expect(await storedState()).toMatchObject(before);
  const kept = (await histories()).map((history, index) => history.slice(0, historiesBefore[index]!.length));
  expect(kept).toEqual(historiesBefore);
}

/** The everyday reads, while one cluster is dark. */
async function expectReadsWork(plugin?: CommandOptions) {
  const [all, cached, gate, logs, clusters] = await Promise.all([
    getPods('', plugin),
    getPods(`--cached --clusters ${live.join()}`, plugin),
    fed(`get pods -l app=web --where STATUS=Running --expect none --clusters ${live.join()}`, plugin),
    fed('logs shell --clusters eu-2', plugin),
    fed('clusters', plugin),
  ]);
  expect(all).toEqual({ code: 3, items: 6, clusters: ['eu-1 fresh', 'eu-2 fresh', 'us-1 stale'] });
  expect(cached).toMatchObject({ code: 0, items: 4 });
  expect(gate).toMatchObject({ code: 4 });
  expect(logs).toMatchObject({ code: 0, stdout: '[eu-2/shell/app] started\n' });
  expect(clusters.stdout).toMatch(/^us-1 +TunnelDown .*\neu-1 +Ready .*\neu-2 +Ready /m);
}

async function expectDiagnosesWork(plugin?: CommandOptions) {
  const [healthy, broken] = await Promise.all([
    fed('diagnose eu-1', plugin),
    fed(`diagnose ${dark}`, plugin),
  ]);
  expect(healthy).toMatchObject({ code: 0 });
  expect(broken).toMatchObject({ code: 4, stdout: expect.stringContaining('TunnelDown') });
}

const watched = new Map(live.map((name) => [name, [] as string[]]));

/** The watch that was opened on the released hub shows one more change in each cluster, and each only once. */
async function expectWatchFollows(step: string) {
  for (const [name, expected] of watched) {
    const metadata = { name: step, labels: { step: '' } };
    await fleet.member(name).api.post('/api/v1/namespaces/default/configmaps', { metadata });
    expected.push(`ADDED ${step}`);
    await watch.until(`${step} in ${name}`, () => watch.story(name).includes(`ADDED ${step}`));
    expect(watch.story(name).filter((event) => /^[A-Z]/.test(event))).toEqual(expected);
  }
}

/** Sends the control plane's new requests to one replica. */
async function routeTo({ apiPort }: Replica) {
  fleet.hub.relays.api.target = apiPort;
  fleet.hub.relays.api.cut();
  await waitFor(() => fleet.controlPlane.api.get(queryPath));
}

const ownedBy = (owners: string[]) =>
  waitFor(() => Promise.all(live.map((name) => fleet.clusterState(name))), {
    until: (all) => all.every((one, index) => one?.owner === owners[index] && one?.roundTripMs !== undefined),
  });

beforeAll(async () => {
  const released = await buildRelease(release);
  fleet = await startFleet({
    installed: released,
    controlPlane: { controllers: false },
    hub: { startBalancer, initFlags: ['--remember', 'pods,namespaces', '--cache-size', '64Mi'] },
    members: names.map((name) => ({
      name,
      controllers: 'workloads',
      labels: { region: name.slice(0, 2) },
      joinFlags: ['--edit-namespaces', 'default', '--read-groups', 'example.com', '--interval', '2s'],
    })),
  });
  const link = fleet.sandbox.path('released/kubectl-fed');
  symlinkSync(released['kubectl-fed']!, link);
  oldPlugin = { env: { PATH: [dirname(link), fleet.sandbox.env.PATH].join(delimiter) } };

  await Promise.all(names.map((name) => fleet.member(name).createPods({ count: 2 })));
  (await fleet.member('eu-2').runPod({ name: 'shell', containers: ['app'] })).log().append('started');
  for (const grant of ['--group sre', '--user bob -n default --clusters eu-2 --edit']) {
    const stdin = await succeed(`grant ${grant}`);
    outputOf(await fleet.kubectl(['create', '-f', '-'], { stdin }), 'kubectl create');
  }
  const ofControllers: typeof byImage = (pod) => pod.metadata.ownerReferences && byImage(pod);
  for (const name of names) drivers.set(name, fleet.member(name).drivePods(ofControllers));
  await Promise.all([place(2), runJob('kept', live), runJob('deleted', [dark])]);
  oldKubeconfig = fleet.sandbox.write('alice.yaml', await succeed('kubeconfig', { user: 'alice' }));
  fleet.sandbox.write('bob.yaml', await succeed('kubeconfig', { user: 'bob' }));
  await waitFor(() => getPods('--cached'), { until: ({ code, items }) => code === 0 && items === 6 });
  watch = startWatch(fleet, `watch configmaps -l step -o json --clusters ${live.join()}`, oldPlugin);

  fleet.member(dark).relays.tunnel.refuse();
  await waitFor(async () => (await storedCluster(dark)).status.state === 'TunnelDown');
  // The released hub would make the Job again if it could see the cluster.
  await waitFor(async () => (await storedPlacement('deleted')).status.clusters[0].stale);
  await deleteJob(dark, 'deleted');
  [before, historiesBefore] = await Promise.all([storedState(), histories()]);
});
afterAll(() => fleet?.stop());

test('the new plugin reads through the released hub', async () => {
  linkProduct(fleet.sandbox);
  await expectReadsWork();
  await expectWatchFollows('before');
  const [events, described] = await Promise.all([
    fed('events -A --clusters eu-1'),
    fed('describe pod web-0@eu-1'),
  ]);
  expect(events.code).toBe(0);
  expect(await succeed('find web-0 --clusters eu-1')).toMatch(/^eu-1 .*pod\/web-0 /m);
  expect(described).toMatchObject({ code: 1, stderr: expect.stringContaining('hub is too old') });
  const tooOld = { code: 1, stdout: '', stderr: expect.stringContaining('too old to keep history') };
  expect(await fed('get pods --at 1s')).toMatchObject(tooOld);
});

test('init with no flags keeps the settings, and the released hub serves on', async () => {
  await succeed('init');
  await expectNothingLost();
  expect(await getPods('', oldPlugin)).toMatchObject({ code: 3, items: 6 });
});

describe("during the hub's rolling update", () => {
  let upgraded: Replica;

  test('an old and a new replica each say what their answers lack', async () => {
    // By this name it takes eu-2 alone.
    upgraded = await fleet.hub.addReplica('upgraded');
    await waitFor(async () => (await storedCluster('eu-2')).status.owner === 'upgraded');
    const answers: Awaited<ReturnType<typeof getPods>>[] = [];
    for (const replica of [fleet.hub, upgraded]) {
      await routeTo(replica);
      await waitFor(async () => answers[answers.push(await getPods('', oldPlugin)) - 1]!, {
        until: ({ items }) => items > 0,
      });
    }
    for (const { code, items, clusters } of answers) {
      const listed = clusters.filter((line) => !line.endsWith(' missing'));
      expect([code, items, clusters.length]).toEqual([items > 0 ? 3 : 1, 2 * listed.length, names.length]);
      expect(clusters).not.toContain(`${dark} fresh`);
    }
  });

  test('the old replica stops, and no cluster that is up was ever called down', async () => {
    expect(await fleet.hub.stop()).toBe(0);
    await ownedBy(['upgraded', 'upgraded']);
    await remembered(live);
    await expectWatchFollows('handed-over');
    await expectNothingLost();
    const added = (await histories()).map((history, index) =>
      history.slice(historiesBefore[index]!.length).filter(({ state }) => state !== 'Unknown'),
    );
    expect(
      added
        .slice(0, live.length)
        .flat()
        .filter(({ state }) => state !== 'Ready'),
    ).toEqual([]);
    expect(added.at(-1)!.filter(({ state }) => state !== 'TunnelDown')).toEqual([]);
  });

  test('the dark cluster is missing until the new hub has read it', async () => {
    expect(await getPods('', oldPlugin)).toEqual({
      code: 3,
      items: 4,
      clusters: ['eu-1 fresh', 'eu-2 fresh', 'us-1 missing'],
    });
    await fleet.heal();
    await remembered(names);
    fleet.member(dark).relays.tunnel.refuse();
    await fleet.waitForState(dark, 'TunnelDown');
  });
});

describe('with the new hub and the released agents', () => {
  test.each(['released', 'new'])('the %s plugin reads and diagnoses', async (which) => {
    const plugin = which === 'released' ? oldPlugin : undefined;
    await expectReadsWork(plugin);
    await expectDiagnosesWork(plugin);
  });

  test('the new plugin watches', async () => {
    using fresh = startWatch(fleet, 'watch pods -l app=web -o json --clusters eu-1');
    await fresh.reaches('eu-1', 'fresh');
    await fleet.member('eu-1').api.patch('/api/v1/namespaces/default/pods/web-0', {
      metadata: { labels: { seen: 'yes' } },
    });
    await fresh.reaches('eu-1', 'MODIFIED web-0');
    expect(fresh.story('eu-1')).toEqual(['ADDED web-0', 'ADDED web-1', 'fresh', 'MODIFIED web-0']);
  });

  test("the released kubeconfig's contexts work", async () => {
    const list = 'get pods -l app=web -o name';
    const merged = names.flatMap((name) => [`pod/web-0@${name}`, `pod/web-1@${name}`]).sort();
    for (const context of ['fleet', 'fleet-strict']) {
      const listed = outputOf(await inContext(context, list), context);
      expect(listed.trim().split('\n').sort()).toEqual(merged);
    }
    expect(await inContext('eu-1', list)).toMatchObject({ code: 0, stdout: 'pod/web-0\npod/web-1\n' });
    expect(await inContext('eu-2', 'logs shell')).toMatchObject({ code: 0, stdout: 'started\n' });
  });

  test('the released grants reach as far as they did, and no further', async () => {
    const [alice, bob, elsewhere, carol, exec, readersExec] = await Promise.all([
      getPods('-A', { user: 'alice' }),
      getPods('', { ...oldPlugin, user: 'bob' }),
      fed('get pods -n kube-system', { user: 'bob' }),
      fed('get pods', { user: 'carol' }),
      inContext('eu-2', 'exec shell -- echo hi', fleet.sandbox.path('bob.yaml')),
      inContext('eu-2', 'exec shell -- echo hi'),
    ]);
    expect(alice).toMatchObject({ code: 3, items: 6 });
    expect(bob).toEqual({ code: 0, items: 2, clusters: ['eu-2 fresh'] });
    expect(exec).toMatchObject({ code: 0, stdout: 'hi\n' });
    expect(await succeed('describe pod web-0', { user: 'bob' })).toMatch(/^=== eu-2 ===\nName: +web-0\n/);
    // Namespaces are not the first kind, and these agents read only the first of several.
    expect(await succeed('find kube-public --clusters eu-2')).toMatch(/^eu-2 .*namespace\/kube-public /m);
    for (const refused of [elsewhere, carol, readersExec])
      expect(refused).toMatchObject({ code: 1, stdout: '' });
  });

  test('the dark cluster comes back', async () => {
    await fleet.heal();
    await fleet.waitForState(dark, 'Ready');
    expect(await getPods('', oldPlugin)).toMatchObject({ code: 0, items: 6 });
  });

  test('a Job that finished and was deleted before the upgrade does not run again', async () => {
    // The released hub recorded no outcomes.
    expect(await changeBeside('deleted')).toMatchObject({ status: 'Unknown', reason: 'ReadinessUnknown' });
    expect(await jobIn(dark, 'deleted')).toMatchObject({ status: 404 });
    expect(runsIn([dark], 'deleted')).toEqual([1]);
  });
});

describe('after the members are upgraded', () => {
  test('join with no settings and a new agent keep every key, and no pod was replaced', async () => {
    await Promise.all(
      names.map(async (name) => {
        const member = fleet.member(name);
        await succeed(`join ${name} --member-context ${name}`);
        // As the DaemonSet does it, the new pod starts first.
        const [old, next] = [member.agent, await member.startAgent({ node: 'upgraded' })];
        await waitFor(async () => (await fleet.clusterState(name))?.nodes.includes(next.nodeName));
        expect(await old.stop()).toBe(0);
      }),
    );
    for (const plugin of [oldPlugin, undefined])
      expect(await getPods('', plugin)).toMatchObject({ code: 0, items: 6 });
    await expectWatchFollows('new-agents');
    await expectNothingLost();
  });

  test('the Placement still manages the same copies', async () => {
    const uids = () => Promise.all(live.map(async (name) => (await copyIn(name)).metadata.uid));
    const placed = await uids();
    await place(3);
    expect(await uids()).toEqual(placed);
  });

  test('a Job that finished before the upgrade has succeeded, and runs again only when it changes', async () => {
    const outcomes = Object.fromEntries(live.map((name) => [name, 'Succeeded']));
    expect((await placementIsReady('kept')).status.runs).toMatchObject([
      { object: 'Job/kept', clusters: outcomes },
    ]);
    for (const name of live) await deleteJob(name, 'kept');
    expect(await changeBeside('kept')).toMatchObject({ status: 'True' });
    for (const name of live) expect(await jobIn(name, 'kept')).toMatchObject({ status: 404 });
    expect(runsIn(live, 'kept')).toEqual([1, 1]);

    const manifests = [job('kept', { image: 'job:2' })];
    await fleet.controlPlane.api.patch(placementPath('default', 'kept'), { spec: { manifests } });
    await placementIsReady('kept');
    expect(runsIn(live, 'kept')).toEqual([2, 2]);
  });
});
