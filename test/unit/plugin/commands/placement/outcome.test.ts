import { expect, test } from 'vitest';
import { findObstacle, isSettled, policyGraceMs } from '../../../../../plugin/commands/placement/follow.ts';
import { outcomeOfChange } from '../../../../../plugin/commands/placement/outcome.ts';
import { outcomeOfPlacements } from '../../../../../plugin/commands/placement/placements.ts';
import { conclude } from '../../../../../plugin/output/conclusion.ts';
import { pausedAnnotation, rebalanceAnnotation } from '../../../../../shared/api/placement.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { a, old, refused, seen, snapshot, unplaced } from '../../../support/placement-snapshot.ts';

const paused = { annotations: { [pausedAnnotation]: 'true' } };
const token = { annotations: { [rebalanceAnnotation]: 'new' } };

const lacking = (reason: string) => ({ ready: 'ClustersMissing', unplaced: [unplaced(reason)] });
const none = { scheduled: 'NoClusterFits', clusters: [] };

// The columns: the state, what `apply` does (or that it follows on), what `--wait` does, and the exit code of `placements`.
test.each([
  ['all is well', {}, 'Ready', 0, 'passes', 0],
  ['a cluster is hidden from the user', { live: [] }, 'Ready', 0, 'passes', 0],
  ['a hidden cluster is away', { ...a('Stale', { stale: true }), live: [] }, 'Stale', 3, 'waits', 3],
  ['pods are starting', a('ReplicasNotReady', { readyReplicas: 0 }), 'NotReady', 0, 'waits', 0],
  ['a readiness is unknown', { ready: 'ReadinessUnknown' }, 'NotReady', 0, 'waits', 0],
  ['a Job has failed', a('Failed', { needsAction: true }), 'NotReady', 0, 'fails', 0],
  ['a write is under way', a('NotApplied', { applied: false }), 'NotReady', 'follows', 'waits', 3],
  ['a member refuses', refused, 'NotReady', 3, 'fails', 3],
  [
    'an earlier spec was refused',
    { ...refused, metadata: { generation: 3 } },
    'Pending',
    'follows',
    'waits',
    3,
  ],
  ['an earlier token was Ready', { metadata: token, rebalanced: 'old' }, 'Pending', 'follows', 'waits', 3],
  ['an earlier token was refused', { ...refused, metadata: token }, 'Pending', 'follows', 'waits', 3],
  ['a cluster has just gone', { live: seen({ a: 'TunnelDown' }) }, 'Stale', 3, 'waits', 3],
  ['a cluster has just returned', a('Stale', { stale: true }), 'Stale', 'follows', 'waits', 3],
  ['a cluster is not in the fleet', lacking('NotInFleet'), 'NotReady', 3, 'fails', 3],
  ['a cluster lacks the namespace', lacking('NamespaceNotAllowed'), 'NotReady', 3, 'fails', 3],
  ['a cluster is unreachable', lacking('Unreachable'), 'NotReady', 3, 'waits', 3],
  ['a Ready overlooks a cluster', { unplaced: [unplaced('NotInFleet')] }, 'NotReady', 3, 'fails', 3],
  ['max leaves a cluster out', { unplaced: [unplaced('OverMax')] }, 'Ready', 0, 'passes', 0],
  ['a cluster has failed over', { unplaced: [unplaced('FailedOver')] }, 'Ready', 0, 'passes', 0],
  ['no cluster fits', none, 'NotReady', 3, 'fails', 3],
  ['none fits in an outage', { ...none, unplaced: [unplaced('Unreachable')] }, 'NotReady', 3, 'waits', 3],
  ['an old copy is going', old({}), 'NotReady', 0, 'waits', 0],
  ['an old copy cannot go', old({ needsAction: true }), 'NotReady', 0, 'fails', 0],
  ['an old copy is newer', old({ newerRevision: 9 }), 'NotReady', 3, 'fails', 3],
  ['a copy is newer', a('NotApplied', { applied: false, newerRevision: 9 }), 'NotReady', 3, 'fails', 3],
  ['the spec is invalid', { scheduled: 'InvalidSpec' }, 'NotReady', 3, 'fails', 3],
  ['it is not admitted', { scheduled: 'NotAdmitted' }, 'NotReady', 3, 'fails', 3],
  [
    'a rebalance may admit it',
    { scheduled: 'NotAdmitted', metadata: token },
    'Pending',
    'follows',
    'waits',
    3,
  ],
  ['the policy may be new', { scheduled: 'PolicyMissing' }, 'NotReady', 'follows', 'waits', 3],
  ['it is paused', { metadata: paused, scheduled: 'Paused' }, 'Paused', 3, 'fails', 0],
  [
    'it is paused with no cluster',
    { ...none, metadata: paused, scheduled: 'Paused' },
    'Paused',
    3,
    'fails',
    3,
  ],
  ['the pause is new', { metadata: paused }, 'Paused', 3, 'fails', 3],
  [
    'a spec waits in a pause',
    { metadata: paused, scheduled: 'Paused', scheduledGeneration: 1 },
    'Paused',
    3,
    'fails',
    3,
  ],
  ['the pause has just ended', { scheduled: 'Paused' }, 'Pending', 'follows', 'waits', 3],
  ['the hub is down', { live: new FedError('HubDown', 'down') }, 'Unknown', 3, 'waits', 3],
  [
    'it is paused with no hub',
    { metadata: paused, live: new FedError('HubDown', '') },
    'Paused',
    3,
    'fails',
    3,
  ],
])('when %s', (_, situation, ...expected) => {
  const each = snapshot(situation);
  expect([
    each.health.state,
    isSettled(each, 0) ? conclude(outcomeOfChange(each)).code : 'follows',
    findObstacle(each, 0) ? 'fails' : each.health.state === 'Ready' ? 'passes' : 'waits',
    conclude(outcomeOfPlacements([each], each.live)).code,
  ]).toEqual(expected);
  // A change that is still being followed when the time runs out must not pass.
  expect(conclude(outcomeOfChange(each)).code).toBe(expected[1] === 0 ? 0 : 3);
});

test('a policy that stays missing ends the wait', () => {
  const each = snapshot({ scheduled: 'PolicyMissing', metadata: token });
  expect([isSettled(each, policyGraceMs), findObstacle(each, policyGraceMs)]).toEqual([
    true,
    'PolicyMissing',
  ]);
});
