import fc from 'fast-check';
import { expect, test } from 'vitest';
import { RbacAuthorizer } from '../../../../../agent/hub/apiserver/auth/rbac.ts';
import { listFleetRights } from '../../../../../plugin/commands/setup/fleet-rights.ts';
import { readGrants, renderGrant } from '../../../../../plugin/commands/setup/grant.ts';
import { Scope } from '../../../../../shared/base/runtime.ts';
import { fakeApi } from '../../../support/fake-api.ts';

const [members, query] = ['members.kubectl-fed.dev', 'query.kubectl-fed.dev'];
const grant = (flags: object) => readGrants(flags).flatMap(renderGrant);
const rule = (group, resources, verbs, resourceNames?) => ({
  apiGroups: [group],
  resources,
  verbs,
  resourceNames,
});
const proxy = (names?) => rule(query, ['clusters/proxy'], ['create'], names);
let count = 0;

function bound(subject: string, rules: object[], namespace?: string) {
  const [kind, name] = subject.split('/');
  const metadata = { name: `role-${count++}`, namespace };
  const roleRef = { kind: namespace ? 'Role' : 'ClusterRole', name: metadata.name };
  return [
    { metadata, rules },
    { metadata, roleRef, subjects: [{ kind, name }] },
  ];
}

const rightsIn = (objects) =>
  listFleetRights(
    objects.filter((each) => each.rules),
    objects.filter((each) => each.roleRef),
  );
const linesOf = (objects) =>
  rightsIn(objects)
    .filter(({ subject }) => subject.name !== 'system:masters')
    .map(({ subject, access, clusters, namespace, onlyWith }) =>
      [subject.name, access, clusters, namespace, ...onlyWith.map(({ name }) => `+${name}`)].join(' '),
    );

test.each([
  ['a reader', grant({ group: ['sre'] }), ['sre read * *']],
  [
    'a debugger of two namespaces',
    grant({ user: ['ann'], debug: true, namespace: ['a', 'b'], clusters: ['eu'] }),
    ['ann read,debug eu a', 'ann read,debug eu b'],
  ],
  ['an editor', grant({ serviceaccount: ['ci:bot'], edit: true }), ['ci:bot read,debug,edit * *']],
  ['an admin', bound('User/root', [rule('*', ['*'], ['*'])]), ['root read,debug,edit,secrets,proxy * *']],
  ['a wildcard reader, to whom no cluster is open', bound('User/ann', [rule('*', ['*'], ['list'])]), []],
  ['a proxy right from a Role', bound('User/ann', [rule('*', ['*'], ['*'])], 'a'), []],
  [
    'a wildcard Role beside a grant',
    [...grant({ user: ['ann'], clusters: ['eu'] }), ...bound('User/ann', [rule('*', ['*'], ['*'])], 'a')],
    ['ann read eu *', 'ann read,debug,edit,secrets,proxy eu a'],
  ],
  [
    "a right that a group's grant would complete",
    [
      ...grant({ group: ['sre'], clusters: ['eu'] }),
      ...bound('User/ann', [rule(members, ['secrets'], ['use'])], 'a'),
    ],
    ['sre read eu *', 'ann secrets eu a +sre'],
  ],
  [
    "a right that a ServiceAccount's own group completes",
    [
      ...bound('Group/system:serviceaccounts:ci', [proxy()]),
      ...['ci', 'cd'].flatMap((namespace) =>
        bound(`User/system:serviceaccount:${namespace}:bot`, [rule(members, ['pods'], ['delete'])]),
      ),
    ],
    ['ci:bot edit * *'],
  ],
  ['an empty name', bound('User/ann', [proxy(['']), rule(members, ['*'], ['get'], [''])]), ['ann read * *']],
  ['a star for a name', bound('User/ann', [proxy(), rule(members, ['*'], ['get'], ['*'])]), []],
  [
    'only the right to see',
    bound('User/ann', [proxy(), rule(query, ['clusters'], ['get'])]),
    ['ann see * *'],
  ],
])('%s', (_, objects, lines) => {
  expect(linesOf(objects)).toEqual(lines);
});

test("whatever the hub's authorizer allows is in the list", async () => {
  const some = (...values: string[]) =>
    fc.uniqueArray(fc.constantFrom(...values), { minLength: 1, maxLength: 2 });
  const anyRule = fc.record({
    apiGroups: some('*', members, query),
    resources: some('*', '*/proxy', '*/exec', 'clusters/proxy', 'pods', 'pods/exec', 'secrets'),
    verbs: some('*', 'get', 'create', 'use'),
    resourceNames: fc.option(some('', '*', 'eu', 'us'), { nil: undefined, freq: 2 }),
  });
  const subjects = ['User/ann', 'Group/sre', 'Group/dev', 'Group/system:authenticated'];
  const anyBinding = fc.tuple(
    fc.constantFrom(...subjects, 'User/bob'),
    fc.array(anyRule, { maxLength: 3 }),
    fc.constantFrom(undefined, undefined, 'shop'),
  );
  const attempts = ['eu', 'us'].flatMap((cluster) =>
    [
      ['get', 'pods', 'read'],
      ['create', 'pods', 'edit'],
      ['get', 'pods/exec', 'debug'],
      ['get', 'secrets', 'secrets'],
    ].flatMap((what) => [undefined, 'shop'].map((namespace) => [cluster, namespace, ...what])),
  );
  const matches = (values, ...wanted) => values.some((value) => value === '*' || wanted.includes(value));
  let allowed = 0;
  await fc.assert(
    fc.asyncProperty(fc.array(anyBinding, { maxLength: 6 }), async (bindings) => {
      const api = fakeApi(({ body }) => {
        const { group, verb, resource, subresource, namespace, name = '' } = body.spec.resourceAttributes;
        const names = subresource ? [`${resource}/${subresource}`, `*/${subresource}`] : [resource];
        const allows = (each) =>
          matches(each.apiGroups, group) &&
          matches(each.verbs, verb) &&
          matches(each.resources, ...names) &&
          (each.resourceNames?.includes(name) ?? true);
        const applies = ([subject, rules, where]) =>
          subjects.includes(subject) && (!where || where === namespace) && rules.some(allows);
        return { status: { allowed: bindings.some(applies) } };
      });
      const hub = new RbacAuthorizer(api, { user: 'ann' }, new Scope().signal);
      const isAnn = ({ kind, name }) => subjects.includes(`${kind}/${name}`);
      const rights = rightsIn(bindings.flatMap((binding) => bound(...binding))).filter(
        ({ subject, onlyWith }) => isAnn(subject) && (onlyWith.length === 0 || onlyWith.some(isAnn)),
      );
      for (const [cluster, namespace, verb, target, word] of attempts) {
        const [resource, subresource] = target.split('/');
        if (!(await hub.allows(cluster, { verb, resource, subresource, namespace }))) continue;
        allowed++;
        const here = rights.filter(
          (row) => matches(row.clusters, cluster) && matches([row.namespace], namespace),
        );
        expect(here.flatMap(({ access }) => access)).toContain(word);
      }
    }),
    { numRuns: 300 },
  );
  expect(allowed).toBeGreaterThan(0);
});
