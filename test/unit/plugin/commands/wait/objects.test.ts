import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import type { WatchInput } from '../../../../../plugin/client/fleet/selected-fleet.ts';
import { parseGoal } from '../../../../../plugin/commands/wait/goal.ts';
import { clearingMs, rereadMs, waitForObjects } from '../../../../../plugin/commands/wait/objects.ts';
import { decide } from '../../../../../plugin/commands/wait/standing.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { Notifier, sleep } from '../../../../../shared/base/runtime.ts';
import type { FleetQuery } from '../../../../../shared/fleet/query.ts';
import { fresh, missing, pods } from '../../../support/answers.ts';
import { ManualClock } from '../../../support/manual-clock.ts';
import { listOf } from '../../../support/watch-events.ts';

const metadata = { name: 'web', uid: 'u', generation: 1 };
const podThat = (status: string) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata,
  status: { phase: 'Running', conditions: [{ type: 'Ready', status }] },
});
const [good, bad] = [podThat('True'), podThat('False')];
const rollout = (replicas: number, reason: string) => ({
  apiVersion: 'apps/v1',
  kind: 'Deployment',
  metadata,
  status: {
    observedGeneration: 1,
    replicas,
    updatedReplicas: 1,
    availableReplicas: 1,
    conditions: [{ type: 'Progressing', reason }],
  },
});
const timeoutMs = 60_000;

/** A wait for one object. `truth` is what a read finds, and the watch hears only what `change` and `tell` say. */
function startWait(
  first: Record<string, object | undefined>,
  { goal = 'ready', minClusters = undefined as number | undefined } = {},
) {
  const clock = new ManualClock();
  const truth = new Map<string, object | 'silent' | undefined>(Object.entries(first));
  const hub = { isDown: false, readMs: 0 };
  const [events, arrivals] = [[] as WatchInput[], new Notifier()];
  const tell = (...more: object[]) => {
    events.push(...(more as WatchInput[]));
    arrivals.notify();
  };
  const select = () =>
    tell({ type: 'selected', clusters: [...truth.keys()].map((name) => ({ name, id: name })), hidden: 0 });
  const list = (cluster: string, object?: object) =>
    tell(
      { type: 'feeds', cluster, feeds: [{ key: 'pods', resource: pods }], unserved: [], failedGroups: [] },
      ...listOf(object ? [{ object }] : []).map((event) => ({ ...event, cluster, feed: 'pods' })),
    );
  select();
  for (const [cluster, object] of Object.entries(first)) list(cluster, object);

  const fleet = {
    async *watch(_query: unknown, _position: unknown, signal?: AbortSignal) {
      for (;;) {
        await arrivals.until(() => events.length > 0, signal!);
        yield events.shift()!;
      }
    },
    async list(query: FleetQuery) {
      if (hub.isDown) throw new FedError('HubDown', 'it is down');
      const found = [...truth];
      const isSlow = found.some(([, object]) => object === 'silent');
      if (isSlow || hub.readMs) await sleep(clock, isSlow ? query.timeoutMs : hub.readMs);
      const clusters = found.map(async ([name, object]) =>
        object === 'silent'
          ? missing(name, 'Timeout')
          : fresh(name, [{ rows: object ? [{ object: object as never }] : [] }], { hasNamespace: true }),
      );
      return { clusters: await Promise.all(clusters), hidden: 0 };
    },
  };
  const query = {
    targets: [{ resource: 'pods', names: ['web'] }],
    namespace: 'shop',
    table: false,
    detail: 'object' as const,
    timeoutMs: 10_000,
  };
  const task = {
    goal: parseGoal({ for: [goal] }),
    minClusters,
    timeoutMs,
    silenceMs: 10_000,
    isDirect: false,
    clock,
    onProgress() {},
    report() {},
  };
  let result = 'waiting';
  void waitForObjects(fleet, query, task).then((survey) => {
    const reasons = survey.standings.map(({ name, reason }) => `${name} ${reason}`);
    result = `${decide(survey, minClusters).result}: ${reasons.join(', ')}`;
  });
  return {
    truth,
    hub,
    tell,
    select,
    list,
    change(cluster: string, object: object, change = 'MODIFIED') {
      truth.set(cluster, change === 'DELETED' ? undefined : object);
      const bytes = gzipSync(JSON.stringify({ rows: [{ object, change }] }));
      tell({ type: 'changes', cluster, feed: 'pods', resourceVersion: '10', bytes });
    },
    async after(ms: number) {
      await clock.advance(ms);
      return result;
    },
  };
}

test('it ends with no delay once the last cluster is ready, but not while an earlier one has regressed', async () => {
  const wait = startWait({ a: good, b: bad });
  expect(await wait.after(5000)).toBe('waiting');
  wait.change('a', bad);
  wait.change('b', good);
  expect(await wait.after(5000)).toBe('waiting');
  wait.change('a', good);
  expect(await wait.after(0)).toBe('Satisfied: a Ready, b Ready');
});

test('a cluster that regresses after it has answered the confirming read does not pass', async () => {
  const wait = startWait({ a: good, b: good });
  wait.hub.readMs = 2000;
  await wait.after(1000);
  wait.change('a', bad);
  expect(await wait.after(timeoutMs + 2000)).toBe('Unsatisfied: a NotReady, b Ready');
});

test('a watch on a link that died silently proves nothing', async () => {
  const wait = startWait({ a: good, b: bad });
  await wait.after(0);
  wait.truth.set('a', 'silent');
  wait.change('b', good);
  expect(await wait.after(timeoutMs - 1)).toBe('waiting');
  expect(await wait.after(10_001)).toBe('Unproven: a Timeout, b Ready');
});

test('a read that contradicts the watch is repeated', async () => {
  const wait = startWait({ a: bad });
  await wait.after(0);
  wait.change('a', good);
  wait.truth.set('a', bad);
  expect(await wait.after(5000)).toBe('waiting');
  wait.truth.set('a', good);
  expect(await wait.after(rereadMs)).toBe('Satisfied: a Ready');
});

test('--min-clusters does not wait for a cluster that is down and not needed', async () => {
  const wait = startWait({ a: bad, b: bad }, { minClusters: 1 });
  wait.tell({ type: 'down', cluster: 'b', fault: { reason: 'Timeout', message: 'why' } });
  wait.truth.set('b', 'silent');
  wait.change('a', good);
  expect(await wait.after(900)).toBe('Satisfied: a Ready, b Timeout');
});

test('a cluster that joins must satisfy it too, and one that leaves does not let it pass', async () => {
  const wait = startWait({ a: bad });
  await wait.after(0);
  wait.truth.set('b', undefined);
  wait.select();
  wait.list('b');
  wait.change('a', good);
  expect(await wait.after(5000)).toBe('waiting');
  wait.truth.delete('b');
  wait.select();
  expect(await wait.after(timeoutMs)).toBe('Unproven: a Ready, b NotSelected');
});

test('a hub that is lost until the timeout leaves it unproven', async () => {
  const wait = startWait({ a: bad });
  wait.hub.isDown = true;
  wait.tell({ type: 'disconnected', message: 'cut' });
  expect(await wait.after(timeoutMs)).toBe('Unproven: a HubUnreachable');
});

test('a missed deadline ends it, unless a rollback clears it at once', async () => {
  const overdue = rollout(2, 'ProgressDeadlineExceeded');
  expect(await startWait({ a: overdue }).after(clearingMs)).toBe('Unsatisfied: a ProgressDeadlineExceeded');
  const wait = startWait({ a: overdue });
  await wait.after(clearingMs - 1);
  wait.change('a', rollout(1, 'NewReplicaSetAvailable'));
  expect(await wait.after(0)).toBe('Satisfied: a RolledOut');
});

test.each([
  [0, 'ready', 'Satisfied: a Succeeded'],
  [3600, 'ready', 'Unsatisfied: a NotFound'],
  [0, 'delete', 'Satisfied: a Absent'],
])(
  'a completed Job with a TTL of %i s is deleted after 1 s, for %s',
  async (ttlSecondsAfterFinished, goal, expected) => {
    const job = { apiVersion: 'batch/v1', kind: 'Job', metadata, spec: { ttlSecondsAfterFinished } };
    const wait = startWait({ a: job }, { goal });
    await wait.after(0);
    const conditions = [{ type: 'Complete', status: 'True', lastTransitionTime: '2030-01-01T10:00:00Z' }];
    wait.change(
      'a',
      {
        ...job,
        metadata: { ...metadata, deletionTimestamp: '2030-01-01T10:00:01Z' },
        status: { conditions },
      },
      'DELETED',
    );
    expect(await wait.after(timeoutMs)).toBe(expected);
  },
);
