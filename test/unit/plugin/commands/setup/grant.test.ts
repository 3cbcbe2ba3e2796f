import { expect, test } from 'vitest';
import { readGrants, renderGrant } from '../../../../../plugin/commands/setup/grant.ts';
import { clusterNamePattern } from '../../../../../shared/api/names.ts';
import { refusal } from '../../../support/refusal.ts';

test('different grants never share a name, and the same grant always does', () => {
  const nameOf = (flags: object) => renderGrant(readGrants(flags)[0])[0].metadata.name;
  const long = 'a'.repeat(300);
  const names = [
    ...['a:b', 'a@b', 'A:b', 'a-b', '李', '王', `${long}1`, `${long}2`].map((user) => ({ user: [user] })),
    ...[
      { namespace: ['x'] },
      { clusters: ['x'] },
      { clusters: ['x', 'y'] },
      { edit: true },
      { debug: true },
    ].map((scope) => ({
      user: ['a:b'],
      ...scope,
    })),
    { group: ['a:b'] },
    ...['a:b', 'c:b'].map((account) => ({ serviceaccount: [account] })),
  ].map(nameOf);
  expect(new Set(names).size).toBe(names.length);
  for (const name of names) expect(name).toMatch(clusterNamePattern);
  expect(names).toContain(nameOf({ user: ['a:b'], clusters: ['y', 'x', 'y'] }));
});

test('a grant of 0.1.0 keeps its name, by which it is taken back', () => {
  const [grant] = readGrants({ user: ['bob'], namespace: ['default'], clusters: ['eu-2'], edit: true });
  expect(renderGrant(grant)[0].metadata.name).toBe('fed-grant-bob-5ee16b161129489c');
});

test('a grant of several namespaces is the grant of each, so that one can be taken back', () => {
  const objectsOf = (...namespace: string[]) =>
    readGrants({ user: ['a'], debug: true, namespace }).flatMap(renderGrant);
  expect(objectsOf('y', 'x', 'y')).toEqual([...objectsOf('x'), ...objectsOf('y')]);
});

test.each([
  [{}, /one of --user/],
  [{ user: [''] }, /one of --user/],
  [{ user: ['a'], group: ['b'] }, /one of --user/],
  [{ user: ['a', 'b'] }, /given once/],
  [{ user: ['a\nb'] }, /control character/],
  [{ user: ['a'], namespace: [] }, /--namespace is empty/],
  [{ user: ['a'], namespace: ['shop', '*'] }, /not a namespace name/],
  [{ user: ['a'], serviceaccount: ['ci:bot'] }, /one of --user/],
  [{ serviceaccount: ['bot'] }, /not NAMESPACE:NAME/],
  [{ serviceaccount: ['system:serviceaccount:ci:bot'] }, /not NAMESPACE:NAME/],
  [{ user: ['a'], clusters: [] }, /--clusters is empty/],
  [{ user: ['a'], clusters: ['eu-*'] }, /no patterns/],
])('the grant %j is refused', (flags, message) => {
  expect(() => readGrants(flags)).toThrow(refusal(message));
});
