import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { symptomsOf } from '../../../../shared/kube/symptoms.ts';
import { objectsAt } from '../../support/broken-objects.ts';

const now = Date.parse('2026-03-01T12:00:00Z');
const { ago, condition, container, ended, object, ofDeployment, ownedBy, pod, running, waiting } =
  objectsAt(now);

const readyFor = (seconds: number) => ({ status: { conditions: [condition('Ready', 'True', seconds)] } });
const restarted = (restartCount: number, lastState: object, ready = false) => ({
  restartCount,
  lastState,
  ready,
});
const killed = (seconds: number, ranFor: number) => ended(137, seconds, ranFor, 'OOMKilled');
const withInit = (status: object, restartPolicy?: string, phase = 'Pending') => ({
  spec: { initContainers: [{ name: 'init', image: 'init:1', restartPolicy }] },
  status: { phase, initContainerStatuses: [{ ...status, name: 'init' }] },
});
const unscheduled = (reason: string, message = '') =>
  pod([], {
    metadata: { creationTimestamp: ago(90) },
    status: { phase: 'Pending', conditions: [condition('PodScheduled', 'False', 90, { reason, message })] },
  });
const workload = (kind: string, status: object, spec = {}) =>
  object('apps/v1', kind, { spec: { replicas: 2, ...spec }, status: { observedGeneration: 1, ...status } });
const job = (status: object, more = {}) => object('batch/v1', 'Job', { status, ...more });
const node = (...conditions: object[]) => object('v1', 'Node', { status: { conditions } });
const claim = (phase: string, metadata = {}) =>
  object('v1', 'PersistentVolumeClaim', { metadata, spec: { storageClassName: 'fast' }, status: { phase } });
const progressing = (reason: string, seconds: number) =>
  condition('Progressing', 'True', 86_400, { reason, lastUpdateTime: ago(seconds) });
const whole = { replicas: 2, updatedReplicas: 2, readyReplicas: 2, availableReplicas: 2 };

test.each<[string, object]>([
  ['a ready pod', pod([container(running(500), { ready: true })], readyFor(500))],
  ['a completed pod', pod([container(ended(0, 500))], { status: { phase: 'Succeeded' } })],
  ['a pod that restarted once', pod([container(running(5), restarted(1, ended(1, 6), true))], readyFor(3))],
  [
    'a crash loop that has recovered',
    pod([container(running(90), restarted(9, ended(1, 400), true))], readyFor(80)),
  ],
  ['a rare crash', pod([container(running(5), restarted(9, ended(1, 6, 86_000), true))], readyFor(3))],
  [
    'a kill for memory of yesterday',
    pod([container(running(8e4), restarted(1, killed(8e4, 9), true))], readyFor(8e4)),
  ],
  [
    'an init container that succeeded after crashes',
    pod([container(running(9), { ready: true })], {
      status: {
        ...readyFor(5).status,
        initContainerStatuses: [container(ended(0, 9), restarted(4, killed(20, 1)))],
      },
    }),
  ],
  [
    'a pod whose steps end one after another',
    pod([container(ended(0, 300)), container(running(400), { name: 'next', ready: true })], {
      spec: { restartPolicy: 'Never' },
    }),
  ],
  ['a pod that waits in a queue', unscheduled('SchedulingGated')],
  [
    'a pod that was evicted and replaced yesterday',
    pod([], {
      unreadyFor: 8e4,
      metadata: ofDeployment('web', 'abc'),
      status: { phase: 'Failed', reason: 'Evicted' },
    }),
  ],
  ['a healthy node', node(condition('Ready', 'True', 9), condition('DiskPressure', 'False', 9))],
  ['a Deployment that has rolled out', workload('Deployment', whole)],
  ['a Deployment with no replicas', workload('Deployment', {}, { replicas: 0 })],
  ['a paused rollout', workload('Deployment', { ...whole, updatedReplicas: 1 }, { paused: true })],
  [
    'pods that wait out minReadySeconds',
    workload('StatefulSet', { ...whole, availableReplicas: 1 }, { minReadySeconds: 300 }),
  ],
  ['a running Job', job({ startTime: ago(900), active: 1 })],
  ['a suspended Job', job({}, { spec: { suspend: true } })],
  ['a Job that is paused by its parallelism', job({ startTime: ago(900) }, { spec: { parallelism: 0 } })],
  ['a Job that another controller runs', job({}, { spec: { managedBy: 'kueue.x-k8s.io/multikueue' } })],
  ['a Job before its first retry', job({ startTime: ago(900), failed: 1 })],
  ['a Job whose retry is running', job({ startTime: ago(900), failed: 3, active: 1 })],
  [
    'a Job whose last pod has just ended',
    job({ startTime: ago(900), uncountedTerminatedPods: { succeeded: ['a'] } }),
  ],
  ['a Job that is about to be marked complete', job({ startTime: ago(900), succeeded: 1, failed: 2 })],
  ['a complete Job', job({ conditions: [condition('Complete', 'True', 9)] })],
  ['a bound claim', claim('Bound')],
  [
    'a claim that is meant to wait',
    claim('Pending', { annotations: { 'kubectl-fed.dev/ready-when': 'applied' } }),
  ],
])('%s has no symptom', (_, healthy) => {
  expect(symptomsOf(healthy, now)).toEqual([]);
});

test.each<[string, object, reason: string, ageSeconds: number | undefined, message: string]>([
  [
    'a crash loop',
    pod([container(waiting('CrashLoopBackOff'), restarted(1, ended(2, 5)))]),
    'CrashLoopBackOff',
    300,
    'container app exited with code 2 (1 restart)',
  ],
  [
    'a crash loop that is ready between its crashes, and so never old by its conditions',
    pod([container(running(10), restarted(40, ended(1, 300, 20), true))], readyFor(8)),
    'CrashLoopBackOff',
    86_400,
    'container app exited with code 1 (40 restarts)',
  ],
  [
    'a server that keeps exiting with 0',
    pod([container(ended(0, 1), restarted(5, ended(0, 90)))], { unreadyFor: 1 }),
    'CrashLoopBackOff',
    86_400,
    'container app exited with code 0 (5 restarts)',
  ],
  [
    'a loop of kills for memory',
    pod([container(waiting('CrashLoopBackOff'), restarted(3, killed(5, 30)))]),
    'OOMKilled',
    86_400,
    'container app was killed for memory (3 restarts)',
  ],
  [
    'a kill for memory from which it has recovered',
    pod([container(running(600), restarted(1, killed(601, 9000), true))], readyFor(590)),
    'OOMKilled',
    601,
    'container app was killed for memory (1 restart)',
  ],
  [
    'an init container that crashes',
    pod(
      [container(waiting('PodInitializing'))],
      withInit(container(waiting('CrashLoopBackOff'), restarted(1, ended(1, 5)))),
    ),
    'CrashLoopBackOff',
    300,
    'init container init exited with code 1 (1 restart)',
  ],
  [
    'an init container that hangs',
    pod([container(waiting('PodInitializing'))], withInit(container(running(300)))),
    'Pending',
    300,
    'init container init has not finished',
  ],
  [
    'a sidecar that is not ready',
    pod([container(running(300), { ready: true })], withInit(container(running(300)), 'Always', 'Running')),
    'NotReady',
    300,
    'container init is running but not ready',
  ],
  [
    'a bad image',
    pod([
      container(
        waiting('ErrImagePull', 'rpc error: code = NotFound desc = failed to resolve "app:1": not found'),
      ),
    ]),
    'ImagePullBackOff',
    300,
    'cannot pull app:1: not found',
  ],
  [
    'an absent Secret',
    pod([container(waiting('CreateContainerConfigError', 'secret "db" not found'))]),
    'CreateContainerConfigError',
    300,
    'container app cannot start: secret "db" not found',
  ],
  [
    'a pod that fits nowhere',
    unscheduled(
      'Unschedulable',
      '0/3 nodes are available: 3 Insufficient cpu. preemption: 0/3 nodes are available',
    ),
    'Unschedulable',
    90,
    '0/3 nodes are available: 3 Insufficient cpu.',
  ],
  [
    'a pod on a node whose clock is a day ahead',
    pod([container(running(300))], { unreadyFor: -86_400 }),
    'NotReady',
    86_400,
    'container app is running but not ready',
  ],
  [
    'a pod on a lost node',
    pod([container(running(900), { ready: true })]),
    'NotReady',
    300,
    'it is not ready',
  ],
  [
    'a completed pod that a finalizer holds',
    pod([], {
      metadata: { deletionTimestamp: ago(70), finalizers: ['a.io/b'] },
      status: { phase: 'Succeeded' },
    }),
    'Terminating',
    70,
    'its deletion waits for a.io/b',
  ],
  [
    'a failed pod that nothing replaces',
    pod([container(ended(3, 9000))], { status: { phase: 'Failed' } }),
    'Error',
    9000,
    'container app exited with code 3',
  ],
  [
    'a silent node',
    node(condition('Ready', 'Unknown', 200, { message: 'Kubelet stopped posting node status.' })),
    'NodeNotReady',
    200,
    'it is not ready: Kubelet stopped posting node status.',
  ],
  [
    'a full node',
    node(condition('Ready', 'True', 900), condition('DiskPressure', 'True', 70)),
    'DiskPressure',
    70,
    'it reports DiskPressure',
  ],
  [
    'a rollout that has just missed its deadline',
    workload('Deployment', {
      ...whole,
      updatedReplicas: 1,
      conditions: [progressing('ProgressDeadlineExceeded', 2)],
    }),
    'RolloutStuck',
    602,
    'its rollout exceeded its progress deadline; 1 of 2 replicas are updated',
  ],
  [
    'a rollout that is making progress',
    workload('Deployment', {
      ...whole,
      updatedReplicas: 1,
      conditions: [progressing('ReplicaSetUpdated', 4)],
    }),
    'RolloutStuck',
    4,
    '1 of 2 replicas are updated',
  ],
  [
    'a Deployment that lacks a replica long after its rollout',
    workload('Deployment', {
      ...whole,
      availableReplicas: 1,
      conditions: [progressing('NewReplicaSetAvailable', 9000)],
    }),
    'Unavailable',
    undefined,
    '1 of 2 replicas are available',
  ],
  [
    'a quota that refuses pods',
    workload('Deployment', {
      conditions: [condition('ReplicaFailure', 'True', 80, { message: 'exceeded quota' })],
    }),
    'FailedCreate',
    80,
    'it cannot create pods: exceeded quota',
  ],
  [
    'a failed Job',
    job({ conditions: [condition('Failed', 'True', 100, { reason: 'DeadlineExceeded' })] }),
    'JobFailed',
    100,
    'it failed: DeadlineExceeded',
  ],
  ['a Job without pods', job({ startTime: ago(100) }), 'FailedCreate', 100, 'it has created no pod'],
  [
    'a Job that is refused pods halfway',
    job({ startTime: ago(100), succeeded: 1 }, { spec: { completions: 3 } }),
    'FailedCreate',
    100,
    '1 of 3 pods have succeeded, and it has created no other',
  ],
  [
    'a Job that keeps failing',
    job({ startTime: ago(900), failed: 5 }),
    'JobFailing',
    900,
    'it runs no pod after 5 failures',
  ],
  [
    'a pod whose scheduler does not run',
    pod([], { spec: { schedulerName: 'absent' }, status: { phase: 'Pending', conditions: [] } }),
    'Unschedulable',
    86_400,
    'the scheduler absent has not looked at it',
  ],
  [
    'a Recreate rollout whose old pods are within their grace period',
    workload(
      'Deployment',
      { conditions: [progressing('NewReplicaSetAvailable', 9000), condition('Available', 'False', 100)] },
      { strategy: { type: 'Recreate' }, template: { spec: { terminationGracePeriodSeconds: 300 } } },
    ),
    'RolloutStuck',
    -200,
    '0 of 2 replicas are updated',
  ],
  ['a pending claim', claim('Pending'), 'ClaimPending', 86_400, 'it has no volume of the storage class fast'],
])('%s', (_, broken, reason, ageSeconds, message) => {
  const seen = symptomsOf(broken, now).map((symptom) => [
    symptom.reason,
    symptom.ageSeconds,
    symptom.message,
  ]);
  expect(seen).toEqual([[reason, ageSeconds, message]]);
});

describe("a pod's workload", () => {
  const minute = Math.floor(now / 60_000) - 1440;
  test.each<[object, string | undefined]>([
    [ofDeployment('web-api', '5d8f'), 'Deployment web-api'],
    [ownedBy('ReplicaSet', 'web-api'), 'ReplicaSet web-api'],
    [ownedBy('ReplicaSet', 'web-5d8f', { 'rollouts-pod-template-hash': '5d8f' }), 'Rollout web'],
    [ownedBy('Job', `backup-${minute}`), 'CronJob backup'],
    [ownedBy('Job', 'migrate-20260228'), 'Job migrate-20260228'],
    [ownedBy('Node', 'node-1'), undefined],
  ])('%j is %s', (metadata, expected) => {
    const owner = symptomsOf(pod([container(running(9))], { metadata }), now)[0]!.owner;
    expect(owner && `${owner.kind} ${owner.name}`).toBe(expected);
  });
});

test('no object makes it throw, and no message is long', () => {
  const types = ['v1 Pod', 'v1 Node', 'v1 PersistentVolumeClaim', 'apps/v1 Deployment', 'batch/v1 Job'];
  const keys = [
    'conditions',
    'containerStatuses',
    'state',
    'waiting',
    'terminated',
    'reason',
    'message',
    'phase',
  ];
  const { value } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 5 },
      fc.oneof(fc.jsonValue({ maxDepth: 0 }), fc.constantFrom('Failed', 'x'.repeat(5000))),
      fc.array(tie('value'), { maxLength: 2 }),
      fc.dictionary(fc.constantFrom(...keys), tie('value')),
    ),
  }));
  fc.assert(
    fc.property(fc.constantFrom(...types), value, value, (type, spec, status) => {
      const [apiVersion, kind] = type.split(' ');
      for (const { message } of symptomsOf({ apiVersion, kind, metadata: spec, spec, status }, now))
        expect(message.length).toBeLessThanOrEqual(400);
    }),
  );
});
