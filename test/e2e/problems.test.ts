/** `problems` and `find`, on two members with the same bad image. The last tests cut one of them off. */
import { randomBytes } from 'node:crypto';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { defaultRemember } from '../../shared/api/settings.ts';
import type { Member } from '../harness/create-member.ts';
import { outputOf } from '../harness/sandbox.ts';
import { type CommandOptions, type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { writeKubeconfig } from '../harness/write-kubeconfig.ts';
import { objectsAt } from '../unit/support/broken-objects.ts';
import { readTables } from './support/read-tables.ts';

let fleet: Fleet;
const { condition, container, ofDeployment, pod, running, waiting } = objectsAt(Date.now());
const direct = ['--contexts', 'dark,lit'];

async function createPod({ api }: Member, { metadata, spec, status }: ReturnType<typeof pod>) {
  const path = '/api/v1/namespaces/shop/pods';
  await api.post(path, { metadata, spec });
  await api.patch(`${path}/${metadata.name}/status`, { status });
}

async function json(args: string[], options?: CommandOptions) {
  const { code, stdout, stderr } = await fleet.fed([...args, '-o', 'json'], options);
  if (!stdout) throw new Error(stderr);
  return { code, stderr, ...JSON.parse(stdout) };
}

const badImage = {
  reason: 'ImagePullBackOff',
  kind: 'Deployment',
  namespace: 'shop',
  name: 'cart',
  message: 'cannot pull app:1: not found',
  count: 2,
  clusters: ['dark', 'lit'],
};

beforeAll(async () => {
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: ['dark', 'lit'].map((name) => ({ name, controllers: false, joinFlags: ['--interval', '1s'] })),
  });
  for (const member of fleet.members.values()) {
    await member.createPods({ namespace: 'shop', count: 13 });
    await member.createPods({ namespace: 'calm', count: 1, app: 'db' });
    const state = waiting('ErrImagePull', 'failed to pull: not found');
    const metadata = ofDeployment('cart', member.name);
    await createPod(member, pod([container(state)], { name: `cart-${member.name}-x`, metadata }));
  }
  const lit = fleet.member('lit');
  await createPod(lit, pod([container(running(9))], { name: 'young', unreadyFor: 0 }));
  await lit.api.post('/api/v1/nodes', {
    metadata: { name: 'lost' },
    status: { conditions: [condition('Ready', 'Unknown', 900)] },
  });
  await fleet.controlPlane.api.post('/api/v1/namespaces', { metadata: { name: 'shop' } });
  const grant = await fleet.fed(['grant', '--user', 'alice', '-n', 'shop']);
  outputOf(await fleet.kubectl(['create', '-f', '-'], { stdin: outputOf(grant, 'grant') }), 'grant');
});
afterAll(() => fleet?.stop());

/** The fleet is younger than this, and the made-up problems are older. */
const lasting = ['problems', '--older-than', '4m'];

describe.concurrent('with every cluster up', () => {
  test.each([[[]], [direct]])(
    'one bad image in two clusters is one problem, after the node: %j',
    async (route) => {
      const { code, stderr, problems, coverage } = await json([...lasting, ...route]);
      expect(problems).toMatchObject([{ reason: 'NodeNotReady', name: 'lost', clusters: ['lit'] }, badImage]);
      expect([code, coverage.complete]).toEqual([4, true]);
      expect(stderr).toMatch(/left out \d problems? younger than 4m/);
    },
  );

  test.each([-60, 60])("a user's clock that is off by %d minutes changes no age", async (minutes) => {
    const env = {
      NODE_OPTIONS: `--import=${new URL('support/skewed-clock.js', import.meta.url).href}`,
      CLOCK_SKEW_MS: String(minutes * 60_000),
    };
    const { problems } = await json([...lasting, '-n', 'shop', ...direct], { env });
    expect(problems).toMatchObject([badImage]);
  });

  test('a healthy namespace exits 0, and a misspelt one 3', async () => {
    expect(await fleet.fed(['problems', '-n', 'calm'])).toEqual({
      code: 0,
      stdout: '',
      stderr: 'No problems found in namespace "calm" among the 2 objects in 2 clusters.\n',
    });
    for (const command of [['problems'], ['find', 'db']]) {
      const { code, stderr } = await fleet.fed([...command, '-n', 'clam']);
      expect([code, stderr]).toEqual([3, expect.stringContaining('nothing was examined')]);
    }
  });

  test('a user of one namespace gets a whole answer about it', async () => {
    const { code, problems, coverage } = await waitFor(
      () => json([...lasting, '-n', 'shop'], { user: 'alice' }),
      {
        until: (seen) => seen.coverage.complete,
      },
    );
    expect([code, problems, coverage.hidden]).toMatchObject([4, [badImage], 0]);
    const everywhere = await fleet.fed(['problems'], { user: 'alice' });
    expect(everywhere).toMatchObject({ code: 1, stderr: expect.stringContaining('with -n') });
  });

  test.each([[[]], [direct]])('find searches names, labels, images and addresses: %j', async (route) => {
    const find = async (text: string) => {
      const { code, stdout, stderr } = await fleet.fed(['find', text, ...route]);
      expect([code, stderr]).toEqual([
        0,
        expect.stringContaining('searched pods, nodes, namespaces, services'),
      ]);
      return readTables(stdout).map((row) => row.map(([, cell]) => cell).join(' '));
    };
    const inBoth = (...rows: string[]) =>
      ['dark', 'lit'].flatMap((name) => rows.map((row) => `${name} ${row}`));
    expect(await Promise.all(['LOST', 'app=db', 'example/db:1.4', '10.244.0.1', 'absent'].map(find))).toEqual(
      [
        ['lit <none> node/lost name'],
        inBoth('calm pod/db-0 label app=db'),
        inBoth('calm pod/db-0 image registry.example/db:1.4.2'),
        inBoth('shop pod/web-1 ip 10.244.0.1'),
        [],
      ],
    );
  });
});

test('a claim that waits for its first pod is no problem, unlike others of its storage class', async () => {
  const { api } = fleet.member('lit');
  const path = '/api/v1/namespaces/disks';
  await api.post('/api/v1/namespaces', { metadata: { name: 'disks' } });
  const spec = {
    storageClassName: 'late',
    accessModes: ['ReadWriteOnce'],
    resources: { requests: { storage: '1Gi' } },
  };
  const asked = { 'volume.kubernetes.io/storage-provisioner': 'disks.example' };
  for (const [name, annotations] of Object.entries({ waiting: {}, asked, recreated: {} })) {
    const claim = await api.post(`${path}/persistentvolumeclaims`, { metadata: { name, annotations }, spec });
    const uid = name === 'recreated' ? 'earlier' : claim.metadata.uid;
    const involvedObject = { kind: 'PersistentVolumeClaim', namespace: 'disks', name, uid };
    await api.post(`${path}/events`, { metadata: { name }, reason: 'WaitForFirstConsumer', involvedObject });
  }
  const answers = await Promise.all(
    [[], direct].map((route) => json(['problems', '-n', 'disks', '--older-than', '0', ...route])),
  );
  for (const { problems } of answers)
    expect(problems).toMatchObject([{ name: 'asked' }, { name: 'recreated' }]);
});

test.concurrent.each(['web-*', 'web-1@lit'])('finding nothing for %s proves no absence', async (text) => {
  const { code, stderr } = await fleet.fed(['find', text]);
  expect([code, stderr]).toEqual([3, expect.stringContaining('has no special meaning')]);
});

test('the agent sends findings, and not the objects', async () => {
  const { api, relays } = fleet.member('lit');
  const { tunnel } = relays;
  // It does not compress, and so dwarfs whatever else crosses the tunnel meanwhile.
  const annotations = { ballast: randomBytes(150_000).toString('base64') };
  await api.patch('/api/v1/namespaces/shop/pods/cart-lit-x', { metadata: { annotations } });
  async function bytesOf(args: string[]) {
    const before = tunnel.bytes.up;
    expect((await fleet.fed([...args, '-n', 'shop'])).stdout).toContain('cart');
    return tunnel.bytes.up - before;
  }
  // The hub's own watch brings the change once too, and must not be counted.
  await waitFor(
    async () =>
      (await json(['get', 'pod', 'cart-lit-x@lit', '-n', 'shop', '--cached'])).items[0].metadata.annotations
        .ballast,
  );
  expect(await bytesOf(['get', 'pods', '-o', 'json'])).toBeGreaterThan(150_000);
  expect(await bytesOf(['problems'])).toBeLessThan(30_000);
  expect(await bytesOf(['find', 'cart'])).toBeLessThan(30_000);
});

test('a user who may read only pods gets their problems, and is told which kinds were not read', async () => {
  const { api } = fleet.member('lit');
  const rbac = '/apis/rbac.authorization.k8s.io/v1';
  const rules = [
    { apiGroups: [''], resources: ['pods'], verbs: ['list'] },
    // With this the plugin can tell for certain that two contexts reach one cluster.
    { apiGroups: [''], resources: ['namespaces'], verbs: ['get'] },
  ];
  await api.post(`${rbac}/clusterroles`, { metadata: { name: 'pods' }, rules });
  await api.post(`${rbac}/clusterrolebindings`, {
    metadata: { name: 'pods' },
    roleRef: { kind: 'ClusterRole', name: 'pods' },
    subjects: [{ kind: 'User', name: 'bob' }],
  });
  const ask = (...flags: string[]) => json([...lasting, '--contexts', 'lit', ...flags], { user: 'bob' });
  const { problems, coverage, stderr } = await waitFor(ask, { until: ({ code }) => code === 4 });
  expect([problems, coverage.complete]).toMatchObject([[{ name: 'cart' }], false]);
  expect(stderr).toContain('could not read nodes, deployments.apps, statefulsets.apps');
  expect(await ask('-n', 'calm')).toMatchObject({ code: 3, problems: [] });

  const lit = fleet.member('lit');
  const twins = [
    { ...lit.contextOf('bob'), name: 'a-limited' },
    { ...lit.contextOf('admin'), name: 'b-admin' },
  ];
  const env = { KUBECONFIG: writeKubeconfig(fleet.sandbox, 'twins.kubeconfig', twins) };
  const both = await json([...lasting, '--contexts', '*'], { env });
  expect(both.problems).toContainEqual(expect.objectContaining({ name: 'lost', clusters: ['b-admin'] }));
  expect(both.coverage.clusters).toMatchObject([{ name: 'b-admin', aliases: ['a-limited'] }]);
});

test('find searches the kinds that the hub is set to remember', async () => {
  const settings = '/api/v1/namespaces/fed-system/configmaps/fed-hub';
  await fleet.controlPlane.api.patch(settings, { data: { remember: `${defaultRemember},configmaps` } });
  await fleet.member('lit').api.post('/api/v1/namespaces/shop/configmaps', { metadata: { name: 'needle' } });
  await fleet.member('lit').api.post('/api/v1/namespaces/shop/secrets', { metadata: { name: 'needle' } });
  const { objects } = await waitFor(() => json(['find', 'needle']), {
    until: ({ kinds }) => kinds.includes('configmaps'),
  });
  const matches = [{ field: 'name', value: 'needle' }];
  expect(objects).toEqual([
    { cluster: 'lit', kind: 'ConfigMap', namespace: 'shop', name: 'needle', matches, stale: false },
  ]);
});

test('a dark cluster is a problem, and keeps its last-known problems and matches, marked stale', async () => {
  await waitFor(() => fleet.fed(['get', 'pod', 'cart-dark-x', '-n', 'shop', '--cached']), {
    until: ({ code }) => code === 0,
  });
  fleet.member('dark').relays.tunnel.refuse();
  await fleet.waitForState('dark', 'TunnelDown');
  const [all, alone, found] = await Promise.all([
    json(['problems', '-n', 'shop', '--older-than', '0']),
    fleet.fed([...lasting, '-n', 'shop', '--clusters', 'dark']),
    json(['find', 'cart', '-n', 'shop']),
  ]);
  expect([all.code, all.problems]).toMatchObject([
    4,
    [
      { reason: 'TunnelDown', kind: 'Cluster', name: 'dark' },
      { ...badImage, staleClusters: ['dark'] },
      { name: 'young' },
    ],
  ]);
  expect(all.coverage.clusters[0]).toMatchObject({
    state: 'stale',
    unread: [{ resource: 'persistentvolumeclaims' }],
  });
  // What is only last known proves no problem now.
  expect([alone.code, Object.fromEntries(readTables(alone.stdout)[0]!)]).toMatchObject([
    3,
    { NAME: 'deployment/cart', CLUSTERS: 'dark', STALE: expect.stringMatching(/^\d+s$/) },
  ]);
  expect([found.code, found.objects]).toMatchObject([
    3,
    [{ cluster: 'dark', stale: true }, { stale: false }],
  ]);
});
