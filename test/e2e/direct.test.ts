import { readFileSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { ContextMember, coreCatalogue } from '../../plugin/client/direct/member.ts';
import { Scope, systemClock } from '../../shared/base/runtime.ts';
import { resolveContext } from '../../shared/kube/kubeconfig/context.ts';
import { loadKubeconfig } from '../../shared/kube/kubeconfig/load.ts';
import { unpackPage } from '../../shared/member/page.ts';
import { linkProduct } from '../harness/link-product.ts';
import { type Cluster, startCluster } from '../harness/start-cluster.ts';
import { startLab } from '../harness/start-lab.ts';
import { waitFor } from '../harness/wait-for.ts';

const lab = await startLab();
afterAll(() => lab.stop());
const { sandbox } = lab;
linkProduct(sandbox);
const [eu, us] = await Promise.all([
  lab.startCluster({ name: 'eu', controllers: false }),
  lab.startCluster({ name: 'us', controllers: false }),
]);
await eu.createPods({ count: 2, namespace: 'shop' });
await us.createPods({ count: 1, namespace: 'shop' });
const relay = () => lab.startRelay(eu.port);
const [refusing, silent, balancer] = await Promise.all([relay(), relay(), relay()]);
refusing.refuse();
silent.blackHole();

const arn = 'arn:aws:eks:us-east-1:123456789012:cluster/prod-us';
const apiVersion = 'client.authentication.k8s.io/v1';
const exec = (script: string) => ({
  exec: { apiVersion, command: 'sh', args: ['-c', script], interactiveMode: 'Never' },
});
const runs = sandbox.path('runs');
const credential = JSON.stringify({ apiVersion, status: { token: eu.tokens.admin } });
const slowLogin = exec(`echo run >> '${runs}'; sleep 3.5; echo '${credential}'`);
const admin = { token: eu.tokens.admin };

function save(file: string, contexts: Record<string, [Cluster, user: object, cluster?: object]>) {
  const entries = Object.entries(contexts);
  const config = {
    'current-context': entries[0]![0],
    clusters: entries.map(([name, [{ url, authority }, , cluster]]) => ({
      name,
      cluster: { server: url, 'certificate-authority': authority.certFile, ...cluster },
    })),
    users: entries.map(([name, [, user]]) => ({ name, user })),
    contexts: entries.map(([name]) => ({ name, context: { cluster: name, user: name, namespace: 'shop' } })),
  };
  return sandbox.write(file, stringify(config));
}
const KUBECONFIG = [
  save('first', { 'prod-eu': [eu, admin], 'slow-1': [eu, slowLogin], 'slow-2': [eu, slowLogin] }),
  save('second', {
    [arn]: [us, { token: us.tokens.admin }],
    'bad-anonymous': [eu, {}],
    'bad-entry': [eu, admin, { server: '' }],
    'bad-login': [eu, exec('exit 7')],
    'bad-refused': [eu, admin, { server: refusing.url }],
    'bad-rights': [eu, { token: eu.tokens.alice }],
    'bad-silent': [eu, admin, { server: silent.url }],
    'bad-token': [eu, { token: 'revoked' }],
    'bad-trust': [eu, admin, { 'certificate-authority': us.authority.certFile }],
  }),
].join(':');

const fed = (line: string) => sandbox.run('kubectl', ['fed', ...line.split(' ')], { env: { KUBECONFIG } });
const cells = (stdout: string, ...indexes: number[]) =>
  stdout
    .trimEnd()
    .split('\n')
    .map((line) => indexes.map((index) => line.split(/ +/)[index]).join(' '));
const reasons = (stdout: string) =>
  JSON.parse(stdout).coverage.clusters.map((each: Record<string, string>) =>
    [each.name, each.state, each.reason].join(' ').trim(),
  );

test("contexts of two files are one fleet, read in the current context's namespace", async () => {
  const { code, stdout, stderr } = await fed('get pods --contexts *prod-*');
  expect([code, stderr]).toEqual([0, '']);
  expect(cells(stdout, 0, 1)).toEqual(['CLUSTER NAME', 'prod-us web-0', 'prod-eu web-0', 'prod-eu web-1']);
});

test.concurrent('each broken context is one missing cluster, and JSON has the full names', async () => {
  const { code, stdout } = await fed('get pods --contexts *prod-*,bad-*,gone --timeout 3s -o json');
  expect(reasons(stdout)).toEqual([
    `${arn} fresh`,
    'bad-anonymous missing Forbidden',
    'bad-entry missing BadConfig',
    'bad-login missing LoginFailed',
    'bad-refused missing Unreachable',
    'bad-rights missing Forbidden',
    'bad-silent missing Timeout',
    'bad-token missing LoginFailed',
    'bad-trust missing Unreachable',
    'gone missing UnknownCluster',
    'prod-eu fresh',
  ]);
  expect([code, JSON.parse(stdout).items.length]).toEqual([3, 3]);
});

test.concurrent('a login that two contexts share runs once, and may outlast --timeout', async () => {
  const { code, stdout } = await fed('get deploy,pods --contexts slow-* --timeout 3s -o json');
  expect([code, reasons(stdout)]).toEqual([0, ['slow-1 fresh']]);
  expect(JSON.parse(stdout).coverage.clusters[0].aliases).toEqual(['slow-2']);
  expect(readFileSync(runs, 'utf8')).toBe('run\n');
});

test.concurrent('--as applies in every context', async () => {
  const { code, stdout } = await fed('get pods --contexts *prod-* --as bob -o json');
  expect([code, reasons(stdout)]).toEqual([1, [`${arn} missing Forbidden`, 'prod-eu missing Forbidden']]);
});

test.concurrent('clusters reads each context', async () => {
  const { code, stdout } = await fed('clusters --contexts *prod-*,bad-* --request-timeout 3s');
  expect(cells(stdout, 0, 1, 4)).toEqual([
    'CLUSTER STATE REASON',
    'bad-refused Offline Unreachable',
    'bad-silent Offline Timeout',
    'bad-trust Offline Unreachable',
    'bad-anonymous Unknown Forbidden',
    'bad-entry Unknown BadConfig',
    'bad-login Unknown LoginFailed',
    'bad-token Unknown LoginFailed',
    'prod-us Ready <none>',
    'bad-rights Ready StorageNotChecked',
    'prod-eu Ready <none>',
  ]);
  expect(stdout).toMatch(/^prod-eu +Ready +\d+ms +v1\.\d+/m);
  expect(code).toBe(0);
});

describe('contexts that reach one cluster', () => {
  const bob = { token: eu.tokens.bob };
  const twins = save('twins', {
    'admin-1': [eu, admin],
    'admin-2': [eu, admin, { server: balancer.url }],
    'bob-1': [eu, bob],
    'bob-2': [eu, bob, { server: balancer.url }],
    us: [us, { token: us.tokens.admin }],
  });
  const run = (line: string, files = twins) =>
    sandbox.run('kubectl', ['fed', ...line.split(' ')], { env: { KUBECONFIG: files } });

  beforeAll(async () => {
    await eu.api.post('/apis/rbac.authorization.k8s.io/v1/namespaces/shop/rolebindings', {
      metadata: { name: 'bob' },
      roleRef: { kind: 'ClusterRole', name: 'view' },
      subjects: [{ kind: 'User', name: 'bob' }],
    });
    await waitFor(async () => (await run('get pods --contexts bob-1')).code === 0);
  });

  test.for(['admin-1,admin-2', 'admin-1,bob-1', 'bob-1,bob-2'])('%s count once', async (pair) => {
    const [kept, alias] = pair.split(',');
    const { code, stdout, stderr } = await run(`get pods --contexts ${pair},us --min-clusters 3 -o name`);
    expect(stdout).toBe(`${kept}\tpod/web-0\n${kept}\tpod/web-1\nus\tpod/web-0\n`);
    expect(stderr).toMatch(new RegExp(`^warning: ${alias} .* counts once, as ${kept}$`, 'm'));
    expect(code).toBe(4);
  });

  test('clusters lists it once', async () => {
    const { stdout, stderr } = await run('clusters --contexts admin-*,us');
    expect(cells(stdout, 0)).toEqual(['CLUSTER', 'admin-1', 'us']);
    expect(stderr).toContain('admin-2 reaches the same cluster as admin-1');
  });

  test('a watch prints its rows once', async () => {
    const child = sandbox.spawn('kubectl', 'fed watch pods --contexts admin-* -o json'.split(' '), {
      env: { KUBECONFIG: twins },
    });
    onTestFinished(() => void child.kill());
    const events: string[] = [];
    createInterface(child.stdout!).on('line', (line) => {
      const { state, object } = JSON.parse(line);
      events.push(state ?? object.metadata.name);
    });
    await waitFor(() => events.filter((event) => ['fresh', 'removed'].includes(event)).length === 2);
    expect(events.sort()).toEqual(['fresh', 'removed', 'web-0', 'web-1']);
  });

  test('a restored copy is another cluster, though it has the same UIDs', async () => {
    const etcd = await lab.etcd.snapshot()();
    const copy = await startCluster(sandbox, lab.binaries, etcd, {
      name: 'copy',
      controllers: false,
      roots: eu.roots,
    });
    const file = save('restored', { copy: [copy, admin], eu: [eu, admin] });
    const leases = async ({ api }: Cluster) =>
      JSON.stringify((await api.get('/apis/coordination.k8s.io/v1/leases')).items);
    await waitFor(async () => (await leases(copy)) !== (await leases(eu)));
    const { code, stdout, stderr } = await run('get pods --contexts * --min-clusters 2 -o json', file);
    expect([code, reasons(stdout), JSON.parse(stdout).items.length]).toEqual([
      0,
      ['copy fresh', 'eu fresh'],
      4,
    ]);
    expect(stderr).not.toContain('warning');
  });

  test("no gate passes on a cluster whose entry another file's shadows", async () => {
    const files = [eu, us].map(({ name, url, authority, tokens }) =>
      sandbox.write(
        `kubeadm-${name}`,
        stringify({
          clusters: [
            { name: 'kubernetes', cluster: { server: url, 'certificate-authority': authority.certFile } },
          ],
          users: [{ name: 'kubernetes-admin', user: { token: tokens.admin } }],
          contexts: [{ name, context: { cluster: 'kubernetes', user: 'kubernetes-admin' } }],
        }),
      ),
    );
    const { code, stderr } = await run(
      'get pods --contexts * --expect none --min-clusters 2',
      files.join(':'),
    );
    expect(stderr).toMatch(
      /^warning: us is missing \(BadConfig\): .*"kubernetes" in .*kubeadm-us is shadowed/m,
    );
    expect(code).toBe(3);
  });
});

describe('--where on the tables of a real API server', () => {
  beforeAll(async () => {
    await us.createPods({ count: 2, namespace: 'stuck', status: 'Pending' });
    const template = {
      metadata: { labels: { app: 'web' } },
      spec: { containers: [{ name: 'web', image: 'web' }] },
    };
    const spec = { selector: { matchLabels: { app: 'web' } }, template };
    for (const plural of ['deployments', 'daemonsets'])
      await us.api.post(`/apis/apps/v1/namespaces/stuck/${plural}`, { metadata: { name: 'web' }, spec });
  });

  test.concurrent.for<[types: string, condition: string, code: number, said: string]>([
    ['pods', 'STATUS=pending', 4, '2 of 2 pods'],
    ['pods', 'STATUS in (Pending,Failed)', 4, '2 of 2 pods'],
    ['pods', 'STATUS=Pending,Failed', 2, "'STATUS in (Pending,Failed)'"],
    ['deploy', 'READY<1', 4, '1 of 1 deployments'],
    ['deploy,ds', 'up-to-date!=desired', 4, '1 of 2 objects'],
    ['sts', 'READY!=DESIRD', 2, 'did you mean DESIRED?'],
  ])('%s --where %s --expect none exits %i', async ([types, condition, code, said]) => {
    const args = [
      'fed',
      'get',
      types,
      '-n',
      'stuck',
      '--contexts',
      arn,
      '--where',
      condition,
      '--expect',
      'none',
    ];
    expect(await sandbox.run('kubectl', args, { env: { KUBECONFIG } })).toMatchObject({
      code,
      stderr: expect.stringContaining(said),
    });
  });
});

test('a user with no hub is pointed to --contexts', async () => {
  expect((await fed('get pods')).stderr).toMatch(/no hub is installed.*--contexts/);
});

async function openEu() {
  const { connection } = resolveContext(await loadKubeconfig(eu.kubeconfig, {}), {});
  const member = new ContextMember('eu', () => connection, systemClock);
  onTestFinished(() => member.close());
  return member;
}

test('the names that skip discovery are as a real cluster serves them', async () => {
  using scope = new Scope();
  const { resources } = await (await openEu()).catalogue(10_000, scope.signal);
  for (const resource of coreCatalogue.resources)
    expect(resources).toContainEqual({ ...resource, categories: expect.any(Array) });
});

test('a context can be watched', async () => {
  using scope = new Scope();
  const member = Object.assign(await openEu(), { isWatched: true });
  const request = {
    resource: coreCatalogue.resources[0]!,
    table: false,
    detail: 'identity',
    timeoutMs: 10_000,
  } as const;
  let resourceVersion = '';
  for await (const event of member.list(request, scope.signal))
    if (event.type === 'page') resourceVersion = event.resourceVersion!;
  await eu.createPods({ count: 1, namespace: 'late', app: 'new', status: 'Pending' });
  let rows;
  for await (const event of member.watch({ ...request, resourceVersion, renewMs: 1000 }, scope.signal)) {
    if (event.type !== 'changes') continue;
    rows = unpackPage(event.bytes).rows;
    break;
  }
  expect(rows).toMatchObject([{ change: 'ADDED', object: { metadata: { name: 'new-0' } } }]);
});

test('a broken API group casts no doubt on a name that another cluster knows from a group of its own', async () => {
  await us.api.post('/apis/apiextensions.k8s.io/v1/customresourcedefinitions', {
    metadata: { name: 'widgets.shop.example' },
    spec: {
      group: 'shop.example',
      scope: 'Namespaced',
      names: { plural: 'widgets', kind: 'Widget' },
      versions: [
        { name: 'v1', served: true, storage: true, schema: { openAPIV3Schema: { type: 'object' } } },
      ],
    },
  });
  await eu.api.post('/apis/apiregistration.k8s.io/v1/apiservices', {
    metadata: { name: 'v1.broken.example' },
    spec: {
      group: 'broken.example',
      version: 'v1',
      groupPriorityMinimum: 100,
      versionPriority: 100,
      service: { namespace: 'default', name: 'absent' },
    },
  });
  using scope = new Scope();
  const member = await openEu();
  await waitFor(async () => (await member.catalogue(10_000, scope.signal)).failedGroups.length > 0);
  await waitFor(() => us.api.get('/apis/shop.example/v1/widgets'));
  const { code, stdout } = await fed('get widgets --contexts *prod-* -o json');
  expect([code, reasons(stdout)]).toEqual([0, [`${arn} fresh`, 'prod-eu fresh NotServed']]);
});
