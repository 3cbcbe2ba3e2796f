import { expect, test } from 'vitest';
import { readGrant, renderGrant } from '../../../../../plugin/commands/setup/grant.ts';
import { clusterNamePattern } from '../../../../../shared/api/names.ts';
import { refusal } from '../../../support/refusal.ts';

test('different grants never share a name, and the same grant always does', () => {
  const nameOf = (flags: object) => renderGrant(readGrant(flags))[0].metadata.name;
  const long = 'a'.repeat(300);
  const names = [
    ...['a:b', 'a@b', 'A:b', 'a-b', '李', '王', `${long}1`, `${long}2`].map((user) => ({ user })),
    ...[{ namespace: 'x' }, { clusters: ['x'] }, { clusters: ['x', 'y'] }, { edit: true }].map((scope) => ({
      user: 'a:b',
      ...scope,
    })),
    { group: 'a:b' },
  ].map(nameOf);
  expect(new Set(names).size).toBe(names.length);
  for (const name of names) expect(name).toMatch(clusterNamePattern);
  expect(names).toContain(nameOf({ user: 'a:b', clusters: ['y', 'x', 'y'] }));
});

test.each([
  [{}, /one of --user/],
  [{ user: '' }, /one of --user/],
  [{ user: 'a', group: 'b' }, /one of --user/],
  [{ user: 'a\nb' }, /control character/],
  [{ user: 'a', namespace: '' }, /not a namespace name/],
  [{ user: 'a', clusters: [] }, /--clusters is empty/],
  [{ user: 'a', clusters: ['eu-*'] }, /no patterns/],
])('the grant %j is refused', (flags, message) => {
  expect(() => readGrant(flags)).toThrow(refusal(message));
});
