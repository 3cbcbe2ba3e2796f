import { expect, test } from 'vitest';
import { findingsOf, judge } from '../../../../../plugin/commands/rotate/progress.ts';
import { conclude } from '../../../../../plugin/output/conclusion.ts';

const member = (enrolment: object, state = 'Ready', name = 'eu-1') => ({
  cluster: { metadata: { name }, status: { state } },
  enrolment: { publicKey: 'key', ...enrolment },
});
const ca = (phase: string, more = {}) => ({ phase, trustId: 'new', requested: '1', begun: '1', ...more });
const acknowledged = { trustId: 'new' };
const rekeyed = { keyRequested: '1', keyMadeFor: '1' };

function run(authority: object, members: object[], subject = 'all') {
  const progress = judge(authority, members, subject);
  return { ...progress, ...conclude({ coverage: 'none', findings: findingsOf(progress) }) };
}

test.each([
  ['both rotations are acknowledged', ca('Done'), member({ ...acknowledged, ...rekeyed }), 'CA is replaced'],
  ['only a key was replaced', {}, member(rekeyed), '1 of 1'],
  ['a cluster acknowledged and then went offline', ca('Done'), member(acknowledged, 'Offline'), 'retired'],
])('it is done when %s', (_, authority, cluster, words) => {
  const { code, complete, lines } = run(authority, [cluster]);
  expect([code, complete, lines.join()]).toEqual([0, true, expect.stringContaining(words)]);
});

test.each([
  ['nothing was requested', {}, member({}), 'no rotation'],
  ['no hub has begun the last request', ca('Done', { requested: '2' }), member(acknowledged), 'not begun'],
  ['the old root still signs', ca('Distributing'), member(acknowledged), 'still in use'],
  ['it is held', ca('Distributing', { retire: 'hold' }), member(acknowledged), 'rotate retire'],
  ['a replica has not switched', ca('Switching'), member(acknowledged), 'kubectl fed hubs'],
  ['a replica has not dropped the old root', ca('Retiring'), member(acknowledged), 'kubectl fed hubs'],
  ['the acknowledgement is of earlier roots', ca('Done'), member({ trustId: 'old' }), 'eu-1 has not'],
  ['the cluster was replaced', ca('Done'), member({ ...acknowledged, publicKey: undefined }), 'NotJoined'],
  ['the key answers an earlier request', {}, member({ ...rekeyed, keyRequested: '2' }), 'eu-1 has not'],
  ['the next key is not in use yet', {}, member({ keyRequested: '1', nextPublicKey: 'next' }), 'InProgress'],
  ['the agent is of 0.1.0', ca('Retiring'), member({ needsJoin: 'OldAgent' }), 'needs join first'],
])('it is not done when %s', (_, authority, cluster, words) => {
  const { code, complete, lines } = run(authority, [cluster]);
  expect([code, complete, lines.join()]).toEqual([3, false, expect.stringContaining(words)]);
});

test('each command answers for its own rotation', () => {
  const codes = (authority: object, cluster: object) =>
    ['ca', 'keys', 'all'].map((subject) => run(authority, [cluster], subject).code);
  expect(codes(ca('Done'), member({ ...acknowledged, keyRequested: '1' }))).toEqual([0, 3, 3]);
  expect(codes(ca('Distributing'), member(rekeyed))).toEqual([3, 0, 3]);
});

test('a command waits for the hub and for connected clusters, but not for an absent one', () => {
  const [done, absent] = [member(acknowledged), member({}, 'Offline', 'eu-2')];
  expect(run(ca('Distributing'), [done]).isMoving).toBe(true);
  expect(run(ca('Distributing'), [member({}), absent]).isMoving).toBe(true);
  expect(run(ca('Distributing', { retire: 'now' }), [done, absent]).isMoving).toBe(true);
  expect(run(ca('Distributing'), [done, absent]).isMoving).toBe(false);
  expect(run(ca('Distributing', { retire: 'hold' }), [done]).isMoving).toBe(false);
  expect(run(ca('Retiring'), [done, absent]).isMoving).toBe(false);
});
