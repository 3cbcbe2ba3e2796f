import { expect, test } from 'vitest';
import { formatPath } from '../../../../shared/kube/compare-fields.ts';
import { compareCopies, type Copy } from '../../../../shared/placement/compare-copies.ts';

let serial = 0;
function copy(kind: string, rest: object, metadata: object = {}): Copy {
  const own = {
    uid: `u${++serial}`,
    resourceVersion: `${serial}`,
    generation: serial,
    managedFields: [{ manager: `m${serial}` }],
  };
  return { object: { apiVersion: 'v1', kind, metadata: { name: 'a', ...own, ...metadata }, ...rest } };
}
const differences = (...copies: Copy[]) =>
  compareCopies(copies).map(({ path, values }) => [
    formatPath(path),
    ...values.map((each) => ('value' in each ? each.value : `<${each.placeholder}>`)),
  ]);

const lastApplied = 'kubectl.kubernetes.io/last-applied-configuration';
const applied = (spec: object) => ({ annotations: { [lastApplied]: JSON.stringify({ spec }) } });
const ports = (nodePort: number) => ({ ports: [{ port: 80, protocol: 'TCP', nodePort }] });
const nodePort = '.spec.ports[port=80,protocol=TCP].nodePort';
const pair = [{ name: 'a' }, { name: 'b' }];

test.each<[string, (id: string) => Copy]>([
  ['a status', (id) => copy('Pod', { status: { podIP: id } })],
  [
    'a node and a token volume',
    (id) => copy('Pod', { spec: { nodeName: id, volumes: [{ name: `kube-api-access-${id}` }] } }),
  ],
  ['the UID of an owner', (id) => copy('Pod', {}, { ownerReferences: [{ name: 'web', uid: id }] })],
  [
    'a bound volume',
    (id) => copy('PersistentVolumeClaim', { spec: { volumeName: `pvc-${id}` } }, { uid: id }),
  ],
  [
    'a revision',
    (id) => copy('Deployment', {}, { annotations: { 'deployment.kubernetes.io/revision': id } }),
  ],
  [
    "a Placement's marks",
    (id) => copy('ConfigMap', {}, id === 'xxxxx' ? { labels: { 'kubectl-fed.dev/placement-uid': id } } : {}),
  ],
  [
    'a null time',
    (id) =>
      copy('Deployment', {
        spec: { template: { metadata: id === 'xxxxx' ? { creationTimestamp: null } : {} } },
      }),
  ],
  [
    'the order of containers',
    (id) => copy('Pod', { spec: { containers: id === 'xxxxx' ? pair : pair.toReversed() } }),
  ],
])('%s is no difference', (_, make) => {
  expect(differences(make('xxxxx'), make('yyyyy'))).toEqual([]);
});

test.each<[string, Copy, Copy, unknown[]]>([
  [
    'the order of init containers',
    copy('Pod', { spec: { initContainers: pair } }),
    copy('Pod', { spec: { initContainers: pair.toReversed() } }),
    ['.spec.initContainers', ['a', 'b'], ['b', 'a']],
  ],
  [
    'any order in a custom kind',
    copy('Proxy', { apiVersion: 'example.com/v1', spec: { ports: pair } }),
    copy('Proxy', { apiVersion: 'example.com/v1', spec: { ports: pair.toReversed() } }),
    ['.spec.ports', ['a', 'b'], ['b', 'a']],
  ],
  [
    'the API version',
    copy('A', { apiVersion: 'x.io/v1' }),
    copy('A', { apiVersion: 'x.io/v2' }),
    ['.apiVersion', 'x.io/v1', 'x.io/v2'],
  ],
  [
    'a cluster IP that was chosen',
    copy('Service', { spec: { clusterIP: '10.0.0.10' } }, applied({ clusterIP: '10.0.0.10' })),
    copy('Service', { spec: { clusterIP: '10.0.7.7' } }),
    ['.spec.clusterIP', '10.0.0.10', '<allocated>'],
  ],
  [
    'a node port with no record of who set it',
    copy('Service', { spec: ports(1) }, { managedFields: undefined }),
    copy('Service', { spec: ports(2) }, { managedFields: undefined }),
    [nodePort, 1, 2],
  ],
  [
    'a default storage class',
    copy('PersistentVolumeClaim', { spec: { storageClassName: 'gp2' } }, applied({})),
    copy('PersistentVolumeClaim', { spec: { storageClassName: 'gp3' } }, applied({})),
    ['.spec.storageClassName', 'gp2', 'gp3'],
  ],
  [
    'a deletion',
    copy('Pod', {}),
    copy('Pod', {}, { deletionTimestamp: 't' }),
    ['.metadata.deletionTimestamp', '<unset>', 't'],
  ],
  [
    'a finalizer',
    copy('Pod', {}),
    copy('Pod', {}, { finalizers: ['f'] }),
    ['.metadata.finalizers', [], ['f']],
  ],
])('%s is a difference', (_, first, second, expected) => {
  expect(differences(first, second)).toEqual([expected]);
});

test('a node port that one author chose is the same as an equal one that was allocated', () => {
  expect(
    differences(copy('Service', { spec: ports(1) }, applied(ports(1))), copy('Service', { spec: ports(1) })),
  ).toEqual([]);
});

test("the hub's copy of a Service does not make its node port a chosen one", () => {
  const remembered = {
    ...copy('Service', { spec: ports(1) }, { managedFields: undefined }),
    isRemembered: true,
  };
  expect(differences(remembered, copy('Service', { spec: ports(2) }))).toEqual([]);
});

test("a Secret's values are numbered, wherever they are kept", () => {
  const secret = (password: string) =>
    copy(
      'Secret',
      { type: 'Opaque', data: { password } },
      { annotations: { [lastApplied]: password, original: password } },
    );
  expect(differences(secret('one'), secret('two'), secret('one'), copy('Secret', { type: 'other' }))).toEqual(
    [
      ['.data.password', '<secret 1>', '<secret 2>', '<secret 1>', '<unset>'],
      ['.metadata.annotations.original', '<secret 1>', '<secret 2>', '<secret 1>', '<unset>'],
      ['.type', 'Opaque', 'Opaque', 'Opaque', 'other'],
    ],
  );
});
