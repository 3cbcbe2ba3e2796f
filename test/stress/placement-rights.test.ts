import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { renderGrant } from '../../plugin/commands/setup/grant.ts';
import { formatManifests } from '../../plugin/commands/setup/manifests.ts';
import { apiVersion } from '../../shared/api/names.ts';
import {
  cleanUpFinalizer,
  pausedAnnotation,
  placementPolicy,
  rebalanceAnnotation,
} from '../../shared/api/placement.ts';
import { createPlacement, workload } from '../e2e/support/placements.ts';
import { Daemon } from '../harness/daemon.ts';
import { findBinaries } from '../harness/find-binaries.ts';
import { placementPath } from '../harness/paths.ts';
import { outputOf } from '../harness/sandbox.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';

const { controllerManager } = await findBinaries();
const namespaces = ['default', 'doomed'];
const granted = Array.from({ length: 25 }, (_, index) => `c${index}`);
const hub = 'system:serviceaccount:fed-system:fed-hub';
const collector = 'system:serviceaccount:kube-system:generic-garbage-collector';
let fleet: Fleet;

const admin = () => fleet.controlPlane.api;
const configMap = (name: string, data = {}) => ({
  apiVersion: 'v1',
  kind: 'ConfigMap',
  metadata: { name },
  data,
});
const configMapPath = (name: string, namespace = 'default') =>
  `/api/v1/namespaces/${namespace}/configmaps/${name}`;
const placement = (
  name: string,
  names: string[],
  manifests: object[] = [configMap(name)],
  metadata = {},
) => ({
  apiVersion,
  kind: 'Placement',
  metadata: { name, ...metadata },
  spec: { manifests, clusters: { names } },
});
const missingOwner = { apiVersion: 'v1', kind: 'Namespace', name: 'absent', uid: 'absent' };
const waitForAnswer = (api, path: string, status: number) =>
  waitFor(() => api.request('GET', path), { until: (answer) => answer.status === status });

/** Returns `allowed`, or the refusal. Nothing is stored. */
async function attempt(user: string, method: string, path: string, body?: object, type?: string) {
  const headers = { 'impersonate-user': user, ...(type && { 'content-type': type }) };
  const query = `?dryRun=All&fieldManager=test${type?.includes('apply') ? '&force=true' : ''}`;
  const answer = await admin().request(method, path + query, body, headers);
  return answer.status < 300 ? 'allowed' : `${answer.status} ${answer.body.message}`;
}
const refused = /^403 .*needs the fleet right/;

/** Stores a Placement of one ConfigMap, and waits until the hub has placed it. */
async function place(name: string, cluster: string, { namespace = 'default', metadata = {} } = {}) {
  await admin().post(placementPath(namespace), placement(name, [cluster], undefined, metadata));
  const path = placementPath(namespace, name);
  await waitFor(() => admin().get(path), { until: ({ status }) => status.clusters[0].applied });
  return path;
}

const role = (user: string, rules: object[], namespace?: string) => {
  const kind = namespace ? 'Role' : 'ClusterRole';
  const type = { apiVersion: 'rbac.authorization.k8s.io/v1', metadata: { name: user, namespace } };
  const subjects = [{ kind: 'User', name: user }];
  return [
    { ...type, kind, rules },
    { ...type, kind: `${kind}Binding`, roleRef: { kind, name: user }, subjects },
  ];
};
const grant = (name: string, clusters: string[] | undefined, edit = true) =>
  namespaces.flatMap((namespace) =>
    renderGrant({ subject: { kind: 'User', name }, namespace, clusters, edit }),
  );

beforeAll(async () => {
  const joinFlags = ['--interval=1s', '--edit-namespaces=default'];
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: ['m1', 'm2'].map((name) => ({ name, controllers: false, joinFlags })),
  });
  for (const { api } of [fleet.controlPlane, fleet.member('m2')])
    await api.post('/api/v1/namespaces', { metadata: { name: 'doomed' } });
  const join = ['join', 'm2', '--member-context=m2', `--edit-namespaces=${namespaces.join()}`];
  outputOf(await fleet.fed(join), 'join');

  const wildcard = [{ apiGroups: ['*'], resources: ['*'], verbs: ['*'] }];
  const patching = [
    { apiGroups: ['kubectl-fed.dev'], resources: ['placements'], verbs: ['*'] },
    { apiGroups: ['members.kubectl-fed.dev'], resources: ['*'], verbs: ['create', 'patch'] },
  ];
  const objects = [
    ...grant('alice', ['m1', ...granted]),
    ...grant('everywhere', undefined),
    ...['owner', 'owner-of-m1'].flatMap((user) => namespaces.flatMap((each) => role(user, wildcard, each))),
    ...grant('owner-of-m1', ['m1'], false),
    ...role('no-delete', patching, 'default'),
    ...grant('no-delete', undefined, false),
  ];
  outputOf(await fleet.kubectl(['create', '-f', '-'], { stdin: formatManifests(objects) }), 'grant');
  await Promise.all([place('in-m1', 'm1'), place('in-m2', 'm2')]);
});
afterAll(() => fleet?.stop());

describe('a write to a Placement', () => {
  const [inM1, inM2] = [placementPath('default', 'in-m1'), placementPath('default', 'in-m2')];
  const changes = Object.entries({
    'an owner': { ownerReferences: [missingOwner] },
    'the orphan finalizer': { finalizers: [cleanUpFinalizer, 'orphan'] },
    'the foreground finalizer': { finalizers: [cleanUpFinalizer, 'foregroundDeletion'] },
    'no finalizer': { finalizers: null },
    "a pruner's label": { labels: { 'applyset.kubernetes.io/part-of': 'applyset-a-v1' } },
    "a pruner's annotation": { annotations: { 'argocd.argoproj.io/tracking-id': 'app' } },
    'a pause': { annotations: { [pausedAnnotation]: 'true' } },
    'a rebalance': { annotations: { [rebalanceAnnotation]: '1' } },
    'no managed fields': { managedFields: [{}] },
  });

  test.each(changes)('needs rights in its clusters to give it %s', async (_, metadata) => {
    expect(await attempt('alice', 'PATCH', inM1, { metadata })).toBe('allowed');
    expect(await attempt('owner-of-m1', 'PATCH', inM1, { metadata })).toBe('allowed');
    for (const user of ['alice', 'owner', 'owner-of-m1', 'no-delete'])
      expect(await attempt(user, 'PATCH', inM2, { metadata })).toMatch(refused);
  });

  test('needs them by any method, unless it changes nothing', async () => {
    const stored = await admin().get(inM2);
    const owners = { ownerReferences: [missingOwner] };
    const owned = { ...stored, metadata: { ...stored.metadata, ...owners } };
    const applied = placement('in-m2', ['m2'], undefined, owners);
    const jsonPatch = [{ op: 'add', path: '/metadata/ownerReferences', value: [missingOwner] }];
    const answers = await Promise.all([
      attempt('alice', 'PUT', inM2, owned),
      attempt('alice', 'PATCH', inM2, applied, 'application/apply-patch+yaml'),
      attempt('alice', 'PATCH', inM2, jsonPatch, 'application/json-patch+json'),
      attempt('alice', 'DELETE', inM2),
      attempt('owner-of-m1', 'DELETE', placementPath('default')),
      attempt('owner', 'POST', placementPath('default'), placement('new', ['m1'])),
    ]);
    for (const answer of answers) expect(answer).toMatch(refused);
    expect(await attempt('alice', 'PUT', inM2, stored)).toBe('allowed');
  });

  test('needs the right to delete unless it can only create or change copies', async () => {
    const create = (metadata: object) =>
      attempt('no-delete', 'POST', placementPath('default'), placement('new', ['m1'], undefined, metadata));
    expect(await create({ labels: { a: 'b' } })).toBe('allowed');
    expect(await create({ ownerReferences: [missingOwner] })).toMatch(refused);

    const spec = { manifests: [configMap('in-m1', { a: 'b' })] };
    const edit = (metadata: object) => attempt('no-delete', 'PATCH', inM1, { metadata, spec });
    const lastApplied = { 'kubectl.kubernetes.io/last-applied-configuration': '{}' };
    expect(await edit({})).toBe('allowed');
    expect(await edit({ annotations: lastApplied })).toBe('allowed');
    expect(await edit({ annotations: { ...lastApplied, [pausedAnnotation]: 'true' } })).toMatch(refused);
    expect(await edit({ ownerReferences: [missingOwner] })).toMatch(refused);

    const job = (image: string) => ({ ...configMap('job'), apiVersion: 'batch/v1', kind: 'Job', image });
    const cases = [
      ['job', { manifests: [job('a')] }, job('b')],
      ['divided', { manifests: [workload(2)], replicas: { mode: 'Divided' } }, workload(1)],
    ] as const;
    for (const [name, stored, manifest] of cases) {
      await createPlacement(admin(), 'default', name, { ...stored, clusters: { names: ['c0'] } });
      const change = { spec: { manifests: [manifest] } };
      expect(await attempt('no-delete', 'PATCH', placementPath('default', name), change)).toMatch(refused);
    }
  });

  test('needs rights in a cluster that has left the spec, until its copies are gone', async () => {
    const path = await place('moving', 'm2');
    const pause = (value: string | null) => ({ metadata: { annotations: { [pausedAnnotation]: value } } });
    // This cluster has not joined, so no replacement can be ready.
    await admin().patch(path, { spec: { clusters: { names: ['c0'] } } });
    await waitFor(() => admin().get(path), { until: ({ status }) => status.observedGeneration === 2 });
    expect(await attempt('alice', 'DELETE', path)).toMatch(/^403 .* of c0, m2,/);
    await admin().patch(path, { spec: { clusters: { names: ['m1'] } } });
    await waitFor(() => attempt('alice', 'PATCH', path, pause('true')), { until: (to) => to === 'allowed' });
  });

  test('needs every fleet right for the status, which can name any cluster', async () => {
    const status = { oldCopies: [{ name: 'm2', uid: 'a', reason: 'Rescheduled' }] };
    for (const user of ['owner', 'owner-of-m1', collector])
      expect(await attempt(user, 'PATCH', `${inM1}/status`, { status })).toMatch(refused);
    expect(await attempt(hub, 'PATCH', `${inM1}/status`, { status })).toBe('allowed');
  });

  test('by the hub or the garbage collector may only keep house', async () => {
    const spec = { manifests: [configMap('other')] };
    for (const user of [hub, collector]) {
      expect(await attempt(user, 'PATCH', inM1, { metadata: { finalizers: null } })).toBe('allowed');
      expect(await attempt(user, 'PATCH', inM1, { spec })).toMatch(refused);
      expect(await attempt(user, 'PATCH', inM1, { metadata: { labels: { a: 'b' } } })).toMatch(refused);
    }
    for (const metadata of [{ ownerReferences: [missingOwner] }, { finalizers: ['orphan'] }])
      expect(await attempt(hub, 'PATCH', inM1, { metadata })).toMatch(refused);
  });

  test('needs rights to hold up or redirect a deletion that somebody else began', async () => {
    const path = await place('held', 'm2', { metadata: { finalizers: ['example.com/hold'] } });
    await admin().delete(path);
    await waitForAnswer(fleet.member('m2').api, configMapPath('held'), 404);
    expect(await attempt('alice', 'PATCH', path, { metadata: { finalizers: null } })).toMatch(refused);
    expect(await attempt('alice', 'DELETE', path, { propagationPolicy: 'Orphan' })).toMatch(refused);
  });
});

describe('the number of names', () => {
  /** As many objects as a Placement holds, of several kinds. */
  const many = (prefix: string) =>
    Array.from({ length: 200 }, (_, index) => ({
      ...configMap(`${prefix}-${'x'.repeat(200)}-${index}`),
      kind: ['ConfigMap', 'Service', 'Pod', 'ServiceAccount'][index % 4],
    }));
  const create = (user: string, names: string[]) =>
    attempt(user, 'POST', placementPath('default'), placement('new', names, many('a')));

  test('is 12 for a new Placement with a grant by name', async () => {
    expect(await create('alice', granted.slice(0, 12))).toBe('allowed');
    expect(await create('alice', [...granted.slice(0, 11), 'm2'])).toMatch(refused);
    expect(await create('alice', granted.slice(0, 13))).toMatch(/^403 .*limited to 12 clusters/);
  });

  test('is 6 for any change', async () => {
    const path = placementPath('default', 'large');
    await admin().post(placementPath('default'), placement('large', granted.slice(0, 6), many('a')));
    const change = (user: string, names: string[]) =>
      attempt(user, 'PATCH', path, { spec: { manifests: many('b'), clusters: { names } } });
    expect(await change('alice', granted.slice(0, 5))).toBe('allowed');
    expect(await change('alice', granted.slice(0, 7))).toMatch(/^403 .*limited to 6 clusters/);

    const thousand = Array.from({ length: 1000 }, (_, index) => `c${index}`);
    expect(await change('everywhere', thousand)).toBe('allowed');
    expect(await change('alice', thousand)).toMatch(/^403 .*too many names/);
    await admin().delete(path);
  });
});

describe.skipIf(!controllerManager)('with controllers that have their own accounts', () => {
  beforeAll(async () => {
    const controllers = new Daemon(fleet.sandbox, {
      name: 'control-plane-controllers',
      command: controllerManager!,
      args: [
        `--kubeconfig=${fleet.controlPlane.kubeconfig}`,
        '--controllers=garbagecollector,namespace',
        '--use-service-account-credentials',
        '--leader-elect=false',
        '--secure-port=0',
      ],
      ready: () => admin().get('/api/v1/namespaces/kube-system/serviceaccounts/generic-garbage-collector'),
    });
    await controllers.start();
  });

  test('the garbage collector deletes a Placement for an author with rights, and for no other', async () => {
    const [mine, theirs] = await Promise.all([place('mine', 'm1'), place('theirs', 'm2')]);
    const alice = fleet.controlPlane.apiOf('alice');
    const owned = { metadata: { ownerReferences: [missingOwner] } };
    await expect(alice.patch(theirs, owned)).rejects.toThrow(/403: .*needs the fleet right/);
    await alice.patch(mine, owned);
    await waitForAnswer(admin(), mine, 404);
    await waitForAnswer(fleet.member('m1').api, configMapPath('mine'), 404);
    await fleet.member('m2').api.get(configMapPath('theirs'));
  });

  test.each([
    ['Orphan', 200],
    ['Foreground', 404],
  ])('it finishes a deletion with the policy %s', async (propagationPolicy, copy) => {
    const name = propagationPolicy.toLowerCase();
    const path = await place(name, 'm1');
    await admin().delete(path, { propagationPolicy });
    await waitForAnswer(admin(), path, 404);
    expect((await fleet.member('m1').api.request('GET', configMapPath(name))).status).toBe(copy);
  });

  test('deleting a namespace needs fleet rights only while it holds a Placement', async () => {
    const namespace = '/api/v1/namespaces/doomed';
    expect(await attempt('owner', 'DELETE', namespace)).toBe('allowed');
    const path = await place('web', 'm2', { namespace: 'doomed' });
    // An API server takes up to 30 s to notice the CRD that init has made.
    await waitFor(() => attempt('owner', 'DELETE', namespace), { until: (answer) => refused.test(answer) });
    const metadata = { ownerReferences: [missingOwner] };
    for (const user of ['owner', 'owner-of-m1', collector]) {
      expect(await attempt(user, 'DELETE', namespace)).toMatch(refused);
      for (const to of [namespace, `${namespace}/status`])
        expect(await attempt(user, 'PATCH', to, { metadata })).toMatch(refused);
    }
    expect(await attempt('owner', 'PATCH', namespace, { metadata: { labels: { a: 'b' } } })).toBe('allowed');

    await admin().delete(namespace);
    await waitForAnswer(admin(), path, 404);
    await waitForAnswer(fleet.member('m2').api, configMapPath('web', 'doomed'), 404);
  });
});

test('stored Placements stay admitted when init changes the policy', async () => {
  const path = await place('stored', 'm1');
  const { policy } = (await admin().get(path)).status.admission;
  const policies = '/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies';
  const { spec } = await admin().get(`${policies}/${placementPolicy}`);
  const validations = [...spec.validations, { expression: 'true' }];
  await admin().patch(`${policies}/${placementPolicy}`, { spec: { validations } });
  outputOf(await fleet.fed(['init']), 'init');
  const { status } = await waitFor(() => admin().get(path), {
    until: (stored) => stored.status.admission.policy !== policy,
  });
  expect(status.admission.passed).toBe(true);
  await fleet.member('m1').api.delete(configMapPath('stored'));
  await waitForAnswer(fleet.member('m1').api, configMapPath('stored'), 200);
});
