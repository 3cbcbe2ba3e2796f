import { readFileSync } from 'node:fs';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { pluginPath } from '../../shared/api/endpoints.ts';
import { placementPolicy } from '../../shared/api/placement.ts';
import { appsPath, createPlacement, workload } from '../e2e/support/placements.ts';
import { Daemon } from '../harness/daemon.ts';
import { apiServicePath, definitionsPath, memberClustersPath, placementPath } from '../harness/paths.ts';
import { outputOf } from '../harness/sandbox.ts';
import type { Cluster } from '../harness/start-cluster.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

const section = readFileSync('docs/backup.md', 'utf8');
const [backup, restore] = [...section!.matchAll(/```sh\n(.*?)```/gs)].map(([, script]) => script);

// One story, in order: the fleet moves to a new control plane, and is uninstalled there.
const names = ['eu-1', 'us-1'];
const inHub = '/api/v1/namespaces/fed-system';
const getDefault = ['get', 'namespace', 'default', '--clusters=eu-1', '-o', 'json'];
let fleet: Fleet;
let plane: Cluster;
let restored: Daemon;
/** A moment before the restore, and the labels of a namespace then. */
let past: string;
let pastLabels: object;

beforeAll(async () => {
  const joinFlags = ['--interval=1s', '--edit-namespaces=default'];
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: names.map((name) => ({ name, controllers: false, joinFlags })),
  });
});
afterAll(() => fleet?.stop());

const fed = async (...args: string[]) => outputOf(await plane.kubectl(['fed', ...args]), args.join(' '));
const allReady = () =>
  waitFor(() => plane.api.get(`${pluginPath}/clusters`), {
    until: (list) => list.items.map(({ status }) => status.state).join() === 'Ready,Ready',
  });
const copies = () =>
  Promise.all(
    names.map(async (name) => {
      const { metadata, spec } = await fleet.member(name).api.get(`${appsPath('default')}/web`);
      return { uid: metadata.uid, replicas: spec.replicas };
    }),
  );
/** Changes a label that the hub has seen, so that only its history knows the old value. */
async function makeHistory(): Promise<void> {
  const remembered = () =>
    waitFor(() => fleet.fed([...getDefault, '--cached']), { until: ({ code }) => code === 0 });
  pastLabels = JSON.parse((await remembered()).stdout).items[0].metadata.labels;
  past = new Date().toISOString();
  await fleet
    .member('eu-1')
    .api.patch('/api/v1/namespaces/default', { metadata: { labels: { new: 'yes' } } });
}

test('the documented backup, restored into an empty control plane, reconnects every agent', async () => {
  const { sandbox, hub, controlPlane: lost } = fleet;
  const run = async (script: string, KUBECONFIG: string) =>
    outputOf(await sandbox.run('sh', ['-ec', `cd "$HOME"\n${script}`], { env: { KUBECONFIG } }), script);
  const uidsIn = async ({ api }) =>
    (await api.get(memberClustersPath)).items.map(({ metadata }) => metadata.uid);

  const [newPlane, oldUids] = await Promise.all([
    fleet.startCluster({ name: 'new-plane', aggregation: true, controllers: false }),
    uidsIn(lost),
    run(backup, lost.kubeconfig),
    makeHistory(),
  ]);
  plane = newPlane;
  // A hub that is told to stop saves its history first.
  await hub.stop('SIGTERM');
  await lost.apiServer.stop('SIGKILL');
  await run(restore, plane.kubeconfig);
  const { items } = await plane.api.get(memberClustersPath);
  expect(items.map(({ status }) => status?.state)).toEqual([undefined, undefined]);
  expect((await uidsIn(plane)).filter((uid) => oldUids.includes(uid))).toEqual([]);

  const kubeconfig = await plane.serviceAccountKubeconfig('fed-system', 'fed-hub');
  const args = [
    'hub',
    '--name=restored',
    `--kubeconfig=${kubeconfig.path}`,
    `--api-listen=127.0.0.1:${hub.apiPort}`,
    `--agent-listen=127.0.0.1:${hub.agentPort}`,
    `--data-dir=${hub.dataDir}`,
    // The last test names a bucket, which this hub must not dial.
    '--store=directory',
  ];
  restored = new Daemon(sandbox, { name: 'restored', command: 'fed-agent', args });
  await restored.start();
  await allReady();
  const read = await plane.kubectl(['fed', 'get', 'namespace', 'default', '-o', 'json']);
  expect([read.code, JSON.parse(read.stdout).items.length]).toEqual([0, 2]);
  // Each has only its first join in its log, so it came back with the key that it had.
  for (const name of names)
    expect(
      fleet
        .member(name)
        .agent.logs()
        .match(/joined the fleet/g),
    ).toHaveLength(1);
});

test('the restored key opens the history that the lost hub stored', async () => {
  const { stdout, stderr } = await plane.kubectl(['fed', ...getDefault, `--at=${past}`]);
  const labels = JSON.parse(stdout || '{}').items?.map(({ metadata }) => metadata.labels);
  expect({ labels, stderr }).toEqual({ labels: [pastLabels], stderr: expect.any(String) });
  expect(await fed('hubs')).not.toContain('UnknownKey');
});

test('after an uninstall, a bare init brings back the fleet and its Placements', async () => {
  // One that is older than the policy's enforcement is not acted on.
  const { metadata } = await plane.api.get(
    `/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/${placementPolicy}`,
  );
  await waitFor(() => Date.now() > Date.parse(metadata.creationTimestamp) + 2000);
  await createPlacement(plane.api, 'default', 'web', { manifests: [workload(1)] });
  const before = await waitFor(copies);
  expect(await fed('uninstall', '--yes')).toMatch(/^Members: eu-1, us-1\ndeleted APIService /);
  expect((await plane.api.request('GET', apiServicePath)).status).toBe(404);
  expect(await fed('uninstall', '--yes')).toMatch(/^No hub is installed .*\n.* add --purge/);
  await restored.stop('SIGKILL');
  expect((await plane.api.request('GET', `${inHub}/secrets/fed-hub-store-key`)).status).toBe(200);
  expect(await copies()).toEqual(before);

  await fed('init');
  await restored.start();
  await allReady();
  await plane.api.patch(placementPath('default', 'web'), { spec: { manifests: [workload(2)] } });
  const after = await waitFor(copies, { until: (all) => all.every(({ replicas }) => replicas === 2) });
  expect(after.map(({ uid }) => uid)).toEqual(before.map(({ uid }) => uid));
});

test('a purge leaves workloads running, even under a running hub that has rights of its own', async () => {
  const apiGroup = 'rbac.authorization.k8s.io';
  await plane.api.post(`/apis/${apiGroup}/v1/clusterrolebindings`, {
    metadata: { name: 'own-rights' },
    roleRef: { apiGroup, kind: 'ClusterRole', name: 'cluster-admin' },
    subjects: [{ kind: 'ServiceAccount', name: 'fed-hub', namespace: 'fed-system' }],
  });
  const before = await copies();
  await plane.api.patch(`${inHub}/configmaps/fed-hub`, { data: { store: 's3://logs/fed' } });
  const output = await fed('uninstall', '--purge', '--yes');
  expect(output).toContain('deleted Secret fed-system/fed-hub-store-key\n');
  expect(output).toContain('Remove them from s3://logs/fed/\n');
  expect(output).toContain('deleted Namespace fed-system\n');
  expect((await plane.api.get(definitionsPath)).items).toEqual([]);
  // It has closed the tunnels by then, so nothing can follow.
  await waitFor(() => restored.logs().match(/the cluster has left the fleet/g)?.length === names.length);
  expect(await fed('uninstall', '--purge', '--yes')).toMatch(/^No hub is installed .*\n$/);

  const member = fleet.member('eu-1');
  const commands = [...output.matchAll(/kubectl --context (\w+) (.*)/g)];
  expect(commands).toHaveLength(3);
  await Promise.all(
    commands.map(async ([command, where, args]) => {
      const cluster = where === 'MEMBER' ? member : plane;
      outputOf(await cluster.kubectl([...args!.split(' '), '--wait=false']), command);
    }),
  );
  expect((await member.api.get('/api/v1/namespaces/fed-agent')).status.phase).toBe('Terminating');
  expect((await member.api.get(`/apis/${apiGroup}/v1/namespaces/default/rolebindings`)).items).toEqual([]);
  expect(await copies()).toEqual(before);
});
