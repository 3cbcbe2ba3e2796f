/** What `apply` checks in the members before it stores anything, and what `--diff` shows. */
import { afterAll, beforeAll, expect, test } from 'vitest';
import { formatManifests } from '../../plugin/commands/setup/manifests.ts';
import { placementLabel } from '../../shared/api/placement.ts';
import { appsPath, workload } from '../e2e/support/placements.ts';
import { memberClustersPath, placementPath } from '../harness/paths.ts';
import { outputOf } from '../harness/sandbox.ts';
import { type CommandOptions, type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

let fleet: Fleet;

const core = '/api/v1/namespaces/default';
const rbac = 'rbac.authorization.k8s.io/v1';
const eu = () => fleet.member('eu-1');
const us = () => fleet.member('us-1');

/** One object on each line, so the line of a refusal is the object's position. */
const apply = (manifests: object[], flags = '', options?: CommandOptions) =>
  fleet.fed(`apply -f - ${flags}`.trim().split(' '), {
    stdin: manifests.map((each) => JSON.stringify(each)).join('\n'),
    ...options,
  });
const place = async (manifests: object[], flags = '') => outputOf(await apply(manifests, flags), 'apply');
const isStored = async (name: string) =>
  (await fleet.controlPlane.api.request('GET', placementPath('default', name))).status === 200;

const objectOf = (apiVersion: string, kind: string, name: string, rest: object = {}) => ({
  apiVersion,
  kind,
  metadata: { name },
  ...rest,
});
const configMap = (name: string, data = {}) => objectOf('v1', 'ConfigMap', name, { data });
const service = (name: string, spec = {}) =>
  objectOf('v1', 'Service', name, { spec: { ports: [{ port: 80 }], ...spec } });
const podSpec = (container = {}, rest = {}) => ({
  containers: [{ name: 'main', image: 'web:1', ...container }],
  ...rest,
});
const deployment = (name: string, container = {}, spec = {}) =>
  workload(2, { name, template: { metadata: { labels: { app: name } }, spec: podSpec(container) }, ...spec });
const job = (name: string, container: object) =>
  objectOf('batch/v1', 'Job', name, {
    spec: { template: { spec: podSpec(container, { restartPolicy: 'Never' }) } },
  });

beforeAll(async () => {
  const joinFlags = ['--edit-namespaces', 'default'];
  fleet = await startFleet({
    members: [
      { name: 'eu-1', controllers: 'workloads', checksAccounts: true, joinFlags },
      { name: 'us-1', controllers: false, intercept: true, joinFlags },
    ],
  });
  await eu().api.post(`${core}/serviceaccounts`, { metadata: { name: 'default' } });
  eu().drivePods();
});
afterAll(() => fleet?.stop());

test('every bad object is refused in one run, with its line and the clusters that refuse it', async () => {
  await us().api.post(`${core}/configmaps`, configMap('theirs'));
  const quota = await us().api.post(`${core}/resourcequotas`, {
    metadata: { name: 'q' },
    spec: { hard: { 'services.loadbalancers': 0 } },
  });
  const { hard } = quota.spec;
  await us().api.patch(`${core}/resourcequotas/q/status`, { status: { hard, used: hard } });
  const twice = { env: ['1', '2'].map((value) => ({ name: 'A', value })) };
  const cases = [
    [objectOf('v1', 'Secret', 's'), /would be readable/],
    [objectOf(rbac, 'Role', 'r'), /by eu-1, us-1: the member does not let the fleet/],
    [deployment('twice', twice), /by eu-1, us-1: .*duplicate entries/],
    [deployment('typo', { imagee: 'a' }), /by eu-1, us-1: .*imagee/],
    [deployment('invalid', { name: 'Main!' }), /by eu-1, us-1: .*Main!/],
    [objectOf('acid.example.com/v1', 'postgresql', 'db'), /by eu-1, us-1: it serves no postgresql/],
    [configMap('theirs'), /by us-1: it exists there, and no Placement made it/],
    [service('balanced', { type: 'LoadBalancer' }), /by us-1: .*exceeded quota/],
    [
      objectOf('v1', 'Pod', 'p', { spec: podSpec({}, { serviceAccountName: 'absent' }) }),
      /by eu-1: .*"absent" not found/,
    ],
  ] as const;
  const lines = await waitFor(
    async () => {
      const { code, stderr } = await apply(
        [...cases.map(([manifest]) => manifest), configMap('good')],
        '--name bad',
      );
      expect(code).toBe(2);
      return stderr.trim().split('\n');
    },
    { what: 'the quota to be in force', until: (seen) => seen.join().includes('quota') },
  );
  expect(lines).toEqual(
    cases.map(([, why], index) => expect.stringMatching(`^error: stdin:${index + 1}: .*${why.source}`)),
  );
  expect(await isStored('bad')).toBe(false);

  const stdin = formatManifests([deployment('twice', twice)]);
  const line = stdin.split('\n').findIndex((text) => text.includes('env:')) + 1;
  expect((await apply([], '', { stdin })).stderr).toContain(`stdin:${line}: Deployment/twice`);
});

test('an object may need another one of the same apply, and is still checked', async () => {
  const account = objectOf('v1', 'ServiceAccount', 'runner');
  const pod = (name: string) =>
    objectOf('v1', 'Pod', 'runner', { spec: podSpec({ name }, { serviceAccountName: 'runner' }) });
  const role = objectOf(rbac, 'Role', 'runner', {
    rules: [{ apiGroups: [''], resources: ['pods'], verbs: ['get'] }],
  });
  const binding = objectOf(rbac, 'RoleBinding', 'runner', {
    roleRef: { apiGroup: 'rbac.authorization.k8s.io', kind: 'Role', name: 'runner' },
    subjects: [{ kind: 'ServiceAccount', name: 'runner' }],
  });
  const raise = 'create rolebinding raised --clusterrole=admin --serviceaccount=fed-agent:fed-access';
  outputOf(await eu().kubectl(raise.split(' ')), 'kubectl');
  const invalid = await apply([pod('Main!'), account], '--clusters eu-1');
  expect(invalid).toMatchObject({ code: 2, stderr: expect.stringContaining('Main!') });
  expect(await apply([binding], '--clusters eu-1')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('not found'),
  });
  await place([pod('main'), account, role, binding], '--clusters eu-1 --wait --timeout 30s');
});

test('a change lands if the hub can make it, and is refused with the remedy if it cannot', async () => {
  await place([deployment('edit')]);
  await place([deployment('edit', {}, { strategy: { type: 'Recreate' } })]);
  expect((await us().api.get(`${appsPath('default')}/edit`)).spec.strategy).toEqual({ type: 'Recreate' });

  const moved = { ...deployment('other'), metadata: { name: 'edit' } };
  expect(await apply([moved])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(
      /immutable.*kubectl --context eu-1 delete deployments.apps\/edit -n default/,
    ),
  });
  expect(await apply([deployment('edit')], '--name second')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('belongs to the Placement edit'),
  });
});

test.for([
  ['its spec', () => undefined],
  ['its template', (spec) => ({ ...spec, template: undefined })],
  ['a label of its selector', (spec) => ({ ...spec, selector: { matchLabels: { app: 'cut' } } })],
])('a manifest that has lost %s is refused, and is never called applied', async ([, cut]) => {
  const labels = { app: 'cut', tier: 'web' };
  const whole = deployment(
    'cut',
    {},
    { selector: { matchLabels: labels }, template: { metadata: { labels }, spec: podSpec() } },
  );
  await place([whole], '--clusters eu-1');
  const broken = [{ ...whole, spec: cut(whole.spec) }];
  expect(await apply(broken)).toMatchObject({ code: 2, stderr: expect.stringContaining('refused by eu-1') });
  expect(await apply(broken, '--validate=false --wait --timeout 0')).toMatchObject({ code: 4 });
});

test('an unchanged apply does not pass on the status of a member that has just gone silent', async () => {
  await place([configMap('silent')], '--clusters us-1 --wait');
  us().relays.tunnel.blackHoleOpen();
  const result = await apply([configMap('silent')], '--request-timeout 3s');
  us().relays.tunnel.cut();
  expect(result).toMatchObject({ code: 3, stderr: expect.stringContaining('us-1') });
  await place([configMap('silent', { back: 'yes' })], '--wait');
});

test('a node port that another Service holds is no reason to delete ours', async () => {
  const at = (nodePort: number) => ({ type: 'NodePort', ports: [{ port: 80, nodePort }] });
  await us().api.post(`${core}/services`, service('holder', at(30001)));
  await place([service('mover', at(30002))], '--clusters us-1');
  const { code, stderr } = await apply([service('mover', at(30001))]);
  expect([code, stderr]).toEqual([2, expect.stringMatching(/already allocated\n$/)]);
});

test('a changed Job passes once its run has ended, if it is valid as a new one', async () => {
  await place([job('done', { image: 'task:1' })], '--clusters eu-1 --wait --timeout 30s');
  const invalid = await apply([job('done', { name: 'Main!' })]);
  expect(invalid).toMatchObject({ code: 2, stderr: expect.stringMatching(/"done" is invalid.*Main!/) });
  expect(await apply([job('done', { image: 'task:1' })], '--diff')).toMatchObject({ code: 0, stdout: '' });
  const { stdout } = await apply([job('done', { image: 'task:2' })], '--diff');
  expect(stdout.match(/^[-+] .*/gm)).toEqual(['-      - image: task:1', '+      - image: task:2']);
  await place([job('done', { image: 'task:2' })], '--wait --timeout 30s');

  await place([job('busy', { image: 'stuck:1' })], '--clusters eu-1');
  const { code, stderr } = await apply([job('busy', { image: 'task:1' })]);
  expect([code, stderr]).toEqual([2, expect.stringMatching(/stdin:1: .*has not ended/)]);
  outputOf(await fleet.kubectl(/run: kubectl (.*)/.exec(stderr)![1].split(' ')), 'the remedy');
  await place([job('busy', { image: 'task:1' })], '--wait --timeout 30s');
});

test('replicas that an autoscaler in a member sets are not divided', async () => {
  await us().api.post('/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers', {
    metadata: { name: 'local' },
    spec: { maxReplicas: 5, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'scaled' } },
  });
  expect(await apply([deployment('scaled')], '--divide')).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('refused by us-1: HorizontalPodAutoscaler/local scales it there'),
  });
});

test('a stored split is not joined by an autoscaler', async () => {
  await place([deployment('split')], '--divide');
  const scaler = objectOf('autoscaling/v2', 'HorizontalPodAutoscaler', 'split', {
    spec: { maxReplicas: 5, scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name: 'split' } },
  });
  expect(await apply([deployment('split'), scaler])).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/stdin:2: .*cannot be divided/),
  });
  await place([deployment('split'), scaler], '--divide=false');
});

test('a member that allows a namespace and has lost it says so', async () => {
  await fleet.controlPlane.api.post('/api/v1/namespaces', { metadata: { name: 'lost' } });
  await fleet.controlPlane.api.patch(`${memberClustersPath}/us-1`, {
    spec: { editNamespaces: ['default', 'lost'] },
  });
  const { stderr } = await waitFor(() => apply([configMap('a')], '-n lost --dry-run'), {
    until: ({ code }) => code === 2,
  });
  expect(stderr).toContain('stdin:1: ConfigMap/a is refused by us-1: it has no namespace lost');
});

test('text arrives byte for byte', async () => {
  const texts = ['a\u0085b', '\u0080', 'a\u2028 b', '\ufffe', '\u007f', '\0', '😀', 'a\r\nb\r\n', '\ufeff'];
  const manifest = configMap('text', Object.fromEntries(texts.entries()));
  await place([manifest]);
  expect((await us().api.get(`${core}/configmaps/text`)).data).toEqual(manifest.data);
  expect(await apply([manifest], '--diff')).toMatchObject({ code: 0, stdout: '' });
});

test('objects that were saved from one cluster land in another, where their addresses are taken', async () => {
  const { spec } = await eu().api.post(`${core}/services`, service('saved', { type: 'NodePort' }));
  await us().api.post(`${core}/services`, service('squatter', spec));
  await eu().api.post('/apis/batch/v1/namespaces/default/jobs', job('saved', { image: 'stuck' }));
  await eu().api.post(
    `${core}/pods`,
    objectOf('v1', 'Pod', 'saved', { spec: podSpec({}, { nodeName: 'n' }) }),
  );
  const saved = await eu().kubectl(['get', 'service/saved', 'job/saved', 'pod/saved', '-o', 'yaml']);
  outputOf(await apply([], '--clusters us-1', { stdin: outputOf(saved, 'kubectl get') }), 'apply');
  expect((await us().api.get(`${core}/services/saved`)).spec.clusterIP).not.toBe(spec.clusterIP);
  expect(saved.stdout).toContain('kube-api-access');
  expect(JSON.stringify((await us().api.get(`${core}/pods/saved`)).spec)).not.toMatch(
    /nodeName|kube-api-access/,
  );
});

test('the copies of a Placement that is gone can still be handed over', async () => {
  await place([configMap('heir', { a: '1' })], '--clusters us-1');
  outputOf(await fleet.kubectl(['delete', 'placement', 'heir', '--cascade=orphan']), 'delete');
  const { stderr } = await apply([configMap('heir', { a: '2' })], '--clusters us-1');
  expect(stderr).toContain('belongs to a Placement that is gone');
  const { metadata } = await fleet.controlPlane.api.get(placementPath('default', 'heir'));
  await us().api.patch(`${core}/configmaps/heir`, {
    metadata: { labels: { [placementLabel]: metadata.uid } },
  });
  await waitFor(async () => (await us().api.get(`${core}/configmaps/heir`)).data.a === '2');
});

test("neither the user's own rights nor a failing member count as a refusal", async () => {
  const grant = await fleet.fed(['grant', '--user', 'alice']);
  outputOf(await fleet.kubectl(['create', '-f', '-'], { stdin: outputOf(grant, 'grant') }), 'create');
  await waitFor(() => fleet.controlPlane.apiOf('alice').get(placementPath('default')));
  const reader = await apply([configMap('mine')], '', { user: 'alice' });
  expect(reader).toMatchObject({ code: 1, stderr: expect.stringContaining('could be checked in eu-1') });

  us().interceptor.handler = ({ url, forward, fail }) =>
    url.searchParams.has('dryRun') ? fail(500, 'InternalError') : forward();
  expect(await apply([configMap('mine')])).toMatchObject({
    code: 0,
    stderr: expect.stringContaining('could be checked in us-1'),
  });
  expect(await apply([configMap('mine')], '--diff')).toMatchObject({ code: 3, stdout: '' });
  await fleet.heal();
});

test('--diff shows settings, changes, drift and prunes, stores nothing, and names what it cannot see', async () => {
  const before = [deployment('shop'), service('shop'), configMap('old')];
  expect(await apply(before, '--diff')).toMatchObject({
    code: 4,
    stdout: expect.stringContaining('--- Service/shop in eu-1, us-1 (absent)'),
  });
  expect(await isStored('shop')).toBe(false);
  await place(before);
  expect(await apply(before, '--diff')).toMatchObject({ code: 0, stdout: '' });

  const after = [deployment('shop', { image: 'web:2' }), service('shop')];
  const changed = await apply(after, '--diff --name shop --failover-after 5m');
  expect(changed.code).toBe(4);
  expect(changed.stdout.match(/^(\+\+\+ .*|\+.*(image|failoverAfter): .*)/gm)).toEqual([
    '+++ placement/shop',
    '+  failoverAfter: 5m',
    '+++ Deployment/shop in eu-1, us-1',
    '+      - image: web:2',
    '+++ ConfigMap/old in eu-1, us-1 (deleted)',
  ]);
  expect((await apply(before, '--diff --clusters eu-1')).stdout).toContain(
    '+++ Service/shop in us-1 (deleted)',
  );

  outputOf(await fleet.fed(['pause', 'shop']), 'pause');
  await us().api.patch(`${appsPath('default')}/shop`, { spec: { replicas: 7 } });
  expect((await apply(before, '--diff')).stdout.match(/^[-+].*/gm)).toEqual([
    '--- Deployment/shop in us-1',
    '+++ Deployment/shop in us-1',
    '-  replicas: 7',
    '+  replicas: 2',
  ]);

  us().relays.tunnel.refuse();
  await fleet.waitForState('us-1', 'TunnelDown');
  expect(await apply(before, '--diff')).toMatchObject({
    code: 3,
    stdout: '',
    stderr: expect.stringContaining('us-1 is missing (TunnelDown)'),
  });
  expect((await apply(after, '--diff --name shop')).code).toBe(4);
});
