import { expect, test } from 'vitest';
import { evaluateInstall } from '../../../../../plugin/commands/setup/hub-rollout.ts';

const withCondition = (type: string, status: string, reason?: string) => ({
  status: { conditions: [{ type, status, reason }] },
});
const rollout = (status: object) => ({
  metadata: { generation: 2 },
  spec: { replicas: 1 },
  status: { observedGeneration: 2, replicas: 1, updatedReplicas: 1, readyReplicas: 1, ...status },
});
const pod = (name: string, rest: object) => ({ metadata: { name }, ...rest });
const available = withCondition('Available', 'True');

test('the hub serves once it is rolled out and Available', () => {
  expect(evaluateInstall(rollout({}), [], available)).toBeUndefined();
  const unreachable = withCondition('Available', 'False', 'FailedDiscoveryCheck');
  expect(evaluateInstall(rollout({}), [], unreachable)).toBe(
    'the API server cannot use it (FailedDiscoveryCheck)',
  );
});

test('an install is not done while a quota refuses the second replica', () => {
  const refused = rollout(withCondition('ReplicaFailure', 'True', 'FailedCreate').status);
  expect(evaluateInstall({ ...refused, spec: { replicas: 2 } }, [], available)).toBe(
    'its pod cannot be created (FailedCreate)',
  );
});

test.each([
  ['its Deployment has not rolled out', { observedGeneration: 1 }, {}],
  [
    'pod new does not run (ImagePullBackOff)',
    { replicas: 2 },
    { status: { containerStatuses: [{ state: { waiting: { reason: 'ImagePullBackOff' } } }] } },
  ],
  [
    'pod new has no node (Unschedulable)',
    { replicas: 2 },
    withCondition('PodScheduled', 'False', 'Unschedulable'),
  ],
  ['pod new is not ready', { replicas: 2 }, withCondition('PodScheduled', 'True')],
  [
    'its pod cannot be created (FailedCreate)',
    { updatedReplicas: 0, ...withCondition('ReplicaFailure', 'True', 'FailedCreate').status },
    {},
  ],
])('an upgrade is not done while the old pod serves and %s', (problem, status, newPod) => {
  const pods = [
    pod('old', withCondition('Ready', 'True')),
    ...('status' in newPod ? [pod('new', newPod)] : []),
  ];
  expect(evaluateInstall(rollout(status), pods, available)).toBe(problem);
});
