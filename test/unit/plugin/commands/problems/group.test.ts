import { expect, test } from 'vitest';
import type { Hit } from '../../../../../plugin/client/scan.ts';
import { findProblems, occurrencesOf } from '../../../../../plugin/commands/problems/group.ts';
import { healthOfContexts, healthOfMembers } from '../../../../../plugin/commands/problems/health.ts';
import { withSecondLook } from '../../../../../plugin/commands/problems/second-look.ts';
import { tabulateProblems } from '../../../../../plugin/commands/problems/table.ts';
import { ClusterColumns } from '../../../../../plugin/output/cluster-columns.ts';
import { symptomsOf } from '../../../../../shared/kube/symptoms.ts';
import { pods } from '../../../support/answers.ts';
import { objectsAt } from '../../../support/broken-objects.ts';

const now = Date.parse('2026-03-01T12:00:00Z');
const { ago, condition, container, ended, object, ofDeployment, ownedBy, pod, running, waiting } =
  objectsAt(now);
type Broken = ReturnType<typeof object>;

/** A cluster whose name begins with `dark` is stale. */
function hitsIn(fleet: Record<string, Broken[]>) {
  return Object.entries(fleet).flatMap(([name, objects]) =>
    objects.map((each): Hit => ({
      origin: { name, state: name.startsWith('dark') ? 'stale' : 'fresh', items: 1 },
      resource: { ...pods, kind: each.kind },
      ...each.metadata,
      uid: each.metadata.name,
      resourceVersion: JSON.stringify(each.status),
      createdAt: each.metadata.creationTimestamp,
      found: symptomsOf(each, now),
    })),
  );
}
const problemsIn = (fleet: Record<string, Broken[]>, olderThanMs = 60_000) =>
  findProblems(hitsIn(fleet).flatMap(occurrencesOf), olderThanMs);
const rowsOf = (...objects: Broken[]) =>
  problemsIn({ a: objects }).problems.map(({ reason, kind, name }) => `${reason} ${kind}/${name}`);

const badImage = (
  hash: string,
  image: string,
  state = waiting('ImagePullBackOff', 'Back-off pulling image'),
) =>
  pod([container(state)], {
    name: `web-${hash}-x`,
    metadata: ofDeployment('web', hash),
    spec: { containers: [{ name: 'app', image }] },
  });
const lacking = (kind: string, conditions: object[] = []) =>
  object('apps/v1', kind, {
    status: { observedGeneration: 1, replicas: 1, updatedReplicas: 1, conditions },
  });
const pastDeadline = lacking('Deployment', [
  condition('Progressing', 'False', 5, { reason: 'ProgressDeadlineExceeded', lastUpdateTime: ago(5) }),
]);
const starting = (metadata: object) => pod([container(running(3))], { unreadyFor: 3, metadata });

test('one bad image in 37 clusters is one row, with the message that explains it', () => {
  const fleet = Object.fromEntries(
    Array.from({ length: 37 }, (_, index) => [`c${index}`, [badImage(`h${index}`, 'web:9'), pastDeadline]]),
  );
  fleet.c20!.push(badImage('other', 'web:9', waiting('ErrImagePull', 'failed to pull: not found')));
  const { problems } = problemsIn(fleet);
  expect(problems).toMatchObject([
    {
      reason: 'ImagePullBackOff',
      kind: 'Deployment',
      name: 'web',
      message: 'cannot pull web:9: not found',
      count: 38,
    },
  ]);
  expect(problems[0]!.clusters).toHaveLength(37);
  expect(problems[0]!.example).toBe('pod/web-other-x@c20');
});

test('two causes in one workload are two rows, and messages that differ in names or counts are one', () => {
  const unscheduled = (message: string) =>
    pod([], {
      metadata: ofDeployment('web', 'a'),
      status: { conditions: [condition('PodScheduled', 'False', 99, { message })] },
    });
  const refused = (name: string) =>
    lacking('Deployment', [
      condition('ReplicaFailure', 'True', 99, { message: `pods "${name}" is forbidden` }),
    ]);
  const { problems } = problemsIn({
    a: [
      badImage('a', 'web:8'),
      unscheduled('0/3 nodes are available: 3 Insufficient cpu.'),
      refused('web-a'),
    ],
    b: [
      badImage('b', 'web:9'),
      unscheduled('0/9 nodes are available: 8 Insufficient cpu, 1 taint.'),
      refused('web-b'),
    ],
  });
  expect(problems.map(({ reason, clusters }) => `${reason} ${clusters.join()}`)).toEqual([
    'ImagePullBackOff a',
    'ImagePullBackOff b',
    'FailedCreate a,b',
    'Unschedulable a,b',
  ]);
});

test('a rollout is stuck unless its pods show progress, and young pods cannot hide a missed deadline', () => {
  const ofSet = ownedBy('StatefulSet', 'web');
  const stopping = pod([], { metadata: { ...ofSet, deletionTimestamp: ago(-500) } });
  expect(rowsOf(lacking('StatefulSet'))).toEqual(['Unavailable StatefulSet/web']);
  expect(rowsOf(lacking('StatefulSet'), starting(ofSet))).toEqual([]);
  expect(problemsIn({ a: [lacking('StatefulSet'), stopping] }, 0)).toEqual({ problems: [], younger: 0 });
  expect(rowsOf(pastDeadline, starting(ofDeployment('web', 'a')))).toEqual(['RolloutStuck Deployment/web']);
});

test('a rollout that no pod explains is a problem only if a second look finds it the same, or fails', async () => {
  const set = lacking('StatefulSet');
  const moved = { ...set, status: { ...set.status, updatedReplicas: 0 } };
  const later = {
    same: [set],
    moved: [moved],
    done: [],
    starting: [set, starting(ownedBy('StatefulSet', 'web'))],
    lost: [],
  };
  const first = hitsIn(Object.fromEntries(Object.keys(later).map((name) => [name, [set]])));
  const occurrences = await withSecondLook(first.flatMap(occurrencesOf), 60_000, async (names) => ({
    hits: hitsIn(later),
    kinds: [],
    coverage: {
      complete: false,
      hidden: 0,
      clusters: names.map((name) => ({ name, state: name === 'lost' ? 'missing' : 'fresh', items: 1 })),
    },
  }));
  expect(findProblems(occurrences, 60_000).problems).toMatchObject([{ clusters: ['lost', 'same'] }]);
});

test('the pods of one cluster explain nothing in another', () => {
  const { problems } = problemsIn({ a: [badImage('a', 'web:9'), pastDeadline], b: [pastDeadline] });
  expect(problems.map(({ reason, clusters }) => `${reason} ${clusters.join()}`)).toEqual([
    'ImagePullBackOff a',
    'RolloutStuck b',
  ]);
});

test('what is young is left out and counted', () => {
  expect(problemsIn({ a: [starting({})] })).toEqual({ problems: [], younger: 1 });
  expect(problemsIn({ a: [starting({})] }, 0).problems).toHaveLength(1);
});

test("a Job's failed pods only explain its failure, which a later run of its CronJob outdates", () => {
  const run = (type: string, seconds: number) =>
    object('batch/v1', 'Job', {
      metadata: { ...ownedBy('CronJob', 'backup'), creationTimestamp: ago(seconds) },
      status: { conditions: [condition(type, 'True', seconds - 60, { reason: 'BackoffLimitExceeded' })] },
    });
  const attempt = pod([container(ended(137, 900, 5, 'OOMKilled'))], {
    metadata: ownedBy('Job', `backup-${now / 60_000 - 1440}`),
    status: { phase: 'Failed' },
  });
  expect(rowsOf(attempt)).toEqual([]);
  expect(rowsOf(attempt, run('Failed', 900), run('Complete', 300))).toEqual([]);
  expect(problemsIn({ a: [attempt, run('Complete', 2000), run('Failed', 900)] }).problems).toMatchObject([
    {
      kind: 'CronJob',
      count: 1,
      message: 'it failed: BackoffLimitExceeded; container app was killed for memory',
    },
  ]);
});

test('the worst comes first', () => {
  const claim = object('v1', 'PersistentVolumeClaim', { status: { phase: 'Pending' } });
  const crash = pod([container(waiting('CrashLoopBackOff'))], { name: 'z' });
  expect(rowsOf(claim, pastDeadline, crash, object('v1', 'Node', {}))).toEqual([
    'NodeNotReady Node/web',
    'CrashLoopBackOff Pod/z',
    'RolloutStuck Deployment/web',
    'ClaimPending PersistentVolumeClaim/web',
  ]);
});

test('the table marks what is only last known, and keeps hostile text inert', () => {
  const hostile = pod([container(waiting('Odd\u001b[2J', 'one\ntwo'))], { name: 'x\u001b[31m' });
  const { problems } = problemsIn({ a: [badImage('a', 'web:9')], dark: [badImage('a', 'web:9'), hostile] });
  const scanned = [{ name: 'dark', state: 'stale' as const, ageSeconds: 30, items: 2 }];
  const options = { isWide: false, hasNamespace: false, clusterColumns: new ClusterColumns({}) };
  expect(tabulateProblems(problems, scanned, options)).toEqual([
    ['REASON', 'NAME', 'COUNT', 'CLUSTERS', 'STALE', 'MESSAGE'],
    ['ImagePullBackOff', 'deployment/web', '2', 'a,dark(stale)', '<none>', 'cannot pull web:9'],
    ['Odd^[[2J', 'pod/x^[[31m', '1', 'dark', '30s', 'container app cannot start: one\\ntwo'],
  ]);
});

test("a cluster's state is as old as the hub's clock says, and one that cannot be seen is unproven", () => {
  const status = { state: 'Degraded' as const, reason: 'Slow', message: 'it is slow', since: ago(20) };
  const scanned = ['a', 'b'].map((name) => ({ name, state: 'fresh' as const, asOf: ago(0), items: 1 }));
  const items = [{ apiVersion: 'v1', kind: 'MemberCluster' as const, metadata: { name: 'a' }, status }];
  expect(healthOfMembers({ items, hidden: 1 }, scanned)).toMatchObject({
    occurrences: [{ reason: 'Degraded', kind: 'Cluster', name: 'a', ageSeconds: 20 }],
    findings: [{ kind: 'unproven', message: 'could not read the health of b: you may not see it' }],
  });
});

test("a context that is unreachable is a problem, and one whose login failed is only the user's", () => {
  const scanned = (['Unreachable', 'LoginFailed'] as const).map((reason) => ({
    name: reason,
    state: 'missing' as const,
    reason,
    items: 0,
  }));
  expect(healthOfContexts(scanned).occurrences).toMatchObject([{ name: 'Unreachable', reason: 'Offline' }]);
});
