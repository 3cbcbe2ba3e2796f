import { expect, test } from 'vitest';
import { hasExpired, parseGoal } from '../../../../../plugin/commands/wait/goal.ts';

/** Such as `ready RolledOut`, for flags such as `rollout` and `image=app:2`. */
function check(flags: string, object: object): string {
  const words = flags.split(' ');
  const image = words.filter((word) => word.startsWith('image=')).map((word) => word.slice('image='.length));
  const asked = words.filter((word) => !word.startsWith('image='));
  const { state, reason } = parseGoal({ for: asked.length > 0 ? asked : undefined, image }).check(object);
  return `${state} ${reason}`;
}

const podSpec = (images: string[], init: string[] = []) => ({
  containers: images.map((image, index) => ({ name: `c${index}`, image })),
  initContainers: init.map((image, index) => ({ name: `i${index}`, image })),
});

function deployment({
  images = ['app:2'],
  init = [] as string[],
  status = {},
  spec = {},
  metadata = {},
} = {}) {
  return {
    apiVersion: 'apps/v1',
    kind: 'Deployment',
    metadata: { generation: 2, ...metadata },
    spec: { replicas: 2, template: { spec: podSpec(images, init) }, ...spec },
    status: {
      observedGeneration: 2,
      replicas: 2,
      updatedReplicas: 2,
      readyReplicas: 2,
      availableReplicas: 2,
      conditions: [{ type: 'Available', status: 'True' }],
      ...status,
    },
  };
}
const rolling = { replicas: 3, updatedReplicas: 1 };
const overdue = { ...rolling, conditions: [{ type: 'Progressing', reason: 'ProgressDeadlineExceeded' }] };
const unobserved = { observedGeneration: 1 };
const deleting = { deletionTimestamp: '2030-01-01T10:01:00Z' };
const declared = { annotations: { 'kubectl-fed.dev/ready-when': 'applied' } };

const job = (...types: string[]) => ({
  apiVersion: 'batch/v1',
  kind: 'Job',
  spec: {},
  status: {
    conditions: types.map((type) => ({ type, status: 'True', lastTransitionTime: '2030-01-01T10:00:00Z' })),
  },
});
const custom = (status: object) => ({
  apiVersion: 'example.com/v1',
  kind: 'Db',
  metadata: { generation: 2 },
  status,
});
const isReady = (fields = {}) => ({ conditions: [{ type: 'Ready', status: 'True', ...fields }] });
const pod = (status: object, metadata = {}, spec = {}) => ({
  apiVersion: 'v1',
  kind: 'Pod',
  metadata,
  spec: { ...podSpec(['app:2']), ...spec },
  status: { phase: 'Running', ...isReady(), ...status },
});
const running = (image: string) => ({ containerStatuses: [{ name: 'c0', image }] });
const digest = `sha256:${'a'.repeat(64)}`;
const onDelete = {
  ...deployment({ spec: { updateStrategy: { type: 'OnDelete' } }, status: { updatedReplicas: 0 } }),
  kind: 'StatefulSet',
};

test.each<[string, string, object, string]>([
  ['a finished rollout', 'rollout', deployment(), 'ready RolledOut'],
  [
    'a change that the controller has not seen',
    'rollout',
    deployment({ status: unobserved }),
    'inProgress NotObserved',
  ],
  [
    'a paused rollout',
    'rollout',
    deployment({ spec: { paused: true }, status: rolling }),
    'inProgress Paused',
  ],
  ['a missed deadline', 'rollout', deployment({ status: overdue }), 'failed ProgressDeadlineExceeded'],
  [
    "the previous rollout's deadline",
    'rollout',
    deployment({ status: { ...overdue, ...unobserved } }),
    'inProgress NotObserved',
  ],
  [
    "the old image's deadline",
    'rollout image=app:3',
    deployment({ status: overdue }),
    'inProgress OtherImage',
  ],
  [
    'a workload declared ready',
    'rollout',
    deployment({ metadata: declared, status: rolling }),
    'inProgress Updating',
  ],
  ['a workload being deleted', 'rollout', deployment({ metadata: deleting }), 'inProgress Terminating'],
  ['old pods under OnDelete', 'rollout', onDelete, 'inProgress OnDelete'],
  ['an old object being deleted', 'create', deployment({ metadata: deleting }), 'inProgress Terminating'],
  ['an unhealthy object', 'create', deployment({ status: overdue }), 'ready Exists'],
  ['an object with finalizers', 'delete', deployment({ metadata: deleting }), 'inProgress Terminating'],
  ['a kind with no sign of readiness', 'ready', custom({}), 'unknown NoReadyCondition'],
  ['an evicted pod', 'ready', pod({ phase: 'Failed' }), 'failed Stopped'],
  [
    "a StatefulSet's evicted pod",
    'ready',
    pod({ phase: 'Failed' }, { ownerReferences: [{ kind: 'StatefulSet' }] }),
    'inProgress Stopped',
  ],
  ['one of two goals', 'condition=Available rollout', deployment({ status: rolling }), 'inProgress Updating'],
  [
    'one of two goals, reversed',
    'rollout condition=Available',
    deployment({ status: rolling }),
    'inProgress Updating',
  ],

  ['another case', 'condition=ready=TRUE', custom(isReady()), 'ready ConditionMet'],
  [
    'a false condition',
    'condition=Ready',
    custom(isReady({ status: 'False' })),
    'inProgress ConditionNotMet',
  ],
  ['a false condition', 'condition=Ready=false', custom(isReady({ status: 'False' })), 'ready ConditionMet'],
  ['an absent condition', 'condition=Ready=false', custom({}), 'inProgress NoCondition'],
  ['an old status', 'condition=Ready', custom({ ...isReady(), ...unobserved }), 'inProgress NotObserved'],
  [
    'an old condition',
    'condition=Ready',
    custom({ ...isReady(unobserved), observedGeneration: 2 }),
    'inProgress NotObserved',
  ],
  [
    'a current condition',
    'condition=Ready',
    custom({ ...isReady({ observedGeneration: 2 }), ...unobserved }),
    'ready ConditionMet',
  ],
  ['a failed Job', 'condition=Complete', job('Failed'), 'failed Failed'],
  ['a Job about to fail', 'condition=Failed', job('FailureTarget'), 'inProgress NoCondition'],
  ['a completed Job', 'condition=Failed', job('Complete'), 'failed Succeeded'],

  ['a number', 'jsonpath={.status.readyReplicas}=2', deployment(), 'ready ValueMatches'],
  ['no braces', "jsonpath=.status.readyReplicas='2'", deployment(), 'ready ValueMatches'],
  ['a prefix', 'jsonpath={.status.phase}=Run', pod({}), 'inProgress ValueDiffers'],
  [
    'an old status',
    'jsonpath={.status.readyReplicas}=2',
    deployment({ status: unobserved }),
    'inProgress NotObserved',
  ],
  [
    'a spec beside an old status',
    'jsonpath={.spec.replicas}=2',
    deployment({ status: unobserved }),
    'ready ValueMatches',
  ],
  [
    'a filter',
    'jsonpath={.status.conditions[?(@.type=="Ready")].status}=True',
    pod({}),
    'ready ValueMatches',
  ],
  [
    'a filter and no value',
    'jsonpath={.status.conditions[?(@.type=="a}=b")]}',
    pod({}),
    'inProgress NoValue',
  ],
  ['a value with =', 'jsonpath={.status.key}=a=b', custom({ key: 'a=b' }), 'ready ValueMatches'],
  ['a list that is there', 'jsonpath={.status.ingress}', custom({ ingress: [{}] }), 'ready HasValue'],
  ['a null', 'jsonpath={.status.ingress}', custom({ ingress: null }), 'inProgress NoValue'],
  [
    'a list that is still empty',
    'jsonpath={.status.ingress[0].ip}',
    custom({ ingress: [] }),
    'inProgress NoValue',
  ],
  [
    'a pod that has failed',
    'jsonpath={.status.phase}=Succeeded',
    pod({ phase: 'Failed' }, {}, { restartPolicy: 'Never' }),
    'failed Failed',
  ],

  ['health on the old version', 'image=app:3', deployment(), 'inProgress OtherImage'],
  ['a longer tag', 'image=app:2', deployment({ images: ['app:21'] }), 'inProgress OtherImage'],
  ['the default registry', 'image=index.docker.io/library/app:2', deployment(), 'ready RolledOut'],
  ['another registry', 'image=localhost:5000/app:2', deployment(), 'inProgress OtherImage'],
  [
    'a port and the default tag',
    'image=r.example:5000/app',
    deployment({ images: ['r.example:5000/app:latest'] }),
    'ready RolledOut',
  ],
  ['no tag', 'image=app', deployment(), 'inProgress OtherImage'],
  ['a pinned tag', 'image=app:2', deployment({ images: [`app:2@${digest}`] }), 'ready RolledOut'],
  ['a digest', `image=app@${digest}`, deployment({ images: [`app:2@${digest}`] }), 'ready RolledOut'],
  ['a tag without the digest', `image=app:2@${digest}`, deployment(), 'inProgress OtherImage'],
  ['a sidecar', 'image=app:2', deployment({ images: ['proxy:1', 'app:2'] }), 'ready RolledOut'],
  [
    'only a new init container',
    'image=app:2',
    deployment({ images: ['app:1'], init: ['app:2'] }),
    'inProgress OtherImage',
  ],
  ['an old init container', 'image=app:2', deployment({ init: ['app:1'] }), 'inProgress OtherImage'],
  ['a named container', 'image=c0=app:2', deployment({ init: ['app:1'] }), 'ready RolledOut'],
  ['a misspelt container', 'image=c9=app:2', deployment(), 'inProgress OtherImage'],
  [
    'two tags of one repository',
    'image=app:a image=app:b',
    deployment({ images: ['app:a', 'app:b'] }),
    'ready RolledOut',
  ],
  [
    'one of two tags',
    'image=app:a image=app:b',
    deployment({ images: ['app:a', 'app:a'] }),
    'inProgress OtherImage',
  ],
  [
    'old pods that keep it available',
    'condition=Available image=app:2',
    deployment({ status: rolling }),
    'inProgress OldPods',
  ],
  ['old pods under OnDelete', 'ready image=app:2', onDelete, 'inProgress OldPods'],
  [
    'pods that are stopping',
    'image=app:2',
    deployment({ status: { terminatingReplicas: 1 } }),
    'inProgress OldPods',
  ],
  [
    'a pod edited in place',
    'image=app:2',
    pod(running('docker.io/library/app:1'), { generation: 2 }),
    'inProgress OldPods',
  ],
  [
    'that pod after its restart',
    'image=app:2',
    pod(running('docker.io/library/app:2'), { generation: 2 }),
    'ready Ready',
  ],
  [
    'an unedited pod whose image has two names',
    'image=app:2',
    pod(running('app:rc'), { generation: 1 }),
    'ready Ready',
  ],
])('%s, for %s', (_, flags, object, expected) => {
  expect(check(flags, object)).toBe(expected);
});

test.each<[string, object, RegExp]>([
  ['', {}, /"" is unknown/],
  ['Available', {}, /is unknown; give ready/],
  ['ready=false', {}, /is unknown/],
  ['condition=', {}, /incomplete/],
  ['condition=Ready=', {}, /incomplete/],
  ['jsonpath=', {}, /JSONPath is empty/],
  ['jsonpath={.a}=', {}, /needs one = and a value/],
  ['jsonpath={.a}==b', {}, /needs one = and a value/],
  ['jsonpath={.a}!=b', {}, /expected one path/],
  ['delete create', {}, /does not go with/],
  ['delete image=app:2', {}, /does not go with/],
  ['image=', {}, /not an image/],
  ['image=app:', {}, /not an image/],
  ['rollout', job(), /for a Job, use --for=ready/],
  ['image=app:2', custom({}), /cannot tell which pods a Db runs/],
  ['jsonpath={.status.a[*]}=1', custom({ a: [1, 2] }), /gives 2 values/],
  ['jsonpath={.status}=1', custom({}), /a list or a map/],
])('"%s" is refused', (flags, object, message) => {
  expect(() => check(flags, object)).toThrow(
    expect.objectContaining({ code: 'Usage', message: expect.stringMatching(message) }),
  );
});

test("a Secret's value is not printed", () => {
  const { message } = parseGoal({ for: ['jsonpath={.data.key}=a'] }).check({
    kind: 'Secret',
    data: { key: 'hunter2' },
  } as object);
  expect(message).toBe('{.data.key} is something else');
});

test('a Job has expired only if it is deleted once its TTL is over', () => {
  const after = (ttlSecondsAfterFinished?: number, metadata: object = deleting) =>
    hasExpired({ ...job('Complete'), metadata, spec: { ttlSecondsAfterFinished } });
  expect([after(0), after(60), after(3600), after(), after(0, {})]).toEqual([
    true,
    true,
    false,
    false,
    false,
  ]);
});
