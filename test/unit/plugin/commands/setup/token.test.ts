import { expect, test } from 'vitest';
import { readLimits, readTokenId } from '../../../../../plugin/commands/setup/reusable-token.ts';
import { runToken } from '../../../../../plugin/commands/setup/token.ts';
import { createJoinToken } from '../../../../../shared/api/enrolment.ts';
import { createReusableToken, tokenIdOf } from '../../../../../shared/api/reusable-token.ts';

const reusable = { reusable: true, clusters: ['store-*'] };

test.each<[flags: object, operands: string[], message: string]>([
  [{}, [], 'token needs NAME, --reusable, --list or --revoke ID'],
  [reusable, ['eu-1'], 'NAME and --reusable do not go together'],
  [{ list: true, revoke: 'x' }, [], '--list and --revoke do not go together'],
  [{ maxUses: '5' }, ['eu-1'], '--max-uses goes only with --reusable'],
  [{ list: true, ttl: '1h' }, [], '--ttl goes only with NAME or --reusable'],
  [{ reusable: true }, [], '--reusable needs the names'],
  [{ ...reusable, clusters: [] }, [], '--reusable needs the names'],
  [{ ...reusable, ttl: '0' }, [], '--ttl must be above 0'],
  [{ ...reusable, labels: ['env-'] }, [], 'no label to remove'],
  [{ ...reusable, labels: ['a b'] }, [], 'is not a label'],
  [{ ...reusable, editNamespaces: ['kube-system'] }, [], 'cannot have kube-system'],
  ...['0', '', '-1', '1.5', '1e3', '5001'].map((maxUses) => [{ ...reusable, maxUses }, [], 'from 1 to 5000']),
  ...['Store-*', 'store_*', '-*', '*-', 'store-[12]', `${'a'.repeat(64)}*`].map((pattern) => [
    { ...reusable, clusters: [pattern] },
    [],
    'matches no possible name',
  ]),
  [{ revoke: '' }, [], '--revoke takes the ID'],
])('token with %j and %j is refused before any request', async (flags, operands, message) => {
  await expect(runToken({ kubeconfig: 'absent', ...flags }, operands)).rejects.toMatchObject({
    code: 'Usage',
    message: expect.stringContaining(message),
  });
});

test.each(['*', '**', '*-eu', 'store-*', '*-*', 'store-?', 'eu-1', 'a*b', `${'a'.repeat(63)}*`])(
  '%s can match a name',
  (pattern) => {
    expect(readLimits({ clusters: [pattern] }).clusters).toEqual([pattern]);
  },
);

test('a token is revoked by its ID or by its text, and a one-time token has no ID', () => {
  const { id, text } = createReusableToken();
  expect([readTokenId(id), readTokenId(text), tokenIdOf(createJoinToken())]).toEqual([id, id, undefined]);
  expect(readTokenId(btoa(text))).toBe(id);
});
