import { expect, test } from 'vitest';
import { link, linksFor, standardName } from '../../../../../../agent/hub/apiserver/merged/links.ts';
import { fakeMember, fleetOf, plain, pods } from '../../../../support/merged-lab.ts';

const links = { nodeSeparator: '@' } as const;
const k9s = linksFor({ 'user-agent': 'k9s/v0.0.0 (linux/amd64) kubernetes/$Format' });
const label = { 'kubectl-fed.dev/cluster': 'eu' };

function linked(qualified: string, fields: object, how = links) {
  const [plural, ...group] = qualified.split('.');
  const object = { ...fields, metadata: { name: 'x', ...fields.metadata } };
  link(object, { ...pods, plural, group: group.join('.') }, 'eu', how);
  return object;
}

test.each([
  [{ 'user-agent': 'k9s.exe/v0.0.0' }, true],
  [{ 'user-agent': 'kubectl-stern/v0.0.0' }, true],
  [{ 'user-agent': 'kubectl/v1.34.3', 'kubectl-command': 'kubectl logs' }, true],
  [{ 'user-agent': 'kubectl/v1.34.3', 'kubectl-command': 'kubectl get' }, false],
  [{ 'user-agent': 'kubectl/v1.34.3', 'kubectl-command': 'kubectl wait' }, false],
  [{ 'user-agent': 'sternwheel/v1' }, false],
  [{}, false],
])('a client with %j gets linked objects: %s', (headers, isLinked) => {
  expect(linksFor(headers) !== undefined).toBe(isLinked);
});

test('a selector gains the cluster, unless it selects nothing', () => {
  const matchExpressions = [{ key: 'app', operator: 'Exists' }];
  const specOf = (what: string, selector: unknown) => linked(what, { spec: { selector } }).spec;
  expect(specOf('jobs.batch', { matchExpressions })).toEqual({
    selector: { matchExpressions, matchLabels: label },
  });
  expect(specOf('poddisruptionbudgets.policy', {})).toEqual({ selector: { matchLabels: label } });
  expect(specOf('poddisruptionbudgets.policy', null)).toEqual({ selector: null });
  expect(specOf('services', { app: 'a' })).toEqual({ selector: { app: 'a', ...label } });
  expect(specOf('services', {})).toEqual({ selector: {} });
  expect(specOf('services.serving.example', { app: 'a' })).toEqual({ selector: { app: 'a' } });
});

test("a member cannot pass its objects off as another cluster's", () => {
  const metadata = { labels: { 'kubectl-fed.dev/cluster': 'us' } };
  expect(linked('pods', { metadata, spec: { nodeName: 'n@us' } })).toEqual({
    metadata: { name: 'x@eu', labels: label },
    spec: { nodeName: 'n@us@eu' },
  });
});

test('what names no object of the cluster stays as it is', () => {
  const subjects = ['User', 'Group', 'ServiceAccount'].map((kind) => ({ kind, name: 'a' }));
  const binding = linked('rolebindings.rbac.authorization.k8s.io', { subjects });
  expect(binding.subjects.map(({ name }) => name)).toEqual(['a', 'a', 'a@eu']);
  const involvedObject = { kind: 'Namespace', name: 'shop' };
  expect(linked('events', { involvedObject }).involvedObject.name).toBe('shop');
  for (const spec of [{ nodeName: '' }, { nodeName: 7, volumes: [null, 'a', { secret: 1 }] }, 'a', null])
    expect(linked('pods', { spec: structuredClone(spec) }).spec).toEqual(spec);
});

test('k9s gets node names that are label values, and may ask by them', () => {
  const ownerReferences = [{ kind: 'Node', name: 'n' }];
  expect(linked('nodes', {}, k9s).metadata.name).toBe('x_eu');
  expect(linked('pods', { metadata: { ownerReferences }, spec: { nodeName: 'n' } }, k9s)).toMatchObject({
    metadata: { name: 'x@eu', ownerReferences: [{ name: 'n_eu' }] },
    spec: { nodeName: 'n_eu' },
  });
  expect(['n.a_eu', 'role_a@eu', 'shop'].map((name) => standardName(name, k9s))).toEqual([
    'n.a@eu',
    'role_a@eu',
    'shop',
  ]);
  expect(standardName('role_a', links)).toBe('role_a');
});

test('lists, Tables and watches link alike, and only for a client that needs it', async () => {
  const member = fakeMember('eu', ['Name']);
  member.write('x');
  const { list, watch } = fleetOf(member);
  for (const view of [plain, { ...plain, links }]) {
    const table = { ...view, table: true, include: 'Metadata' } as const;
    const objects = [
      (await list(pods, view)).items[0],
      (await list(pods, table)).rows[0].object,
      (await watch(undefined, { view })).events[0].object,
      (await watch(undefined, { view: table })).events[0].object.rows[0].object,
    ];
    for (const { metadata } of objects)
      expect([metadata.name, metadata.labels]).toEqual(['x@eu', { turn: '1', ...(view.links && label) }]);
  }
});

test('last-known rows do not prove that nothing in one cluster matches', async () => {
  const member = fakeMember('eu');
  member.remember();
  const { list } = fleetOf(member);
  expect((await list(pods, plain, { cluster: 'eu' })).items).toEqual([]);
  member.setDown(true);
  await expect(list(pods, plain, { cluster: 'eu' })).rejects.toThrow('matching pods may exist');
});
