import { expect, test } from 'vitest';
import { longestDrainMs } from '../../../../../agent/hub/peers/replica.ts';
import { readGrant, renderGrant } from '../../../../../plugin/commands/setup/grant.ts';
import { renderHub } from '../../../../../plugin/commands/setup/hub-manifests.ts';
import { formatManifests } from '../../../../../plugin/commands/setup/manifests.ts';
import { evaluateInstall } from '../../../../../plugin/commands/setup/register-hub.ts';
import { clusterNamePattern } from '../../../../../shared/api/names.ts';

test('the CRD has the same rule for names as the commands', () => {
  expect(formatManifests(renderHub({ image: 'a' }).base)).toContain(
    `pattern: ${clusterNamePattern.source}\n`,
  );
});

test('the hub has two replicas, and a budget that lets one of them go at a time', () => {
  const { base } = renderHub({ image: 'a' });
  const specOf = (wanted: string) => base.find(({ kind }) => kind === wanted).spec;
  const { replicas, selector, template } = specOf('Deployment');
  expect(replicas).toBe(2);
  expect(template.spec.terminationGracePeriodSeconds * 1000).toBeGreaterThan(longestDrainMs);
  expect(specOf('PodDisruptionBudget')).toMatchObject({ maxUnavailable: 1, selector });
});

test('different grants never share a name, and the same grant always does', () => {
  const nameOf = (flags: object) => renderGrant(readGrant(flags))[0].metadata.name;
  const long = 'a'.repeat(300);
  const names = [
    ...['a:b', 'a@b', 'A:b', 'a-b', '李', '王', `${long}1`, `${long}2`].map((user) => ({ user })),
    ...[{ namespace: 'x' }, { clusters: ['x'] }, { clusters: ['x', 'y'] }, { edit: true }].map((scope) => ({
      user: 'a:b',
      ...scope,
    })),
    { group: 'a:b' },
  ].map(nameOf);
  expect(new Set(names).size).toBe(names.length);
  for (const name of names) expect(name).toMatch(clusterNamePattern);
  expect(names).toContain(nameOf({ user: 'a:b', clusters: ['y', 'x', 'y'] }));
});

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
