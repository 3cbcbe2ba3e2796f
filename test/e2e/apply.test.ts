import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { parse } from 'yaml';
import { readManifests } from '../../plugin/commands/placement/manifests/read.ts';
import { renderGrant } from '../../plugin/commands/setup/grant.ts';
import { formatManifests } from '../../plugin/commands/setup/manifests.ts';
import { rebalanceAnnotation } from '../../shared/api/placement.ts';
import { parseJson } from '../../shared/base/json.ts';
import { placementPath } from '../harness/paths.ts';
import { outputOf } from '../harness/sandbox.ts';
import { type CommandOptions, type Fleet, startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { manifestForms } from './support/manifest-forms.ts';

let fleet: Fleet;

const fed = (line: string, options?: CommandOptions) => fleet.fed(line.split(' '), options);
const stored = (name: string) => fleet.controlPlane.api.get(placementPath('default', name));
const webPath = '/apis/apps/v1/namespaces/default/deployments/web';
const webIn = (cluster: string) => fleet.member(cluster).api.get(webPath);
const configMap = (name: string) => ({ apiVersion: 'v1', kind: 'ConfigMap', metadata: { name } });
const granted = Array.from({ length: 13 }, (_, index) => `c${index}`);

const web = `apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 3
  selector: {matchLabels: &labels {app: web}}
  template:
    metadata: {labels: *labels}
    spec:
      terminationGracePeriodSeconds: 9007199254740993
      containers:
        - name: web
          image: web:1
`;
const app = web + formatManifests([configMap('conf')]);

/** What a member's controllers and kubelets would report. */
async function becomeReady(cluster: string, replicas: number) {
  const { metadata } = await waitFor(() => webIn(cluster), {
    until: ({ spec }) => spec.replicas === replicas,
  });
  const counts = {
    replicas,
    updatedReplicas: replicas,
    readyReplicas: replicas,
    availableReplicas: replicas,
  };
  await fleet.member(cluster).api.patch(`${webPath}/status`, {
    status: { ...counts, observedGeneration: metadata.generation },
  });
}

beforeAll(async () => {
  const joinFlags = ['--edit-namespaces', 'default'];
  fleet = await startFleet({
    controlPlane: { controllers: false },
    members: ['eu-1', 'us-1'].map((name) => ({ name, controllers: false, joinFlags })),
  });
  for (const { api } of [fleet.controlPlane, fleet.member('eu-1')])
    await api.post('/api/v1/namespaces', { metadata: { name: 'shop' } });
  outputOf(await fleet.member('eu-1').join({ flags: ['--edit-namespaces', 'default,shop'] }), 'join');
  const grants = ['default', 'doomed'].flatMap((namespace) =>
    renderGrant({
      subject: { kind: 'User', name: 'alice' },
      namespace,
      clusters: ['eu-1', ...granted],
      edit: true,
    }),
  );
  await fleet.controlPlane.api.post('/api/v1/namespaces', { metadata: { name: 'doomed' } });
  outputOf(await fleet.kubectl(['create', '-f', '-'], { stdin: formatManifests(grants) }), 'grant');
});

afterAll(() => fleet?.stop());

describe('the policy', () => {
  const placement = (name: string, manifests: object[], names?: string[]) => ({
    apiVersion: 'kubectl-fed.dev/v1alpha1',
    kind: 'Placement',
    metadata: { name },
    spec: { manifests, clusters: { names } },
  });
  const asAlice = async (method: string, path: string, body?: object) =>
    (await fleet.controlPlane.apiOf('alice').request(method, `${path}?dryRun=All`, body)).status;

  test.each([
    ['a granted cluster', ['eu-1'], 201],
    ['as many clusters as it can check', granted.slice(1), 201],
    ['more than it can check', granted, 403],
    ['another cluster in the last place', [...granted.slice(2), 'us-1'], 403],
    ['no names', undefined, 403],
    ['an empty list of names', [], 403],
  ])('an author with rights by name places on %s', async (_, names, status) => {
    const manifests = [configMap('a'), { ...configMap('a'), kind: 'Service' }];
    expect(await asAlice('POST', placementPath('default'), placement('a', manifests, names))).toBe(status);
  });

  test('rights for one resource and one verb reach no further', async () => {
    const rbac = '/apis/rbac.authorization.k8s.io/v1/namespaces/default';
    const metadata = { name: 'bob' };
    await fleet.controlPlane.api.post(`${rbac}/roles`, {
      metadata,
      rules: [
        { apiGroups: ['kubectl-fed.dev'], resources: ['placements'], verbs: ['*'] },
        { apiGroups: ['members.kubectl-fed.dev'], resources: ['configmaps'], verbs: ['create'] },
      ],
    });
    const reader = renderGrant({ subject: { kind: 'User', name: 'bob' }, namespace: 'default', edit: false });
    outputOf(await fleet.kubectl(['create', '-f', '-'], { stdin: formatManifests(reader) }), 'grant');
    const binding = {
      metadata,
      roleRef: { kind: 'Role', name: 'bob' },
      subjects: [{ kind: 'User', name: 'bob' }],
    };
    await fleet.controlPlane.api.post(`${rbac}/rolebindings`, binding);
    const bob = fleet.controlPlane.apiOf('bob');
    await waitFor(() => bob.post(placementPath('default'), placement('bobs', [configMap('a')], granted)));
    await expect(
      bob.post(placementPath('default'), placement('b', [configMap('b'), parse(web)])),
    ).rejects.toThrow(/403.*create configmaps, deployments.apps/);
    await expect(bob.delete(placementPath('default', 'bobs'))).rejects.toThrow(/403.*delete configmaps/);
  });

  test.each([
    [{ ...configMap('a'), kind: 'Secret' }, /Secret would be readable/],
    [
      { ...configMap('a'), kind: 'List', items: [{ ...configMap('a'), kind: 'Secret' }] },
      /List is not an object/,
    ],
    [{ ...configMap('a'), metadata: { name: 'a', namespace: 'kube-system' } }, /another namespace/],
    [{ ...configMap('a'), kind: 'Namespace' }, /cluster-scoped/],
  ])('not even an administrator can store %j', async (manifest, message) => {
    const posted = fleet.controlPlane.api.post(placementPath('default'), placement('a', [manifest]));
    await expect(posted).rejects.toThrow(message);
  });

  test("another's wider Placement can be neither changed nor deleted", async () => {
    const { api } = fleet.controlPlane;
    await api.post(placementPath('doomed'), placement('wide', [configMap('a')]));
    const path = placementPath('doomed', 'wide');
    const ownerReferences = [{ apiVersion: 'v1', kind: 'Namespace', name: 'absent', uid: 'absent' }];
    expect(await asAlice('PATCH', path, { metadata: { ownerReferences } })).toBe(403);
    expect(await asAlice('PATCH', path, { metadata: { labels: { a: 'b' } } })).toBe(403);
    expect(await asAlice('PATCH', path, { spec: { clusters: { names: ['eu-1'] } } })).toBe(403);
    expect(await asAlice('PATCH', path, { metadata: { annotations: { [rebalanceAnnotation]: '1' } } })).toBe(
      403,
    );
    expect(await asAlice('DELETE', path)).toBe(403);
    await api.delete('/api/v1/namespaces/doomed');
    expect(await asAlice('DELETE', path)).toBe(403);
  });
});

describe('a manifest means what it means to kubectl', () => {
  async function readByKubectl(stdin: string) {
    const args = ['patch', '--local', '-f', '-', '--type=merge', '-p', '{}', '-o', 'json'];
    const objects = outputOf(await fleet.kubectl(args, { stdin }), 'kubectl').split(/^(?=\{)/m);
    return objects.map(parseJson);
  }

  test.each(Object.entries(manifestForms))('with %s', async (_, text) => {
    const { manifests, faults } = await readManifests({ filename: [fleet.sandbox.write('form.yaml', text)] });
    expect(faults).toEqual([]);
    expect(manifests.map(({ value }) => value)).toEqual(await readByKubectl(text));
  });

  test('and so does what --dry-run prints', async () => {
    const texts = [
      '\u0085',
      '\u0080',
      'a\u2028 b\nc',
      '\ufffe',
      '\u007f',
      '\0',
      '😀',
      'a\r\nb\r\n',
      'no',
      '0o7',
    ];
    const manifest = { ...configMap('a'), data: Object.fromEntries(texts.map((text) => [text, text])) };
    const printed = await fed('apply -f - --dry-run --offline --all-clusters', {
      stdin: JSON.stringify(manifest),
    });
    expect(await readByKubectl(outputOf(printed, 'apply'))).toMatchObject([
      { spec: { manifests: [manifest] } },
    ]);
  });
});

test('a manifest that a member refuses, or a selection beyond the author, changes nothing', async () => {
  const [invalid, wide] = await Promise.all([
    fed('apply -f -', { stdin: app.replace('- name: web', '- name: Web!') }),
    fed('apply -f -', { stdin: app, user: 'alice' }),
  ]);
  expect(invalid).toMatchObject({
    code: 2,
    stderr: expect.stringMatching(/stdin:12: Deployment\/web is refused by eu-1, us-1/),
  });
  expect(wide).toMatchObject({ code: 1, stderr: expect.stringContaining('needs the fleet right to create') });
  await expect(stored('web')).rejects.toThrow('404');
});

test('--wait fails until the replicas are ready, and a repeat keeps the split and prunes nothing', async () => {
  const first = await fed('apply -f - --weights eu-1=2,us-1=1 --wait --timeout 100ms', { stdin: app });
  expect(first).toMatchObject({ code: 4, stdout: 'placement/web created\n' });
  const [repeat, part] = await Promise.all([
    fed('apply -f - --wait --timeout 30s', { stdin: app }),
    fed('apply -f -', { stdin: web }),
    becomeReady('eu-1', 2),
    becomeReady('us-1', 1),
  ]);
  expect(repeat).toMatchObject({ code: 0, stdout: 'placement/web unchanged\nplacement/web is Ready\n' });
  expect(part).toMatchObject({ code: 2, stderr: expect.stringContaining('also holds ConfigMap/conf') });

  const [table, copy] = await Promise.all([
    fed('placements web'),
    fleet.member('us-1').kubectl(['get', '--raw', webPath]),
  ]);
  expect(outputOf(table, 'placements')).toMatch(/web +Ready +eu-1 +2\/2 +yes.*\nweb +Ready +us-1 +1\/1 +yes/);
  expect(copy.stdout).toContain('9007199254740993');
});

test('rebalance waits until the hub has taken it up', async () => {
  const rebalanced = fed('rebalance web --wait --timeout 30s');
  // The new revision is a new generation of each copy, which its member must report on.
  for (const [cluster, replicas] of Object.entries({ 'eu-1': 2, 'us-1': 1 })) {
    await waitFor(() => webIn(cluster), {
      until: ({ metadata, status }) => metadata.generation > status.observedGeneration,
    });
    await becomeReady(cluster, replicas);
  }
  outputOf(await rebalanced, 'rebalance');
  const { metadata, status } = await stored('web');
  expect(status).toHaveProperty('rebalanced', expect.any(String));
  expect(status.rebalanced).toBe(metadata.annotations[rebalanceAnnotation]);
});

test('a chosen cluster without its copy fails apply, --wait and placements, and is named by each', async () => {
  const apply = 'apply -n shop -f - --clusters eu-1,us-1';
  const stdin = formatManifests([configMap('half')]);
  const named = /us-1 is missing \(NamespaceNotAllowed\).*placed on 1 of 2 clusters/s;
  expect(await fed(apply, { stdin })).toMatchObject({ code: 3, stderr: expect.stringMatching(named) });
  // The command has returned, so the copy that it counted must be there.
  await fleet.member('eu-1').api.get('/api/v1/namespaces/shop/configmaps/half');
  const [waited, table] = await Promise.all([
    fed(`${apply} --wait --timeout 0`, { stdin }),
    fed('placements -n shop'),
  ]);
  expect(waited).toMatchObject({ code: 4, stderr: expect.stringMatching(named) });
  expect(table).toMatchObject({
    code: 3,
    stdout: expect.stringMatching(/half +NotReady +us-1 +- +no +NamespaceNotAllowed/),
    stderr: expect.stringMatching(named),
  });
  await fleet.controlPlane.api.delete(placementPath('shop', 'half'));
});

test('unjoin shows the move, and ends once the old copy is gone', async () => {
  const [{ code, stderr }] = await Promise.all([fed('unjoin us-1 --yes'), becomeReady('eu-1', 3)]);
  expect(stderr).toMatch(/1 replica moves to eu-1 \(\+1\).*default\/web is removed from us-1/s);
  expect(code).toBe(0);
  await expect(webIn('us-1')).rejects.toThrow('404');
  expect(stderr).toContain('default/web names us-1, so it will not be Ready');
});

test('with the hub down, a stored Ready passes for nothing, and unjoin says what stays', async () => {
  outputOf(await fed('apply -f - --weights eu-1=1', { stdin: app }), 'apply');
  await becomeReady('eu-1', 3);
  await waitFor(async () => (await stored('web')).status.conditions.every(({ status }) => status === 'True'));
  await fleet.hub.stop('SIGKILL');
  const [table, waited] = await Promise.all([
    fed('placements web'),
    fed('apply -f - --wait --timeout 100ms', { stdin: app }),
  ]);
  expect(table).toMatchObject({ code: 3, stdout: expect.stringMatching(/Unknown +eu-1 +3\/3 \(stale\)/) });
  expect(waited).toMatchObject({ code: 1, stdout: 'placement/web unchanged\n' });

  const { code, stderr } = await fed('unjoin eu-1 --yes');
  expect(stderr).toMatch(/the hub is down.*default\/web stays in eu-1/s);
  expect(code).toBe(0);
  await expect(
    fleet.controlPlane.api.get('/api/v1/namespaces/fed-system/secrets/member-eu-1'),
  ).rejects.toThrow('404');
  expect((await webIn('eu-1')).spec.replicas).toBe(3);
});

test('a control plane without admission policies gets the rest of the hub, and is told', async () => {
  // As before Kubernetes 1.30.
  const apiServerFlags = [
    '--runtime-config=admissionregistration.k8s.io/v1/validatingadmissionpolicies=false',
    '--disable-admission-plugins=ValidatingAdmissionPolicy',
  ];
  const old = await fleet.startCluster({ name: 'old', controllers: false, apiServerFlags });
  const init = await old.kubectl(['fed', 'init', '--external-hub', `localhost:${fleet.hub.apiPort}`]);
  expect(init).toMatchObject({ code: 0, stderr: expect.stringContaining('Placements are left out') });
  const { items } = await old.api.get('/apis/apiextensions.k8s.io/v1/customresourcedefinitions');
  expect(items.map(({ spec }) => spec.names.kind)).toEqual(['MemberCluster']);
});
