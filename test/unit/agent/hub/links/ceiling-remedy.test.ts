import { expect, test } from 'vitest';
import { attemptRemedy } from '../../../../../agent/hub/links/ceiling-remedy.ts';

const remedy = (attempt) =>
  attemptRemedy({ metadata: { name: 'eu-1' } }, { verb: 'list', group: '', resource: 'secrets', ...attempt });

test.each([
  ['shop', 'shop'],
  [undefined, 'NAMESPACE'],
])(
  'the hint for the Secrets of namespace %s says what it opens, and offers only a Role',
  (namespace, shown) => {
    expect(remedy({ namespace })).toMatch(
      new RegExp(`opens every password.*kubectl -n ${shown} create role `),
    );
    expect(remedy({ namespace })).not.toContain('clusterrole');
  },
);

test.each(['kube-system', 'fed-agent'])('no command is offered for the Secrets of %s', (namespace) => {
  expect(remedy({ namespace })).toContain('control of the whole cluster');
  expect(remedy({ namespace })).not.toContain('kubectl');
});

test('the hint for a write says that an edit namespace opens its Secrets', () => {
  expect(remedy({ verb: 'create', resource: 'pods', namespace: 'shop' })).toMatch(
    /opens the Secrets .*--edit-namespaces shop /,
  );
});

test('other resources are still offered across the cluster', () => {
  expect(remedy({ resource: 'runtimeclasses', group: 'node.k8s.io' })).toContain(
    'kubectl create clusterrole ',
  );
});

test.each([
  ['exec', 'lab', /opens the Secrets .*--debug-namespaces bank,lab /],
  ['ephemeralcontainers', 'shop', /--debug-namespaces bank,shop /],
  ['attach', 'bank', /restore the binding: kubectl fed join eu-1 --member-context/],
  ['exec', 'fed-agent', /which --debug-namespaces never opens$/],
  ['eviction', 'bank', /--edit-namespaces shop,bank /],
])('the hint for pods/%s in %s offers the least that allows it', (subresource, namespace, hint) => {
  const cluster = {
    metadata: { name: 'eu-1' },
    spec: { editNamespaces: ['shop'], debugNamespaces: ['bank'] },
  };
  expect(
    attemptRemedy(cluster, { verb: 'create', group: '', resource: 'pods', subresource, namespace }),
  ).toMatch(hint);
});

test('a read of a subresource is no reason to offer writes', () => {
  expect(remedy({ verb: 'get', resource: 'pods', subresource: 'resize', namespace: 'shop' })).toMatch(
    /get pods\/resize; only a role for .* can allow it$/,
  );
});
