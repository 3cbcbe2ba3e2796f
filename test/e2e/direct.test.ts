import { readFileSync } from 'node:fs';
import { afterAll, expect, onTestFinished, test } from 'vitest';
import { stringify } from 'yaml';
import { ContextMember } from '../../plugin/direct/context-member.ts';
import { coreCatalogue } from '../../plugin/direct/core-catalogue.ts';
import { loadKubeconfig } from '../../shared/kubeconfig/load-kubeconfig.ts';
import { resolveContext } from '../../shared/kubeconfig/resolve-context.ts';
import { unpackPage } from '../../shared/member/page.ts';
import { systemClock } from '../../shared/time/clock.ts';
import { Scope } from '../../shared/time/scope.ts';
import { linkProduct } from '../fleet/link-product.ts';
import { startLab } from '../fleet/start-lab.ts';
import { waitFor } from '../fleet/wait-for.ts';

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
const [refusing, silent] = await Promise.all([lab.startRelay(eu.port), lab.startRelay(eu.port)]);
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

function save(file: string, contexts: Record<string, [typeof eu, user: object, cluster?: object]>) {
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
  expect([code, reasons(stdout)]).toEqual([0, ['slow-1 fresh', 'slow-2 fresh']]);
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
  const { resourceVersion } = (await eu.api.get('/api/v1/pods')).metadata;
  await eu.createPods({ count: 1, namespace: 'late', app: 'new', status: 'Pending' });
  const resource = coreCatalogue.resources[0]!;
  const request = { resource, resourceVersion, table: false, timeoutMs: 10_000, renewMs: 1000 };
  let rows;
  for await (const event of (await openEu()).watch({ ...request, detail: 'identity' }, scope.signal)) {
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
