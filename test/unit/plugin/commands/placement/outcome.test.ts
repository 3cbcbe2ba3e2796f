import { Readable } from 'node:stream';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { findObstacle, isSettled, policyGraceMs } from '../../../../../plugin/commands/placement/follow.ts';
import { snapshotOf } from '../../../../../plugin/commands/placement/health.ts';
import { outcomeOfChange } from '../../../../../plugin/commands/placement/outcome.ts';
import {
  outcomeOfPlacements,
  tabulatePlacements,
} from '../../../../../plugin/commands/placement/placements.ts';
import { chooseRebalanceToken } from '../../../../../plugin/commands/placement/rebalance.ts';
import { conclude } from '../../../../../plugin/output/conclusion.ts';
import {
  pausedAnnotation,
  rebalanceAnnotation,
  rollbackPrefix,
} from '../../../../../shared/api/placement.ts';
import { FedError } from '../../../../../shared/base/errors.ts';

const seen = (states: Record<string, string>) =>
  Object.entries(states).map(([name, state]) => ({ metadata: { name }, status: { state } }));
const bound = (name: string, more = {}) => ({ name, replicas: 1, readyReplicas: 1, applied: true, ...more });
const unplaced = (reason: string, name = 'b') => ({ name, reason, message: `it is ${reason}` });
const paused = { annotations: { [pausedAnnotation]: 'true' } };
const token = { annotations: { [rebalanceAnnotation]: 'new' } };

/** A Placement that is Ready in `a`, but for what is given. `scheduled` and `ready` are the conditions' reasons. */
function look({
  metadata = {},
  scheduled = 'Scheduled',
  ready = scheduled === 'Scheduled' ? 'Ready' : scheduled,
  live = seen({ a: 'Ready', b: 'Offline' }),
  ...status
}: Record<string, unknown> = {}) {
  const conditions = Object.entries({ Scheduled: scheduled, Applied: 'Applied', Ready: ready }).map(
    ([type, reason]) => ({ type, status: reason === type ? 'True' : 'False', reason, message: reason }),
  );
  const placement = {
    metadata: { namespace: 'shop', name: 'web', generation: 2, ...(metadata as object) },
    status: { observedGeneration: 2, scheduledGeneration: 2, clusters: [bound('a')], conditions, ...status },
  };
  return snapshotOf(placement, live);
}

const a = (ready: string, more: object) => ({ ready, clusters: [bound('a', more)] });
const lacking = (reason: string) => ({ ready: 'ClustersMissing', unplaced: [unplaced(reason)] });
const old = (more: object) => ({ ready: 'OldCopiesRemain', oldCopies: [{ name: 'b', ...more }] });
const none = { scheduled: 'NoClusterFits', clusters: [] };
const refused = a('NotApplied', { applied: false, needsAction: true });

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
  const each = look(situation);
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
  const each = look({ scheduled: 'PolicyMissing', metadata: token });
  expect([isSettled(each, policyGraceMs), findObstacle(each, policyGraceMs)]).toEqual([
    true,
    'PolicyMissing',
  ]);
});

test('a cluster that one Placement has and another lacks is missing', () => {
  const looks = [look(refused), look()];
  expect(conclude(outcomeOfPlacements(looks, looks[0].live))).toMatchObject({
    code: 3,
    lines: [expect.stringContaining('a is missing'), expect.stringContaining('shop/web')],
  });
});

test('on a terminal, only a yes gives a token that rolls back', async () => {
  onTestFinished(() => void vi.restoreAllMocks());
  vi.spyOn(process.stderr, 'write').mockReturnValue(true);
  const answer = (line: string) => {
    vi.spyOn(process, 'stdin', 'get').mockReturnValue(Object.assign(Readable.from([line]), { isTTY: true }));
    return chooseRebalanceToken(look(old({ newerRevision: 9 })).placement);
  };
  await expect(answer('\n')).rejects.toThrow('nothing is changed');
  expect(await answer('y\n')).toMatch(new RegExp(`^${rollbackPrefix}`));
});

describe('the table', () => {
  const names = Array.from({ length: 60 }, (_, index) => `prod-eu-${index}`);
  const message = 'it lacks shop in its --edit-namespaces';
  const crowded = (name: string) =>
    look({
      metadata: { name },
      ...a('ClustersMissing', { message: `Role/wide: ${'it is forbidden '.repeat(12)}here` }),
      unplaced: names.map((cluster) => ({ name: cluster, reason: 'NamespaceNotAllowed', message })),
    });
  const table = (each: ReturnType<typeof look>, width = Infinity) =>
    [...tabulatePlacements([each], { hasNamespace: true, width })].join('').trimEnd().split('\n');

  test.each(['web', 'a-placement-with-a-long-name'])('of %s fits 100 columns and loses no word', (name) => {
    const lines = table(crowded(name), 100);
    expect(lines.filter((line) => line.length > 100)).toEqual([]);
    expect(lines.join('\n').match(/prod-eu-\d+ +- +no\s+NamespaceNotAllowed/g)).toHaveLength(60);
    expect(lines.join(' ').match(/--edit-namespaces/g)).toHaveLength(1);
    expect(lines.join(' ').replaceAll(/ +/g, ' ')).toContain(`${'it is forbidden '.repeat(12)}here`);
  });

  test('keeps a long word within the width', () => {
    const lines = table(look(a('NotApplied', { message: `run: ${'x'.repeat(70)}` })), 100);
    expect(lines.at(-1)).toBe(`  run: ${'x'.repeat(70)}`);
  });

  test('has one whole line for each row in a pipe', () => {
    const lines = table(crowded('web'));
    expect([lines.length, lines.filter((line) => line.endsWith(message)).length]).toEqual([62, 60]);
  });

  test('is followed by two lines for 60 missing clusters', () => {
    expect(conclude(outcomeOfPlacements([crowded('web')], [])).lines).toEqual([
      expect.stringMatching(/^warning: (prod-eu-\d+,? ){5}and 55 more are missing/),
      'warning: placed on 1 of 61 clusters',
    ]);
  });

  test.each(['Failed', 'ReadinessUnknown'])('says %s plainly', (ready) => {
    expect(table(look({ ready }))[1]).toMatch(new RegExp(`web +${ready} +a`));
  });

  test("shows what is kept, and makes a cluster's text inert", () => {
    const lines = table(look(a('Ready', { kept: ['PersistentVolumeClaim/data'], message: 'x\n\u001B[2J' })));
    expect(lines).toHaveLength(2);
    expect(lines[1]).toMatch(/^[ -~]+it keeps PersistentVolumeClaim\/data$/);
  });
});
