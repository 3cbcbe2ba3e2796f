import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { queryPath } from '../../shared/api/endpoints.ts';
import { pausedAnnotation, revisionAnnotation } from '../../shared/api/placement.ts';
import { appsPath, createPlacement, workload } from '../e2e/support/placements.ts';
import { createApi } from '../harness/create-api.ts';
import { memberClustersPath, placementPath } from '../harness/paths.ts';
import { outputOf } from '../harness/sandbox.ts';
import { startBalancer } from '../harness/start-balancer.ts';
import { frontProxyName } from '../harness/start-cluster.ts';
import { type CommandOptions, type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

const proxyPath = `${queryPath}/clusters/m1/proxy`;
const deployments = appsPath('default');
const configMaps = '/api/v1/namespaces/default/configmaps';
const label = { metadata: { labels: { touched: 'yes' } } };
let fleet: Fleet;

const admin = () => fleet.controlPlane.api;
const member = () => fleet.member('m1').api;
const configMap = (name: string) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name, labels: { app: name } },
});
const autoscaler = (name: string) => ({
  apiVersion: 'autoscaling/v2',
  kind: 'HorizontalPodAutoscaler',
  metadata: { name },
  spec: { scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', name }, maxReplicas: 9 },
});

const waitForBound = (name: string, until: (cluster) => boolean, namespace = 'default') =>
  waitFor(async () => (await admin().get(placementPath(namespace, name))).status.clusters[0], { until });

async function place(name: string, manifests: object[], { namespace = 'default', spec = {} } = {}) {
  await createPlacement(admin(), namespace, name, { manifests, ...spec });
  await waitForBound(name, ({ applied }) => applied, namespace);
}

/** The warnings on a request through the cluster's context, which has to succeed. */
async function warningsOn(method: string, path: string, body?: object) {
  const { status, headers } = await admin().request(method, proxyPath + path, body);
  expect(status).toBe(200);
  return [headers.warning ?? []].flat().join('\n');
}

beforeAll(async () => {
  fleet = await startFleet({ controlPlane: { controllers: false }, members: [], hub: { startBalancer } });
  const namespaces = ['shop', 'lab'];
  const joinFlags = ['--interval=1s', `--edit-namespaces=default,${namespaces.join()}`];
  const m1 = await fleet.addCluster({ name: 'm1', controllers: false, joinFlags });
  for (const api of [admin(), m1.api])
    for (const name of namespaces) await api.post('/api/v1/namespaces', { metadata: { name } });
  outputOf(await m1.join(), 'join');
  await Promise.all([m1.startAgent(), fleet.hub.addReplica('second')]);
  await fleet.waitForState('m1', 'Ready');
});
afterAll(() => fleet?.stop());

describe("a write through a cluster's context", () => {
  const scale = (name: string, replicas: number) =>
    warningsOn('PATCH', `${deployments}/${name}/scale`, { spec: { replicas } });

  test.each([
    ['scaled', 'scale deployment/scaled --replicas=5'],
    ['imaged', 'set image deployment/imaged main=web:2'],
    ['deleted', 'delete deployment/deleted --wait=false'],
  ])('warns kubectl that a copy which is %s will be restored', async (name, command) => {
    await place(name, [workload(2, { name })]);
    const server = `--server=${fleet.controlPlane.url}${proxyPath}`;
    expect(await fleet.kubectl([server, ...command.split(' ')])).toMatchObject({
      code: 0,
      stderr: expect.stringMatching(
        `^Warning: Placement ${name} manages Deployment/${name}, .* will be undone; .* kubectl fed pause ${name} -n default\n$`,
      ),
    });
    await waitFor(() => member().get(`${deployments}/${name}`), {
      until: ({ spec }) => spec.replicas === 2 && spec.template.spec.containers[0].image === 'web:1',
    });
  });

  test("warns on every replica, beside the member's own warnings", async () => {
    await place('both', [configMap('both')]);
    const { cert, key } = await fleet.controlPlane.frontProxy!.issue(frontProxyName);
    const { data } = await admin().get('/api/v1/namespaces/fed-system/configmaps/fed-hub-ca');
    const tls = { ca: data['ca.crt'], cert, key, servername: 'fed-hub.fed-system.svc' };
    for (const { apiPort } of fleet.hub.replicas) {
      const replica = createApi(fleet.sandbox, `https://127.0.0.1:${apiPort}`, tls);
      const body = { ...(await member().get(`${configMaps}/both`)), misspelt: true };
      const login = { 'x-remote-user': 'admin', 'x-remote-group': 'system:masters' };
      const { headers } = await replica.request('PUT', `${proxyPath}${configMaps}/both`, body, login);
      expect(headers.warning).toEqual([
        expect.stringContaining('unknown field'),
        expect.stringContaining('kubectl fed pause both'),
      ]);
    }
  });

  test('warns of the Placements whose copies a deleted collection held', async () => {
    await Promise.all(['one', 'two'].map((name) => place(name, [configMap(name)])));
    await member().post(configMaps, configMap('own'));
    expect(await warningsOn('DELETE', `${configMaps}?labelSelector=app=own`)).toBe('');
    const warnings = await warningsOn('DELETE', `${configMaps}?labelSelector=app=one`);
    expect(warnings.match(/pause \S+/g)).toEqual(['pause one']);
  });

  test('has no warning if it changes nothing, or nothing of a Placement', async () => {
    const path = `${configMaps}/quiet`;
    await member().post(deployments, workload(1, { name: 'quiet' }));
    await place('quiet', [configMap('quiet')]);
    await admin().patch(placementPath('default', 'quiet'), {
      spec: { manifests: [configMap('quiet'), workload(1, { name: 'quiet' })] },
    });
    await waitForBound('quiet', ({ message }) => /not made by this Placement/.test(message));
    expect(await warningsOn('PATCH', `${deployments}/quiet`, label)).toBe('');
    expect(await warningsOn('GET', path)).toBe('');
    expect(await warningsOn('PATCH', `${path}?dryRun=All`, label)).toBe('');
    expect(await warningsOn('DELETE', path, { dryRun: ['All'] })).toBe('');

    const invalid = await admin().request('PATCH', proxyPath + path, { data: { 'a b': '' } });
    expect([invalid.status, invalid.headers.warning]).toEqual([422, undefined]);
    const headers = { 'impersonate-user': 'reader' };
    const grant = outputOf(await fleet.fed(['grant', '--user=reader', '--edit', '-n', 'lab']), 'grant');
    outputOf(await fleet.kubectl(['apply', '-f', '-'], { stdin: grant }), 'apply');
    const forbidden = await admin().request('PATCH', proxyPath + path, label, headers);
    expect(forbidden.body.message).toMatch(/may not patch configmaps/);
    expect(forbidden.headers.warning).toBeUndefined();
    expect(await warningsOn('PATCH', path, label)).toContain('pause quiet');
  });

  test('has none while the hub leaves the copy alone', async () => {
    const template = { spec: { restartPolicy: 'Never', containers: [{ name: 'main', image: 'job:1' }] } };
    const job = { apiVersion: 'batch/v1', kind: 'Job', metadata: { name: 'once' }, spec: { template } };
    await place('once', [job]);
    expect(await warningsOn('PATCH', '/apis/batch/v1/namespaces/default/jobs/once', label)).toBe('');

    const halts = {
      paused: { metadata: { annotations: { [pausedAnnotation]: 'true' } } },
      invalid: { spec: { manifests: [configMap('invalid'), configMap('invalid')] } },
      moved: { spec: { clusters: { names: ['absent'] } } },
    };
    for (const [name, halt] of Object.entries(halts)) {
      await place(name, [configMap(name)]);
      expect(await warningsOn('PATCH', `${configMaps}/${name}`, label)).toContain(`pause ${name}`);
      await admin().patch(placementPath('default', name), halt);
      await waitFor(() => warningsOn('PATCH', `${configMaps}/${name}`, label), { until: (text) => !text });
    }

    await place('newer', [configMap('newer')]);
    await member().patch(`${configMaps}/newer`, {
      metadata: { annotations: { [revisionAnnotation]: '50' } },
    });
    await waitForBound('newer', ({ newerRevision }) => newerRevision === 50);
    await waitFor(() => warningsOn('PATCH', `${configMaps}/newer`, label), { until: (text) => !text });
  });

  test('warns of scaling only where the hub sets the replicas', async () => {
    const unset = (name: string) => workload(undefined!, { name });
    await member().post(
      '/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers',
      autoscaler('theirs'),
    );
    await Promise.all([
      place('unset', [unset('unset')]),
      place('ours', [workload(2, { name: 'ours' }), autoscaler('ours')]),
      place('theirs', [workload(2, { name: 'theirs' })]),
      place('divided', [unset('divided')], { spec: { replicas: { mode: 'Divided' } } }),
    ]);
    for (const name of ['unset', 'ours', 'theirs']) expect(await scale(name, 5)).toBe('');
    expect(await scale('divided', 1)).toBe('');
    expect(await scale('divided', 5)).toContain('pause divided');
    // An autoscaler stands still at zero, so the hub starts the workload again.
    expect(await scale('ours', 0)).toContain('pause ours');
  });
});

describe('a join that drops an edit namespace', () => {
  const join = (line: string, options?: CommandOptions) =>
    fleet.fed(['join', 'm1', ...line.split(' ')], options);
  const binding = '/apis/rbac.authorization.k8s.io/v1/namespaces/shop/rolebindings';
  const stateOf = async () => ({
    stored: (await admin().get(`${memberClustersPath}/m1`)).spec.editNamespaces,
    bindings: (await member().get(binding)).items.length,
  });
  const namesWeb = expect.stringMatching(/without shop .*:\n {2}Placement shop\/web\n(?! {2})/);

  beforeAll(async () => {
    await place('web', [configMap('web')], { namespace: 'shop' });
    for (const namespace of ['shop', 'lab'])
      await createPlacement(admin(), namespace, 'elsewhere', {
        manifests: [configMap('elsewhere')],
        clusters: { exclude: ['m*'] },
      });
  });

  test('does not ask if no Placement needs it', async () => {
    expect(await join('--member-context=m1 --edit-namespaces=default,shop')).toMatchObject({
      code: 0,
      stderr: expect.not.stringContaining('Placement'),
    });
  });

  test.each([
    ['--member-context=m1 --edit-namespaces=default', 2],
    ['--member-context=m1 --edit-namespaces=default --replace', 2],
    ['--edit-namespaces=default', 2],
    ['--edit-namespaces=default --dry-run', 0],
    ['--edit-namespaces=default --dry-run --for=control-plane', 0],
  ])('names the Placements and changes nothing with %s', async (line, code) => {
    const before = await stateOf();
    expect(await join(line)).toMatchObject({ code, stderr: namesWeb });
    expect(await stateOf()).toEqual(before);
  });

  test('asks a user who may not list Placements', async () => {
    const rights = '--resource=memberclusters,secrets,configmaps --verb=*';
    for (const line of [
      `create clusterrole joiner ${rights}`,
      'create clusterrolebinding joiner --clusterrole=joiner --user=bob',
    ])
      outputOf(await fleet.kubectl(line.split(' ')), line);
    expect(await join('--edit-namespaces=', { user: 'bob' })).toMatchObject({
      code: 2,
      stderr: expect.stringMatching(/any Placement in shop; you may not list them\n.*add --yes/s),
    });
  });

  test('asks too if only the member still has the binding, and goes on with --yes', async () => {
    await admin().patch(`${memberClustersPath}/m1`, { spec: { editNamespaces: ['default'] } });
    expect(await join('--member-context=m1')).toMatchObject({ code: 2, stderr: namesWeb });
    expect(await stateOf()).toEqual({ stored: ['default'], bindings: 1 });
    expect(await join('--member-context=m1 --yes')).toMatchObject({ code: 0, stderr: namesWeb });
    expect(await stateOf()).toEqual({ stored: ['default'], bindings: 0 });
  });
});
