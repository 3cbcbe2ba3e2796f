import { expect, test } from 'vitest';
import { RbacAuthorizer } from '../../../../../../agent/hub/apiserver/auth/rbac.ts';
import { FedError } from '../../../../../../shared/base/errors.ts';

const caller = { user: 'alice', uid: '7', groups: ['sre', 'a,b'], extra: { scopes: ['read'] } };
const pods = { verb: 'list', resource: 'pods', namespace: 'shop' } as const;

const proxy = { group: 'query.kubectl-fed.dev', resource: 'clusters', subresource: 'proxy', verb: 'create' };

/** `authorise` gives the status of each review, and `mayProxy` the answer to those about clusters/proxy. */
function rightsWith(authorise, mayProxy = (_attributes) => true) {
  const asked = [];
  const json = async ({ body: { spec } }) => {
    asked.push(spec);
    if (spec.resourceAttributes.resource === 'clusters' && spec.resourceAttributes.subresource)
      return { status: { allowed: mayProxy(spec.resourceAttributes) } };
    return { status: await authorise(spec.resourceAttributes) };
  };
  return { asked, rights: new RbacAuthorizer({ json }, caller, new AbortController().signal) };
}

const allowedIn = (rights: RbacAuthorizer, access) =>
  Promise.all(['eu-1', 'us-1'].map((cluster) => rights.allows(cluster, access)));

test('a right for every cluster costs two reviews, which carry the whole caller', async () => {
  const { rights, asked } = rightsWith(() => ({ allowed: true }));
  expect(await allowedIn(rights, pods)).toEqual([true, true]);
  expect(asked).toEqual([
    { ...caller, resourceAttributes: { ...pods, group: 'members.kubectl-fed.dev' } },
    { ...caller, resourceAttributes: proxy },
  ]);
});

test('a grant names one cluster, and the others cost one review each', async () => {
  const { rights, asked } = rightsWith(
    ({ name }) => ({ allowed: name === 'eu-1' }),
    ({ name }) => name === 'eu-1',
  );
  expect(await allowedIn(rights, pods)).toEqual([true, false]);
  expect(asked.flatMap(({ resourceAttributes }) => resourceAttributes.name ?? [])).toEqual([
    'eu-1',
    'us-1',
    'eu-1',
  ]);
  expect(rights.refusal('us-1', pods)).not.toContain('clusters/proxy');
  expect(rights.explainHidden()).toBeUndefined();
});

test('a wildcard rule opens only the clusters with create on clusters/proxy, and the refusal says so', async () => {
  const { rights } = rightsWith(
    () => ({ allowed: true }),
    ({ name }) => name === 'eu-1',
  );
  expect(await allowedIn(rights, pods)).toEqual([true, false]);
  expect([await rights.maySee('eu-1'), await rights.maySee('us-1')]).toEqual([true, false]);
  const aboutAll = [rights.refusal('', pods), rights.visibilityRefusal(), rights.explainHidden().message];
  for (const message of [rights.refusal('us-1', pods), rights.visibilityRefusal('us-1'), ...aboutAll])
    expect(message).toContain('"create" on clusters/proxy');
  expect(aboutAll.join()).not.toContain('us-1');
});

test.each([
  [{ resource: 'secrets' }, /"use", which opens every password.*one namespace \(-n shop\)/],
  [{ resource: 'secrets', namespace: undefined }, /one namespace \(-n NAMESPACE\)/],
  [{ verb: 'create' }, /grant --edit -n shop \(.*Secrets/],
  [{ verb: 'get', subresource: 'exec', namespace: '$(id)' }, /grant --debug -n NAMESPACE \(.*Secrets/],
])('the hint for %j says what it opens, in one namespace', (access, hint) => {
  expect(rightsWith().rights.refusal('eu-1', { ...pods, ...access })).toMatch(hint);
});

test('a right in one namespace is not reused for another, or for all', async () => {
  const { rights } = rightsWith(({ namespace }) => ({ allowed: namespace === 'shop' }));
  expect(await rights.allows('eu-1', pods)).toBe(true);
  expect(await rights.allows('eu-1', { ...pods, namespace: 'bank' })).toBe(false);
  expect(await rights.allows('eu-1', { ...pods, namespace: undefined })).toBe(false);
});

test.each([
  ['secrets', ['list'], false],
  ['Secrets', ['list'], false],
  ['secrets', ['use'], false],
  ['secrets', ['list', 'use'], true],
  ['sealedsecrets.bitnami.com', ['list'], true],
])('%s with the verbs %j', async (resource, verbs, allowed) => {
  const { rights } = rightsWith(({ verb }) => ({ allowed: verbs.includes(verb) }));
  expect(await rights.allows('eu-1', { ...pods, resource })).toBe(allowed);
});

test.each([
  ['a review gets no answer', () => Promise.reject(new FedError('Timeout', 'no answer'))],
  ['the hub may not ask for reviews', () => Promise.reject(new FedError('Forbidden', 'no'))],
  ['an authoriser is down', () => ({ allowed: false, evaluationError: 'webhook down' })],
])('%s, which fails the request and hides no cluster', async (_, authorise) => {
  const { rights } = rightsWith(authorise);
  await expect(rights.allows('eu-1', pods)).rejects.toMatchObject({ code: 'APIError' });
  await expect(rights.maySee('eu-1')).rejects.toMatchObject({ code: 'APIError' });
});

test.each([true, false])('one authoriser is down, and another answers %s', async (allowed) => {
  const { rights } = rightsWith(() => ({ allowed, denied: !allowed, evaluationError: 'webhook down' }));
  expect(await rights.allows('eu-1', pods)).toBe(allowed);
});

test.each(['exec', 'attach', 'portforward', 'proxy', 'token'])(
  'the subresource %s needs use',
  async (subresource) => {
    const allowedWith = (verbs) =>
      rightsWith((asked) => ({
        allowed: asked.subresource === subresource && verbs.includes(asked.verb),
      })).rights.allows('eu-1', { ...pods, verb: 'get', subresource });
    expect(await Promise.all([['get'], ['use'], ['get', 'use']].map(allowedWith))).toEqual([
      false,
      false,
      true,
    ]);
  },
);
