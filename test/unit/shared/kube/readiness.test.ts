import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { unsafeCharacters } from '../../../../shared/base/escape-text.ts';
import type { LiveObject } from '../../../../shared/kube/live-object.ts';
import {
  isValidReadyWhen,
  maxMessageLength,
  readinessOf,
  readyAnnotation,
} from '../../../../shared/kube/readiness.ts';
import { outcomeOf, runsOldPods } from '../../../../shared/kube/workload-readiness.ts';

const kindOf =
  (apiVersion: string, kind: string, usual: { spec?: object; status?: object } = {}) =>
  (status?: object, spec?: object, metadata?: object): LiveObject => ({
    apiVersion,
    kind,
    metadata: { name: 'x', generation: 2, ...metadata },
    spec: { ...usual.spec, ...spec },
    status: (usual.status ?? status) && { ...usual.status, ...status },
  });

const counts = {
  observedGeneration: 2,
  replicas: 3,
  updatedReplicas: 3,
  readyReplicas: 3,
  availableReplicas: 3,
};
const rolledOut = { spec: { replicas: 3 }, status: counts };
const deployment = kindOf('apps/v1', 'Deployment', rolledOut);
const statefulSet = kindOf('apps/v1', 'StatefulSet', rolledOut);
const replicaSet = kindOf('apps/v1', 'ReplicaSet', rolledOut);
const controller = kindOf('v1', 'ReplicationController', rolledOut);
const daemonSet = kindOf('apps/v1', 'DaemonSet', {
  status: {
    observedGeneration: 2,
    desiredNumberScheduled: 2,
    currentNumberScheduled: 2,
    updatedNumberScheduled: 2,
    numberAvailable: 2,
  },
});
const job = kindOf('batch/v1', 'Job');
const pod = kindOf('v1', 'Pod', { spec: { restartPolicy: 'Always' } });
const task = kindOf('v1', 'Pod', { spec: { restartPolicy: 'OnFailure' } });
const claim = kindOf('v1', 'PersistentVolumeClaim');
const volume = kindOf('v1', 'PersistentVolume');
const service = kindOf('v1', 'Service');
const ingress = kindOf('networking.k8s.io/v1', 'Ingress');
const autoscaler = kindOf('autoscaling/v2', 'HorizontalPodAutoscaler');
const custom = kindOf('example.com/v1', 'Database');
const route = kindOf('gateway.networking.k8s.io/v1', 'HTTPRoute', { spec: { parentRefs: [{}] } });

/** Each is `TYPE` or `TYPE=STATUS`. All of them get `rest`. */
const having = (list: string, rest = {}) => ({
  conditions: list.split(' ').map((each) => {
    const [type, status = 'True'] = each.split('=');
    return { type, status, ...rest };
  }),
});
const overdue = having('Progressing=False', { reason: 'ProgressDeadlineExceeded', lastUpdateTime: 'then' });
const partition = (partition: number) => ({ updateStrategy: { rollingUpdate: { partition } } });
const onDelete = { updateStrategy: { type: 'OnDelete' } };
const address = { loadBalancer: { ingress: [{ ip: '192.0.2.1' }] } };
const deleting = { deletionTimestamp: '2026-01-01T00:00:00Z' };
const declared = (value: string) => ({ annotations: { [readyAnnotation]: value } });
const old = { observedGeneration: 1 };

function lineOf(object: LiveObject, hasStatus?: boolean): string {
  const { state, reason, message } = readinessOf(object, { hasStatus });
  return `${state} ${reason}: ${message}`;
}

/** The verdict's line starts with `verdict`. */
type Case = [situation: string, object: LiveObject, verdict: string, hasStatus?: boolean];

// prettier-ignore
const cases: Record<string, Case[]> = {
  'a Deployment': [
    ['has rolled out', deployment(), 'ready'],
    ['is new', deployment({ observedGeneration: undefined }), 'inProgress NotObserved'],
    ['has the status of its last generation', deployment(old), 'inProgress NotObserved'],
    ['has ready pods that are not available', deployment({ availableReplicas: 1 }), 'inProgress Unavailable: 1 of 3 replicas are available'],
    ['is half updated', deployment({ updatedReplicas: 1 }), 'inProgress Updating'],
    ['has an old pod left', deployment({ replicas: 4 }), 'inProgress OldReplicas'],
    ['is over its quota', deployment({ updatedReplicas: 0, ...having('ReplicaFailure', { message: 'quota' }) }), 'inProgress Updating: 0 of 3 replicas are updated: quota'],
    ['has passed its deadline', deployment({ updatedReplicas: 1, ...overdue }), 'failed ProgressDeadlineExceeded'],
    ['passed the deadline of an older generation', deployment({ updatedReplicas: 1, ...overdue, ...old }), 'inProgress'],
    ['finished after its deadline', deployment(overdue), 'ready'],
    ['is paused in mid rollout', deployment({ updatedReplicas: 1, ...overdue }, { paused: true }), 'inProgress Paused'],
    ['is paused at rest', deployment({}, { paused: true }), 'ready'],
    ['is being scaled to zero', deployment({ updatedReplicas: 0 }, { replicas: 0 }), 'inProgress OldReplicas'],
    ['is at zero', deployment({ replicas: 0 }, { replicas: 0 }), 'ready'],
    ['is being deleted', deployment({}, {}, deleting), 'inProgress Terminating'],
  ],
  'a StatefulSet': [
    ['has rolled out', statefulSet(), 'ready'],
    ['lacks a pod', statefulSet({ readyReplicas: 2 }), 'inProgress Unavailable'],
    ['is within minReadySeconds', statefulSet({ availableReplicas: 2 }, { minReadySeconds: 9 }), 'inProgress Unavailable'],
    ['counts a pod that is being scaled away', statefulSet({ replicas: 4 }), 'inProgress OldReplicas'],
    ['is between revisions', statefulSet({ currentRevision: 'a', updateRevision: 'b' }), 'inProgress Updating'],
    ['has reached its partition', statefulSet({ updatedReplicas: 1, updateRevision: 'b' }, partition(2)), 'ready'],
    ['has not reached its partition', statefulSet({ updatedReplicas: 1 }, partition(1)), 'inProgress Updating'],
    ['updates on deletion', statefulSet({ updatedReplicas: 0, updateRevision: 'b' }, onDelete), 'ready'],
  ],
  'another workload': [
    ['a DaemonSet has rolled out', daemonSet(), 'ready'],
    ['a DaemonSet has not been seen', daemonSet(old), 'inProgress NotObserved'],
    ['a DaemonSet is half updated', daemonSet({ updatedNumberScheduled: 1 }), 'inProgress Updating'],
    ['a DaemonSet updates on deletion', daemonSet({ updatedNumberScheduled: 0 }, onDelete), 'ready'],
    ['a DaemonSet lacks a pod', daemonSet({ numberAvailable: 1 }), 'inProgress Unavailable'],
    ['a ReplicaSet has its pods', replicaSet(), 'ready'],
    ['a ReplicaSet has none', replicaSet({ readyReplicas: undefined }), 'inProgress Unavailable'],
    ['a ReplicationController lacks one', controller({ readyReplicas: 2 }), 'inProgress Unavailable'],
  ],
  'a Job': [
    ['is new', job(), 'inProgress NotStarted'],
    ['is suspended', job({ startTime: 't' }, { suspend: true }), 'inProgress Suspended'],
    ['retries', job({ startTime: 't', failed: 2, succeeded: 1 }, { completions: 2 }), 'inProgress Running: 1 of 2'],
    ['has completed', job(having('Complete')), 'ready'],
    ['has completed and is being deleted', job(having('Complete'), {}, deleting), 'ready'],
    ['has failed', job(having('Failed', { reason: 'DeadlineExceeded' })), 'failed Failed: it failed: DeadlineExceeded'],
    ['is bound to fail', job(having('FailureTarget')), 'failed'],
  ],
  'a Pod': [
    ['serves', pod({ phase: 'Running', ...having('Ready') }), 'ready'],
    ['is ready on its last image', pod({ phase: 'Running', ...having('Ready'), ...old }), 'inProgress NotObserved'],
    ['fails its probe', pod({ phase: 'Running', ...having('Ready=False') }), 'inProgress NotReady'],
    ['has no node', pod(having('PodScheduled=False', { message: 'full' })), 'inProgress NotScheduled: it has no node: full'],
    ['crashes', pod({ containerStatuses: [{ name: 'a', state: { waiting: { reason: 'CrashLoopBackOff' } } }] }), 'inProgress ContainerWaiting: container a is in CrashLoopBackOff'],
    ['was evicted', pod({ phase: 'Failed', reason: 'Evicted' }), 'failed'],
    ['should serve and has exited', pod({ phase: 'Succeeded' }), 'failed Stopped'],
    ['has stopped because it is being deleted', pod({ phase: 'Failed' }, {}, deleting), 'inProgress Terminating'],
    ['should end and still runs', task({ phase: 'Running', ...having('Ready') }), 'inProgress Running'],
    ['has succeeded', task({ phase: 'Succeeded' }), 'ready'],
    ['has failed', task({ phase: 'Failed' }), 'failed'],
  ],
  'another built-in kind': [
    ['a claim is bound', claim({ phase: 'Bound' }), 'ready'],
    ['a claim may wait for its first pod', claim({ phase: 'Pending' }), 'unknown NotBound'],
    ['a claim is being provisioned', claim({ phase: 'Pending' }, {}, { annotations: { 'volume.kubernetes.io/storage-provisioner': 'csi' } }), 'inProgress'],
    ['a claim has lost its volume', claim({ phase: 'Lost' }), 'failed'],
    ['a volume is free', volume({ phase: 'Available' }), 'ready'],
    ['a volume is released', volume({ phase: 'Released' }), 'inProgress'],
    ['a Service is internal', service({ loadBalancer: {} }), 'ready', true],
    ['a load balancer is pending', service({}, { type: 'LoadBalancer' }), 'inProgress NoAddress'],
    ['a load balancer has an address', service(address, { type: 'LoadBalancer' }), 'ready'],
    ['an Ingress has no address', ingress({ loadBalancer: {} }), 'ready', true],
    ['an autoscaler lacks metrics', autoscaler(having('AbleToScale ScalingActive=False')), 'ready'],
    ['an autoscaler lacks its target', autoscaler(having('AbleToScale=False')), 'inProgress'],
    ['a budget allows no disruption', kindOf('policy/v1', 'PodDisruptionBudget')(having('DisruptionAllowed=False')), 'ready', true],
    ['a CronJob has never run', kindOf('batch/v1', 'CronJob')({}), 'ready', true],
    ['a quota', kindOf('v1', 'ResourceQuota')({}), 'ready', true],
    ['a Role', kindOf('rbac.authorization.k8s.io/v1', 'Role')(), 'ready'],
    ['a Node is lost', kindOf('v1', 'Node')(having('Ready=Unknown')), 'inProgress'],
    ['a CRD is new', kindOf('apiextensions.k8s.io/v1', 'CustomResourceDefinition')({}), 'inProgress'],
  ],
  'a custom resource': [
    ['has no status yet', custom(), 'unknown NoReadyCondition: it has no status yet', true],
    ['may or may not get a status', custom(), 'unknown'],
    ['has no status subresource', custom(), 'ready', false],
    ['has none, and says that it is not ready', custom(having('Ready=False')), 'inProgress', false],
    ['has none, so its status raises its generation', custom({ ...having('Ready'), ...old }), 'ready', false],
    ['has other conditions', custom(having('Available')), 'unknown'],
    ['is named like a built-in kind', kindOf('example.com/v1', 'Deployment', rolledOut)(), 'unknown'],
    ['is in a group of Kubernetes that is not built in', kindOf('snapshot.storage.k8s.io/v1', 'VolumeSnapshot')(), 'unknown'],
    ['is ready', custom(having('Ready', { observedGeneration: 2 })), 'ready'],
    ['is not ready', custom(having('Ready=False', { message: 'no disk' })), 'inProgress ConditionNotTrue: its Ready condition is not true: no disk'],
    ['has a stale condition', custom(having('Ready', old)), 'inProgress NotObserved'],
    ['has a stale generation in a string', custom({ ...having('Ready'), observedGeneration: '1' }), 'inProgress NotObserved'],
    ['has a current one in a string', custom({ ...having('Ready'), observedGeneration: '2' }), 'ready'],
    ['is being reconciled', custom(having('Ready Reconciling')), 'inProgress Reconciling'],
    ['has stalled', custom(having('Ready Stalled')), 'failed Stalled'],
    ['stalled on an older generation', custom(having('Stalled', old)), 'inProgress NotObserved'],
  ],
  'the Gateway API': [
    ['a route is new', route(), 'unknown NoParents'],
    ['a route is accepted', route({ parents: [having('Accepted ResolvedRefs')] }), 'ready'],
    ['a route was accepted before its change', route({ parents: [having('Accepted', old)] }), 'inProgress NotObserved'],
    ['a route lacks its backend', route({ parents: [having('Accepted ResolvedRefs=False')] }), 'inProgress'],
    ['one Gateway refuses a route', route({ parents: [having('Accepted'), having('Accepted=False')] }), 'inProgress'],
    ['one Gateway is silent', route({ parents: [having('Accepted')] }, { parentRefs: [{}, {}] }), 'inProgress'],
    ['a Gateway is only accepted', kindOf('gateway.networking.k8s.io/v1', 'Gateway')(having('Accepted')), 'inProgress'],
  ],
  'a declared readiness': [
    ['needs no status', custom(undefined, {}, declared('applied')), 'ready Declared', true],
    ['replaces the rule of a kind', claim({ phase: 'Pending' }, {}, declared('applied')), 'ready'],
    ['does not hide a failure', job(having('Failed'), {}, declared('applied')), 'failed'],
    ['waits for its condition', custom(having('Ready'), {}, declared('condition=Synced')), 'inProgress NoCondition'],
    ['has its condition', custom(having('Synced'), {}, declared('condition=Synced')), 'ready'],
    ['has a stale one', custom(having('Synced', old), {}, declared('condition=Synced')), 'inProgress NotObserved'],
    ['is misspelt', deployment({}, {}, declared('Applied')), `unknown InvalidAnnotation: ${readyAnnotation} must be "applied" or "condition=TYPE", not "Applied"`],
  ],
};

describe.for(Object.entries(cases))('%s', ([, rows]) => {
  test.for(rows)('%s', ([, object, verdict, hasStatus]) => {
    expect(lineOf(object, hasStatus).slice(0, verdict.length)).toBe(verdict);
  });
});

const objects = Object.values(cases).flatMap((rows) => rows.map(([, object]) => object));

test('an unknown readiness names the annotation', () => {
  const unknown = objects.map((object) => readinessOf(object)).filter(({ state }) => state === 'unknown');
  expect(unknown.length).toBeGreaterThan(5);
  for (const { message } of unknown) expect(message).toContain(readyAnnotation);
});

test('the annotation has two forms', () => {
  const values = ['applied', 'condition=example.com/Up', '', 'true', 'condition=', 'condition=Ready=False'];
  expect(values.filter(isValidReadyWhen)).toEqual(values.slice(0, 2));
});

test('only a deadline that a rollback can leave behind has a time', () => {
  expect(readinessOf(deployment({ replicas: 4, ...overdue }))).toMatchObject({
    state: 'failed',
    failedAt: 'then',
  });
  expect(readinessOf(deployment({ updatedReplicas: 1, ...overdue }))).not.toHaveProperty('failedAt');
});

test('a run has an outcome only once it has ended, whatever is declared', () => {
  const runs = [
    job(having('Complete')),
    task({ phase: 'Failed' }, {}, deleting),
    job({}, {}, declared('applied')),
    deployment({ updatedReplicas: 1, ...overdue }),
  ];
  expect(runs.map(outcomeOf)).toEqual(['Succeeded', 'Failed', undefined, undefined]);
});

test.for<[string, LiveObject, boolean]>([
  ['a finished rollout', deployment(), false],
  ['a rollout that is declared ready', deployment({ replicas: 4 }, {}, declared('applied')), true],
  ['a change that its controller has not seen', deployment(old), true],
  ['a partition', statefulSet({ updatedReplicas: 1 }, partition(2)), true],
  ['OnDelete before the deletions', daemonSet({ updatedNumberScheduled: 1 }, onDelete), true],
  ['OnDelete after them', statefulSet({}, onDelete), false],
  ['a ReplicaSet that has changed', replicaSet(), true],
  ['a ReplicaSet that has not', replicaSet({}, {}, { generation: 1 }), false],
])('old pods under %s', ([, object, expected]) => {
  expect(runsOldPods(object)).toBe(expected);
});

test('any value in any field gives a short, inert message', () => {
  const pathsIn = (value: unknown): string[][] =>
    Object.entries(typeof value === 'object' ? (value ?? {}) : {}).flatMap(([key, each]) => [
      [key],
      ...pathsIn(each).map((path) => [key, ...path]),
    ]);
  const fields = objects.flatMap((object) => pathsIn(object).map((path) => ({ object, path })));
  const long = fc.constantFrom('\u001b[2J\n', '😀', 'x😀').map((text) => text.repeat(1000));
  const values = fc.oneof(long, fc.anything({ withBigInt: true, withNullPrototype: true }));
  fc.assert(
    fc.property(fc.constantFrom(...fields), values, ({ object, path }, value) => {
      const broken = structuredClone(object);
      path.slice(0, -1).reduce((parent, key) => parent[key], broken)[path.at(-1)!] = value;
      const { message } = readinessOf(broken);
      expect(message.length).toBeLessThanOrEqual(maxMessageLength);
      expect(message.match(unsafeCharacters)).toBeNull();
      expect(message).not.toMatch(/\p{Surrogate}/u);
      expect(runsOldPods(broken)).toBeTypeOf('boolean');
    }),
    { numRuns: 1000 },
  );
});
