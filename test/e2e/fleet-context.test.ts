import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { CoreV1Api, KubeConfig, makeInformer } from '@kubernetes/client-node';
import { afterAll, beforeAll, expect, onTestFinished, test } from 'vitest';
import { queryPath } from '../../shared/api/endpoints.ts';
import { agent } from '../../shared/api/names.ts';
import type { Member } from '../harness/create-member.ts';
import { outputOf } from '../harness/sandbox.ts';
import { type CommandOptions, type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

let fleet: Fleet;
let eu: Member;
let us: Member;
let kubeconfig: string;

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

/** Through the printed kubeconfig. */
const inContext = (context: string, line: string) =>
  fleet.kubectl(`--kubeconfig ${kubeconfig} --context ${context} -n shop ${line}`.split(' '));
const contexts = ['fleet', 'fleet-informer', 'fleet-strict'];
const staleAnnotation = 'kubectl-fed.dev/stale-as-of';

function watch(line: string, name?: string) {
  const env = { KUBECONFIG: fleet.kubeconfig };
  const child = fleet.sandbox.spawn(fleet.binaries.kubectl, argsOf(line, name), { env });
  onTestFinished(() => void child.kill());
  let output = '';
  for (const stream of [child.stdout!, child.stderr!]) stream.on('data', (chunk) => (output += chunk));
  const exit = new Promise((resolve) => child.once('close', resolve));
  const printed = (pattern: RegExp) =>
    waitFor(() => output, { until: (seen) => pattern.test(seen), timeoutMs: 15_000 });
  return Object.assign(printed, { exit });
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
  const template = {
    metadata: { labels: { app: 'co' } },
    spec: { containers: [{ name: 'co', image: 'co' }] },
  };
  const deployments = '/apis/apps/v1/namespaces/shop/deployments';
  await us.api.post(deployments, {
    metadata: { name: 'co', labels: { app: 'co' } },
    spec: { replicas: 0, selector: { matchLabels: { app: 'co' } }, template },
  });
  await us.api.patch(`${deployments}/co/status`, { status: { observedGeneration: 1 } });
  kubeconfig = join(fleet.sandbox.dir, 'fleet.yaml');
  writeFileSync(kubeconfig, outputOf(await fleet.fed(['kubeconfig']), 'kubeconfig'));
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
    'get pod web-0@eu --subresource status',
    'delete pod web-0@eu',
    'get ev --field-selector involvedObject.name!=web-0@eu',
  ]) {
    const { code, stderr } = await kubectl(line);
    expect(stderr).toContain('use --context eu and the name "web-0"');
    expect(code).toBe(1);
  }
});

test("kubectl describe finds an object's events and a node's pods in its own cluster", async () => {
  const { metadata } = await eu.api.get(`${shop}/pods/web-0`);
  const involvedObject = { kind: 'Pod', namespace: 'shop', name: 'web-0', uid: metadata.uid };
  await eu.api.post(`${shop}/events`, { metadata: { name: 'e' }, involvedObject, message: 'seen in eu' });
  await us.api.post('/api/v1/nodes', { metadata: { name: 'node-0' } });
  await us.api.post('/api/v1/namespaces/default/events', {
    metadata: { name: 'e' },
    involvedObject: { kind: 'Node', name: 'node-0', uid: 'node-0' },
    message: 'seen in us',
  });
  const [pod, node] = await Promise.all([
    kubectl('describe pod web-0@eu'),
    kubectl('describe node node-0@us'),
  ]);
  expect(pod).toMatchObject({ code: 0, stderr: '', stdout: expect.stringContaining('seen in eu') });
  expect(node).toMatchObject({ code: 0, stdout: expect.stringContaining('seen in us') });
  expect(node.stdout.match(/web-\d@\w+/g)).toEqual(['web-0@us']);
});

test('kubectl wait follows a bare name, and does not take it or an unknown cluster for deleted', async () => {
  await us.createPods({ namespace: 'shop', count: 1, app: 'old' });
  const deletion = watch('wait pod/old-0 --for=delete -v=6');
  const [ready, kept, unknown] = await Promise.all([
    kubectl('wait pod/web-1 --for=condition=Ready'),
    kubectl('wait pod/web-1 --for=delete --timeout=2s'),
    kubectl('wait pod/web-1@su --for=delete'),
  ]);
  expect(ready.code).toBe(0);
  expect(kept).toMatchObject({ code: 1, stderr: expect.stringContaining('timed out') });
  expect(unknown).toMatchObject({ code: 1, stderr: expect.stringContaining('no cluster named "su"') });
  await deletion(/watch=true/);
  await us.api.delete(`${shop}/pods/old-0`);
  expect(await deletion.exit).toBe(0);
});

test('auth can-i agrees with the read, also where only one member allows it', async () => {
  for (const line of [
    'create role templates --verb=get,list,watch --resource=podtemplates',
    `create rolebinding templates --role=templates --serviceaccount=${agent.namespace}:${agent.accessAccount}`,
  ])
    outputOf(await eu.kubectl(`-n shop ${line}`.split(' ')), line);
  await waitFor(async () => (await kubectl('get podtemplates')).code === 0);
  const templates = `${shop}/podtemplates`;
  await eu.api.post(templates, {
    metadata: { name: 'a' },
    template: { spec: { containers: [{ name: 'a', image: 'a' }] } },
  });
  const { api } = fleet.controlPlane;
  const [pods, template] = [{ resource: 'pods' }, { resource: 'podtemplates' }];
  const resource = (verb: string, rest: object) => ({
    resourceAttributes: { verb, namespace: 'shop', ...rest },
  });
  const url = (path: string) => ({ nonResourceAttributes: { verb: 'get', path } });
  // The answers are for fleet, fleet-informer and fleet-strict.
  const cases = [
    [`${shop}/pods`, resource('list', pods), 'yes yes yes'],
    [`${shop}/secrets`, resource('list', { resource: 'secrets' }), 'no no no'],
    [templates, resource('list', template), 'yes no no'],
    [`${templates}/a@eu`, resource('get', { ...template, name: 'a@eu' }), 'yes yes yes'],
    [`${templates}/a@us`, resource('get', { ...template, name: 'a@us' }), 'no no no'],
    [`${templates}/a`, resource('get', { ...template, name: 'a' }), 'no no no'],
    [`${shop}/pods/web-0@su`, resource('get', { ...pods, name: 'web-0@su' }), 'no no no'],
    [`${shop}/pods/web-0@eu/status`, resource('get', { ...pods, subresource: 'status' }), 'no no no'],
    [`${shop}/pods/web-0/log`, resource('get', { ...pods, subresource: 'log', name: 'web-0' }), 'no no no'],
    [`${shop}/doors`, resource('list', { resource: 'doors' }), 'no no no'],
    ['/apis/apps/v1', url('/apis/apps/v1'), 'yes yes yes'],
    ['/openapi/v3/apis/apps/v1', url('/openapi/v3/apis/apps/v1'), 'yes yes yes'],
    ['/openapi/v3/apis/doors/v1', url('/openapi/v3/apis/doors/v1'), 'no no no'],
    ['/healthz', url('/healthz'), 'no no no'],
  ] as const;
  const roots = ['all', 'strict', 'live'].map((name) => root(name));
  const words = async (answers: Promise<boolean>[]) =>
    (await Promise.all(answers)).map((isYes) => (isYes ? 'yes' : 'no')).join(' ');
  for (const [path, spec, expected] of cases) {
    const reviews = '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews';
    const said = words(roots.map(async (base) => (await api.post(base + reviews, { spec })).status.allowed));
    const got = words(roots.map(async (base) => (await api.request('GET', base + path)).status === 200));
    expect([path, await said, await got]).toEqual([path, expected, expected]);
  }
  const secrets = await inContext('fleet', 'auth can-i list secrets');
  expect(secrets).toMatchObject({
    code: 1,
    stdout: expect.stringMatching(/^no - cluster "\w+" does not let/),
  });
  // The refusal of one member is found only by asking it, and a live watch waits for that.
  expect((await api.request('GET', `${root('live')}${templates}?watch=1`)).status).toBe(503);
});

test('a user sees only the clusters of their grant', async () => {
  expect((await kubectl('get pods', { user: 'bob' })).code).toBe(1);
  const stdin = outputOf(await fleet.fed(['grant', '--user', 'alice', '--clusters', 'eu']), 'grant');
  outputOf(await fleet.kubectl(['apply', '-f', '-'], { stdin }), 'apply');
  for (const name of ['all', 'live']) {
    expect(await kubectl('get pods -o name', { user: 'alice', name })).toMatchObject({
      stdout: 'pod/web-0@eu\n',
      stderr: expect.stringMatching(/^Warning: 1 cluster is hidden/),
    });
  }
  expect((await kubectl('auth can-i get pod/web-1@us', { user: 'alice' })).stdout).toMatch(
    /^no - user "alice"/,
  );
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
      name: 'fleet-informer',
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
    ({ metadata }) => metadata.annotations[staleAnnotation],
  );
  expect(marked.map(({ metadata }) => metadata.name)).toEqual(['web-0@us', 'web-1@us']);
  const partial = await kubectl('get cm -o name');
  expect(partial).toMatchObject({ code: 0, stdout: 'configmap/flags@eu\n' });
  expect(partial.stderr).toContain('Warning: cluster us is missing');
  expect((await fleet.controlPlane.api.request('GET', `${root('strict')}${shop}/configmaps`)).status).toBe(
    503,
  );
  expect((await kubectl('get pod db-0@us')).stderr).toContain('may exist');
  const markedInCache = () =>
    informer
      .list()
      .flatMap(({ metadata }) => (metadata?.annotations?.[staleAnnotation] ? metadata.name : []));
  await expect.poll(markedInCache).toEqual(['web-0@us', 'web-1@us']);

  await fleet.heal();
  const truth: string[] = [];
  for (const { api, name } of [eu, us]) {
    for (const { metadata } of (await api.get(`${shop}/pods`)).items)
      truth.push(`${metadata.name}@${name} ${metadata.uid}`);
  }
  await waitFor(held, { until: (seen) => seen.join() === truth.sort().join(), timeoutMs: 30_000 });
  expect(deleted).toEqual(['web-1@us']);
  expect(errors).toEqual([]);
  await expect.poll(markedInCache).toEqual([]);
});

test("no gate passes on a dark cluster's objects, and watches say when it goes and returns", async () => {
  const { api } = fleet.controlPlane;
  const rollout = 'rollout status deploy -l app=co --timeout=2s';
  const ready = '--for=condition=Ready --timeout=2s';
  await waitFor(async () => (await fleet.fed('get po,deploy,ns -A --cached'.split(' '))).code === 0);
  for (const line of [rollout, `wait pod -l app=web ${ready}`])
    expect(await inContext('fleet-strict', line)).toMatchObject({ code: 0 });
  const byName = `${shop}/pods?fieldSelector=status.phase=Running,metadata.name==web-0@us`;
  const { metadata } = await api.get(root() + byName);
  const table = watch('get pods -l app=web -w --output-watch-events');
  const namespaces = watch('get ns -w --output-watch-events');
  const live = watch('get pods -w', 'live');
  const waiting = watch('wait pod/web-0@us --for=jsonpath={.metadata.labels.back}=yes --timeout=60s -v=6');
  await Promise.all([table(/web-0@us/), namespaces(/shop/), live(/web-0@us/), waiting(/watch=true/)]);

  us.relays.tunnel.refuse();
  await fleet.waitForState('us', 'TunnelDown');
  await live(/cluster us is missing \(TunnelDown\)/);
  await live.exit;
  await waiting(/cluster us is missing \(TunnelDown\)/);
  await table(/AGE +STALE\nMODIFIED +web-0@us +us +1\/1 +Running +0 +\w+ +\d+s\n/);
  await namespaces(/MODIFIED +shop +eu,us +Active +\w+ +\d+s\n/);

  const gates = [
    ...contexts.map((context) => [context, `wait pod/web-0@us ${ready}`]),
    ...contexts.map((context) => [context, rollout]),
    ['fleet', `wait pod -l app=web ${ready}`],
    ['fleet', 'wait pod -l app=web --for=create --timeout=2s'],
    ['fleet', 'wait pod/web-0@us --for=create --timeout=2s'],
    ['fleet', 'wait pod/new-0@us --for=delete --timeout=2s'],
    ['fleet', 'wait pod/new-0 --for=delete --timeout=2s'],
    ['fleet', 'wait ns/shop --for=jsonpath={.status.phase}=Active --timeout=2s'],
    ['fleet', 'get pod web-0@us -o jsonpath={.status.phase}'],
    ['fleet-strict', 'wait pod -l app=new --for=delete --timeout=2s'],
    ['fleet-strict', 'get pods -w'],
  ] as const;
  const results = await Promise.all(gates.map(([context, line]) => inContext(context, line)));
  for (const [index, result] of results.entries())
    expect({ gate: gates[index], ...result }).toMatchObject({
      gate: gates[index],
      code: 1,
      stderr: expect.stringMatching(/cluster us is/),
    });
  for (const path of [
    byName,
    `${byName}&watch=1`,
    `${byName}&watch=1&resourceVersion=${metadata.resourceVersion}`,
    '/api/v1/watch/namespaces/shop/pods/web-0@us',
    `${shop}/pods?fieldSelector=metadata.name=web-0`,
    '/apis/a.example/v1/namespaces/shop/doors/front@us',
  ])
    expect([path, (await api.request('GET', root() + path)).status]).toEqual([path, 503]);

  const [sorted, other, pods, secrets] = await Promise.all([
    inContext('fleet', 'get pod web-0@us --sort-by .status.phase'),
    inContext('fleet-strict', `wait pod/web-0@eu ${ready}`),
    inContext('fleet-informer', 'auth can-i list pods'),
    inContext('fleet', 'auth can-i list secrets'),
  ]);
  expect(sorted.stdout).toMatch(/AGE +STALE\nweb-0@us .* \d+s\n$/);
  expect([other.code, pods.code, secrets.code]).toEqual([0, 0, 1]);

  // A restarted agent cannot resume, and the watches go on all the same.
  const named = watch('get pod web-0@us -w --show-labels');
  await named(/web-0@us/);
  await us.api.patch(`${shop}/pods/web-0`, { metadata: { labels: { back: 'yes' } } });
  await us.agents[0]!.restart();
  await fleet.heal();
  await table(/STALE\n.*\nMODIFIED +web-0@us +us +1\/1 +Running +0 +\w+ *\n/);
  await named(/back=yes/);
});
