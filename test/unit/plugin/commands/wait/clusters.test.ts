import { Readable } from 'node:stream';
import { expect, test } from 'vitest';
import { clusterReadiness, waitForClusters } from '../../../../../plugin/commands/wait/clusters.ts';
import { parseGoal } from '../../../../../plugin/commands/wait/goal.ts';
import { decide } from '../../../../../plugin/commands/wait/standing.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

/** The clusters' states by name. A `silent` one is Ready by the hub's word, and answers no request. */
type Poll = Record<string, string> | 'hub down';

/** The hub gives each answer once, and the last until the timeout. */
async function resultOf(
  names: string[],
  polls: Poll[],
  { goal = 'ready', hidden = 0, minClusters = undefined as number | undefined, member = {} } = {},
) {
  const clock = new ManualClock();
  let [index, states] = [0, {} as Record<string, string>];
  const fleet = {
    async clusters() {
      const poll = polls[Math.min(index++, polls.length - 1)]!;
      if (poll === 'hub down') throw new FedError('HubDown', 'why');
      states = poll;
      const items = Object.entries(poll).map(([name, state]) => ({
        metadata: { name },
        status: { state: state === 'silent' ? 'Ready' : state },
      }));
      return { items, hidden };
    },
    list: async () => ({ clusters: [{ coverage: { name: 'b', items: 0, ...member } }] }),
    async get(name: string) {
      if (states[name] === 'silent') throw new FedError('Timeout', 'why');
      return { status: 200, headers: {}, body: Readable.from(['{}']) };
    },
  };
  const task = {
    goal: parseGoal({ for: [goal] }, clusterReadiness),
    minClusters,
    timeoutMs: 5000,
    silenceMs: 1000,
    isDirect: false,
    clock,
    onProgress() {},
    report() {},
  };
  const waiting = waitForClusters(fleet as never, names, task);
  await clock.advance(5000);
  return decide(await waiting, minClusters).result;
}

test.each<[string, string, Parameters<typeof resultOf>]>([
  [
    'a cluster joins across a restart of the hub',
    'Satisfied',
    [['a'], [{}, { a: 'Pending' }, 'hub down', { a: 'Ready', b: 'Offline' }]],
  ],
  ['a cluster stays down', 'Unsatisfied', [['a'], [{ a: 'Offline' }]]],
  [
    'two are never Ready together',
    'Unsatisfied',
    [
      ['a', 'b'],
      [
        { a: 'Ready', b: 'Pending' },
        { a: 'Degraded', b: 'Ready' },
      ],
    ],
  ],
  ['the hub cannot tell', 'Unproven', [['a'], [{ a: 'Unknown' }]]],
  ['the hub has not noticed a dead link', 'Unproven', [['a'], [{ a: 'silent' }]]],
  ['the hub stays down', 'Unproven', [['a'], [{ a: 'Pending' }, 'hub down']]],
  ['a cluster is removed', 'Satisfied', [['a'], [{ a: 'Ready' }, {}], { goal: 'delete' }]],
  ['a cluster may only be hidden', 'Unproven', [['a'], [{}], { goal: 'delete', hidden: 1 }]],
  ['a cluster was removed before', 'Satisfied', [['a'], [{}], { goal: 'delete' }]],
  [
    'a member has a Cluster of that name',
    'Unproven',
    [['a'], [{}], { goal: 'delete', member: { items: 1 } }],
  ],
  ['a member may have one', 'Unproven', [['a'], [{}], { goal: 'delete', member: { reason: 'Forbidden' } }]],
  [
    'a cluster with such a namesake is removed',
    'Satisfied',
    [['a'], [{ a: 'Ready' }, {}], { goal: 'delete', member: { items: 1 } }],
  ],
  ['the fleet is empty', 'Unsatisfied', [[], [{}]]],
  ['the laggard leaves the selection', 'Unsatisfied', [[], [{ a: 'Ready', b: 'Offline' }, { a: 'Ready' }]]],
  [
    'the fleet grows to the minimum',
    'Satisfied',
    [[], [{ a: 'Ready' }, { a: 'Ready', b: 'Ready' }], { minClusters: 2 }],
  ],
])('when %s, it is %s', async (_, expected, args) => {
  expect(await resultOf(...args)).toBe(expected);
});
