import { expect, test } from 'vitest';
import { evaluateJoin } from '../../../../../agent/hub/links/enrolments.ts';
import { hashJoinToken } from '../../../../../shared/api/enrolment.ts';

const now = Date.parse('2030-01-01T00:00:00Z');
const request = { name: 'eu-1', token: 'fed_true', publicKey: 'key', clusterUID: 'uid' };
const open = { tokenHash: hashJoinToken('eu-1', 'fed_true'), tokenExpires: '2030-01-01T00:00:01Z' };
const bound = { publicKey: 'key', clusterUID: 'uid' };
const otherKey = { ...bound, publicKey: 'other' };
const otherCluster = { publicKey: 'other', clusterUID: 'other' };

test.each([
  ['a first join', open, undefined, 'bind'],
  ['a join is repeated after its token was spent', bound, 'eu-1', 'bound'],
  ['the same cluster brings a new key and a new token', { ...open, ...otherKey }, 'eu-1', 'bind'],
])('%s', (_, enrolment, boundAs, type) => {
  expect(evaluateJoin(request, enrolment, boundAs, now)).toEqual({ type });
});

test.each([
  ['the token is wrong', { ...open, tokenHash: hashJoinToken('eu-1', 'x') }, 'TokenRejected', 'claimant'],
  [
    "the token is another name's",
    { ...open, tokenHash: hashJoinToken('us-1', 'fed_true') },
    'TokenRejected',
    'claimant',
  ],
  ['no token was made', {}, 'TokenRejected', 'claimant'],
  ['the same cluster brings a new key and a used token', otherKey, 'TokenRejected', 'claimant'],
  ['another cluster brings a used token', otherCluster, 'TokenRejected', 'outsider'],
  [
    'another cluster brings a copy of the key',
    { ...bound, clusterUID: 'other' },
    'TokenRejected',
    'outsider',
  ],
  [
    'the token expires this instant',
    { ...open, tokenExpires: '2030-01-01T00:00:00Z' },
    'TokenRejected',
    'holder',
  ],
  ['the expiry is absent', { tokenHash: open.tokenHash }, 'TokenRejected', 'holder'],
  ['the expiry is no date', { ...open, tokenExpires: 'never' }, 'TokenRejected', 'holder'],
  ['another cluster brings a true token', { ...open, ...otherCluster }, 'NameTaken', 'holder'],
])('%s', (_, enrolment, code, who) => {
  expect(evaluateJoin(request, enrolment, undefined, now)).toMatchObject({
    type: 'refused',
    error: { code },
    who,
  });
});

test('a joined cluster asks for a second name', () => {
  expect(evaluateJoin(request, open, 'us-1', now)).toMatchObject({
    error: { code: 'AlreadyJoined', message: expect.stringContaining('kubectl fed unjoin us-1') },
  });
});

test('without the token, unknown, open and bound names get the same answer', () => {
  const messages = [{}, open, otherCluster].map((enrolment) => {
    const outcome = evaluateJoin({ ...request, token: 'guess' }, enrolment, 'us-1', now);
    return outcome.type === 'refused' && outcome.error.message;
  });
  expect([...new Set(messages)]).toEqual([expect.not.stringContaining('us-1')]);
  expect(messages[0]).toContain('wrong or used');
});
