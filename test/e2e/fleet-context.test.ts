import { CoreV1Api, KubeConfig, makeInformer } from '@kubernetes/client-node';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { queryPath } from '../../shared/api/names.ts';
import type { Member } from '../fleet/create-member.ts';
import { outputOf } from '../fleet/sandbox.ts';
import { type CommandOptions, type Fleet, startFleet } from '../fleet/start-fleet.ts';
import { waitFor } from '../fleet/wait-for.ts';

let fleet: Fleet;
let eu: Member;
let us: Member;

const shop = '/api/v1/namespaces/shop';
const root = (name = 'all') => `${queryPath}/fleets/${name}/proxy`;
const argsOf = (line: string, name?: string) =>
  `--server ${fleet.controlPlane.url}${root(name)} -n shop ${line}`.split(' ');
const kubectl = (line: string, options: CommandOptions & { name?: string } = {}) =>
  fleet.kubectl(argsOf(line, options.name), options);
const columns = (output: string, count: number) =>
  output
    .trim()
    .split('\n')
    .map((line) => line.split(/\s+/).slice(0, count).join(' '));

function watch(line: string) {
  const env = { KUBECONFIG: fleet.kubeconfig };
  const child = fleet.sandbox.spawn(fleet.binaries.kubectl, argsOf(line), { env });
  onTestFinished(() => void child.kill());
  let output = '';
  for (const stream of [child.stdout!, child.stderr!]) stream.on('data', (chunk) => (output += chunk));
  return (pattern: RegExp) =>
    waitFor(() => output, { until: (seen) => pattern.test(seen), timeoutMs: 15_000 });
}

beforeAll(async () => {
  const joinFlags = ['--interval', '1s'];
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: ['eu', 'us'].map((name) => ({ name, controllers: false, joinFlags })),
  });
  [eu, us] = [fleet.member('eu'), fleet.member('us')];
  await eu.createPods({ namespace: 'shop', count: 1 });
  await us.createPods({ namespace: 'shop', count: 2 });
  for (const member of [eu, us]) await member.api.post(`${shop}/configmaps`, { metadata: { name: 'flags' } });
});

afterAll(() => fleet?.stop());

test('kubectl lists every cluster, with the cluster in names and in a column', async () => {
  const { stdout, stderr } = await kubectl('get po --chunk-size 1 --warnings-as-errors');
  expect(stderr).toBe('');
  expect(columns(stdout, 4)).toEqual([
    'NAME CLUSTER READY STATUS',
    'web-0@eu eu 1/1 Running',
    'web-0@us us 1/1 Running',
    'web-1@us us 1/1 Running',
  ]);
  expect((await kubectl('get ns')).stdout).toMatch(/^shop +eu,us +Active/m);
  expect((await kubectl('api-resources --verbs delete -o name')).stdout).toBe('');
  const { resources } = await fleet.controlPlane.api.get(`${root()}/apis/apps/v1`);
  expect(resources).toContainEqual(expect.objectContaining({ name: 'deployments', kind: 'Deployment' }));
});

test('a bare name works while one cluster has it, and is a conflict otherwise', async () => {
  expect((await kubectl('get pod web-1 web-0@eu -o name')).stdout).toBe('pod/web-1@us\npod/web-0@eu\n');
  expect((await kubectl('get pod web-0')).stderr).toMatch(/Conflict.*web-0@eu,web-0@us/);
  expect((await kubectl('get pod web-1@eu')).stderr).toMatch(/NotFound.*"web-1@eu" not found/);
});

test("what would mislead is refused, naming the cluster's own context", async () => {
  for (const line of [
    'logs web-0@eu',
    'delete pod web-0@eu',
    'get ev --field-selector involvedObject.name!=web-0@eu',
  ]) {
    const { code, stderr } = await kubectl(line);
    expect(stderr).toContain('use --context eu and the name "web-0"');
    expect(code).toBe(1);
  }
});

test('a user sees only the clusters of their grant', async () => {
  expect((await kubectl('get pods', { user: 'bob' })).code).toBe(1);
  const stdin = outputOf(await fleet.fed(['grant', '--user', 'alice', '--clusters', 'eu']), 'grant');
  outputOf(await fleet.kubectl(['apply', '-f', '-'], { stdin }), 'apply');
  expect((await kubectl('get pods -o name', { user: 'alice' })).stdout).toBe('pod/web-0@eu\n');
  expect((await kubectl('get pod web-1@us', { user: 'alice' })).stderr).toContain('Forbidden');
  const path = `${root()}${shop}/pods?watch=1&timeoutSeconds=1`;
  const { stdout } = await fleet.kubectl(['get', '--raw', path], { user: 'alice' });
  expect(stdout.match(/web-\d@\w+/g)).toEqual(['web-0@eu']);
});

test('kubectl watches a list, one name, and merged Namespaces', async () => {
  const all = watch('get cm -w --output-watch-events');
  const one = watch('get cm flags@us -w');
  const namespaces = watch('get ns -w --output-watch-events');
  await Promise.all([all(/flags@us/), one(/flags@us/), namespaces(/shop/)]);
  await eu.api.patch(`${shop}/configmaps/flags`, { data: { a: '1' } });
  await all(/MODIFIED +flags@eu +eu +1/);
  await us.api.patch(`${shop}/configmaps/flags`, { data: { a: '1', b: '2' } });
  expect(columns(await one(/flags@us +us +2/), 3)).toEqual([
    'NAME CLUSTER DATA',
    'flags@us us 0',
    'flags@us us 2',
  ]);
  expect((await all(/MODIFIED +flags@us/)).match(/NAME/g)).toHaveLength(1);
  await us.api.post('/api/v1/namespaces', { metadata: { name: 'late' } });
  await namespaces(/ADDED +late +us /);
  await eu.api.post('/api/v1/namespaces', { metadata: { name: 'late' } });
  await namespaces(/MODIFIED +late +eu,us /);
});

test('an informer keeps its objects through an outage, and ends at the true state', async () => {
  const config = new KubeConfig();
  config.loadFromClusterAndUser(
    {
      name: 'fleet-strict',
      server: fleet.controlPlane.url + root('strict'),
      caFile: fleet.controlPlane.authority.certFile,
      skipTLSVerify: false,
    },
    { name: 'admin', token: fleet.controlPlane.tokens.admin },
  );
  const list = () => config.makeApiClient(CoreV1Api).listNamespacedPod({ namespace: 'shop' });
  const informer = makeInformer(config, `${shop}/pods`, list);
  const deleted: unknown[] = [];
  const errors: unknown[] = [];
  informer.on('delete', (pod) => deleted.push(pod.metadata?.name));
  informer.on('error', (error) => errors.push(error));
  onTestFinished(() => informer.stop());
  await informer.start();
  const held = () =>
    informer
      .list()
      .map(({ metadata }) => `${metadata?.name} ${metadata?.uid}`)
      .sort();

  for (const relay of [us.relays.tunnel, us.relays.api]) {
    relay.refuse();
    relay.cut();
  }
  await fleet.waitForState('us', 'APIServerDown');
  await us.api.delete(`${shop}/pods/web-1?gracePeriodSeconds=0`);
  await us.createPods({ namespace: 'shop', count: 1, app: 'db' });
  await eu.createPods({ namespace: 'shop', count: 1, app: 'db' });
  await waitFor(() => informer.get('db-0@eu', 'shop'));
  expect(held().join()).toMatch(/^db-0@eu .*,web-0@eu .*,web-0@us .*,web-1@us /);
  expect(deleted).toEqual([]);

  const stale = await kubectl('get pods -o json --warnings-as-errors', { name: 'strict' });
  expect(stale.code).toBe(1);
  expect(stale.stderr).toMatch(/cluster us is stale as of \S+ \(APIServerDown\)/);
  const marked = JSON.parse(stale.stdout).items.filter(
    ({ metadata }) => metadata.annotations['kubectl-fed.dev/stale-as-of'],
  );
  expect(marked.map(({ metadata }) => metadata.name)).toEqual(['web-0@us', 'web-1@us']);
  const partial = await kubectl('get cm -o name');
  expect(partial).toMatchObject({ code: 0, stdout: 'configmap/flags@eu\n' });
  expect(partial.stderr).toContain('Warning: cluster us is missing');
  expect((await fleet.controlPlane.api.request('GET', `${root('strict')}${shop}/configmaps`)).status).toBe(
    503,
  );
  expect((await kubectl('get pod db-0@us')).stderr).toContain('may exist');

  await fleet.heal();
  const truth: string[] = [];
  for (const { api, name } of [eu, us]) {
    for (const { metadata } of (await api.get(`${shop}/pods`)).items)
      truth.push(`${metadata.name}@${name} ${metadata.uid}`);
  }
  await waitFor(held, { until: (seen) => seen.join() === truth.sort().join(), timeoutMs: 30_000 });
  expect(deleted).toEqual(['web-1@us']);
  expect(errors).toEqual([]);
});
