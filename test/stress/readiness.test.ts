import { afterAll, beforeAll, expect, test } from 'vitest';
import { readinessOf } from '../../shared/kube/readiness.ts';
import { outcomeOf, runsOldPods } from '../../shared/kube/workload-readiness.ts';
import { appsPath, job, jobsPath, workload } from '../e2e/support/placements.ts';
import { byImage, type PodDriver } from '../harness/drive-pods.ts';
import type { Cluster } from '../harness/start-cluster.ts';
import { type Lab, startLab } from '../harness/start-lab.ts';
import { waitFor } from '../harness/wait-for.ts';

let lab: Lab;
let cluster: Cluster;
let pods: PodDriver;

beforeAll(async () => {
  lab = await startLab();
  cluster = await lab.startCluster({ name: 'real', controllers: 'workloads' });
  // A DaemonSet gets one pod for each node.
  for (const name of ['a', 'b']) {
    await cluster.api.post('/api/v1/nodes', { metadata: { name } });
    await cluster.api.patch(`/api/v1/nodes/${name}`, { spec: { taints: null } });
  }
  pods = cluster.drivePods();
});
afterAll(() => lab?.stop());

const withImage = (image: string) => ({ template: { spec: { containers: [{ name: 'main', image }] } } });

/** Waits for a verdict that matches `expected`, and returns the object that got it. */
const reach = (path: string, expected: RegExp) =>
  waitFor(
    async () => {
      const object = await cluster.api.get(path);
      const { state, reason, message } = readinessOf(object);
      return { line: `${state} ${reason}: ${message}`, object };
    },
    { what: `${path} to be ${expected}`, until: ({ line }) => expected.test(line), timeoutMs: 30_000 },
  ).then(({ object }) => object);

async function rolloutStatus(kind: string, name: string) {
  const { code, stdout, stderr } = await cluster.kubectl(['rollout', 'status', kind, name, '--watch=false']);
  if (code !== 0) return stderr.includes('exceeded its progress deadline') ? 'failed' : stderr;
  return stdout.startsWith('Waiting') ? 'inProgress' : 'ready';
}

/** Each step changes the spec, and names the verdict at which the controllers then come to rest. */
type Step = [spec: object, verdict: RegExp, oldPods: boolean];
const rolledOut = /^ready RolledOut/;
const partition = (partition: number) => ({ updateStrategy: { rollingUpdate: { partition } } });
const noSurge = { strategy: { rollingUpdate: { maxSurge: 0, maxUnavailable: 1 } } };

const rollouts: [name: string, kind: string, steps: Step[]][] = [
  [
    'stuck-surge',
    'Deployment',
    [
      [{ replicas: 1 }, rolledOut, false],
      [withImage('stuck'), /^inProgress OldReplicas/, true],
      [{ progressDeadlineSeconds: 1 }, /^failed ProgressDeadlineExceeded/, true],
      [{ ...withImage('web:2'), progressDeadlineSeconds: 600 }, rolledOut, false],
    ],
  ],
  [
    'stuck-in-place',
    'Deployment',
    [
      [noSurge, rolledOut, false],
      [withImage('fail'), /^inProgress Updating: 1 of 3/, true],
      [{ replicas: 0 }, /^ready ScaledToZero/, false],
    ],
  ],
  ['warming-up', 'Deployment', [[{ minReadySeconds: 300 }, /^inProgress Unavailable: 0 of 3/, false]]],
  [
    'paused',
    'Deployment',
    [
      [{}, rolledOut, false],
      [{ paused: true }, rolledOut, false],
      [withImage('web:2'), /^inProgress Paused/, true],
      [{ paused: false }, rolledOut, false],
    ],
  ],
  [
    'partitioned',
    'StatefulSet',
    [
      [{}, rolledOut, false],
      [{ ...withImage('web:2'), ...partition(2) }, rolledOut, true],
      [partition(0), rolledOut, false],
      [withImage('stuck'), /^inProgress Unavailable: 2 of 3/, true],
    ],
  ],
  [
    'by-revision',
    'StatefulSet',
    [
      [{ updateStrategy: { type: 'RollingUpdate' } }, rolledOut, false],
      [withImage('web:2'), rolledOut, false],
      [{ replicas: 0 }, /^ready ScaledToZero/, false],
    ],
  ],
  [
    'per-node',
    'DaemonSet',
    [
      [{ replicas: undefined }, /^ready RolledOut: 2 of 2/, false],
      [withImage('stuck'), /^inProgress Updating: 1 of 2/, true],
      [withImage('web:2'), rolledOut, false],
    ],
  ],
];

test.concurrent.for(rollouts)(
  '%s %s is judged as kubectl judges it',
  async ([name, kind, steps], { expect }) => {
    const list = appsPath('default', `${kind.toLowerCase()}s`);
    for (const [index, [spec, verdict, oldPods]] of steps.entries()) {
      if (index === 0) await cluster.api.post(list, workload(3, { name, kind, ...spec }));
      else await cluster.api.patch(`${list}/${name}`, { spec });
      // Both must judge the same version of the object.
      const { object, theirs } = await waitFor(async () => {
        const object = await reach(`${list}/${name}`, verdict);
        const theirs = await rolloutStatus(kind, name);
        const { metadata } = await cluster.api.get(`${list}/${name}`);
        return metadata.resourceVersion === object.metadata.resourceVersion ? { object, theirs } : undefined;
      }).then((both) => both!);
      expect(readinessOf(object).state, `step ${index}`).toBe(theirs);
      expect(runsOldPods(object), `step ${index}`).toBe(oldPods);
    }
  },
);

test('a ReplicaSet is ready once its pods are', async () => {
  const list = appsPath('default', 'replicasets');
  await cluster.api.post(list, workload(2, { name: 'bare', kind: 'ReplicaSet' }));
  await reach(`${list}/bare`, rolledOut);
  pods.rule = (pod) => (pod.metadata.labels?.app === 'bare' ? 'Running' : byImage(pod));
  expect(outcomeOf(await reach(`${list}/bare`, /^inProgress Unavailable: 0 of 2/))).toBeUndefined();
});

test('a Job is ready only when it has completed, and failed when it has failed', async () => {
  const list = jobsPath('default');
  const create = (name: string, spec = {}) => cluster.api.post(list, job(name, { image: name, ...spec }));
  await Promise.all([create('fail'), create('stuck'), create('good', { suspend: true })]);
  expect(outcomeOf(await reach(`${list}/fail`, /^failed Failed: .*backoff limit/))).toBe('Failed');
  expect(outcomeOf(await reach(`${list}/stuck`, /^inProgress Running/))).toBeUndefined();
  await reach(`${list}/good`, /^inProgress Suspended/);
  expect(pods.runsOf('good')).toBe(0);
  await cluster.api.patch(`${list}/good`, { spec: { suspend: false } });
  expect(outcomeOf(await reach(`${list}/good`, /^ready Succeeded/))).toBe('Succeeded');

  await cluster.api.patch(`${list}/good`, { spec: { ttlSecondsAfterFinished: 0 } });
  await waitFor(() => create('good'));
  await reach(`${list}/good`, /^ready Succeeded/);
  expect(pods.runsOf('good')).toBe(2);
});

test('an autoscaler with no metrics is ready once it has found its target', async () => {
  const list = '/apis/autoscaling/v2/namespaces/default/horizontalpodautoscalers';
  const scaleTargetRef = { apiVersion: 'apps/v1', kind: 'Deployment', name: 'scaled' };
  await cluster.api.post(list, {
    metadata: { name: 'scaled' },
    spec: { scaleTargetRef, minReplicas: 2, maxReplicas: 4 },
  });
  await reach(`${list}/scaled`, /^inProgress .*not found/);
  await cluster.api.post(appsPath('default'), workload(1, { name: 'scaled' }));
  await reach(`${list}/scaled`, /^ready/);
  expect((await reach(`${appsPath('default')}/scaled`, /^ready .*2 of 2/)).spec.replicas).toBe(2);
});
