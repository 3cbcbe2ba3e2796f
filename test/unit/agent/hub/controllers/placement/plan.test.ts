import { expect, test } from 'vitest';
import { findSpecError, planBinding } from '../../../../../../agent/hub/controllers/placement/plan.ts';
import {
  bindingOf,
  cluster,
  countsOf,
  divided,
  placementOf,
  policy,
  workload,
} from '../../../../support/placements.ts';

test.for([
  [[{ apiVersion: 'v1', kind: 'Secret', metadata: { name: 'key' } }], 'would be readable'],
  [[{ ...workload(1), metadata: { name: 'web', namespace: 'other' } }], 'cannot reach outside shop'],
  [[{ ...workload(1), metadata: { name: '../secrets' } }], 'manifests.0.metadata.name'],
  [[workload(1), workload(2)], 'twice'],
  [[workload('3')], 'whole number'],
])('the hub refuses %j', ([manifests, fault]) => {
  expect(findSpecError(placementOf({ manifests }))).toContain(fault);
});

test.for([
  ['replicas that move are held', 6, ['a', 'b'], { 'Deployment/web': 6 }],
  ['replicas that are scaled away are not', 2, ['a'], undefined],
  ['of both at once, only those that move are', 2, ['a', 'b'], { 'Deployment/web': 2 }],
])('%s', ([, replicas, names, holding]) => {
  const placement = placementOf(
    { manifests: [workload(replicas)], ...divided },
    { clusters: bindingOf({ a: 6 }) },
  );
  const { binding } = planBinding(
    placement,
    names.map((name) => cluster(name)),
    { policy },
    0,
  );
  expect(binding[0].holding).toEqual(holding);
});

test.for([
  ['was absent when the split was asked for', undefined, { a: 3, b: 3 }],
  ['has left since', 2, { a: 6 }],
])('a named cluster that %s joins', ([, scheduledGeneration, counts]) => {
  const spec = { manifests: [workload(6)], clusters: { names: ['a', 'b'] }, ...divided };
  const planFor = (status, names) =>
    planBinding(
      placementOf(spec, status),
      names.map((name) => cluster(name)),
      { policy },
      0,
    );
  const without = planFor({ scheduledGeneration, clusters: bindingOf({ a: 6 }) }, ['a']);
  expect(
    countsOf(planFor({ ...without, ...without.basis, clusters: without.binding }, ['a', 'b']).binding),
  ).toEqual(counts);
});

test.for([
  ['without the policy', {}, 'PolicyMissing'],
  ['while a CRD is being removed', { policy, isUninstalling: true }, 'Uninstalling'],
])('%s a cluster still leaves, and nothing moves', ([, guarded, reason]) => {
  const placement = placementOf(
    { manifests: [workload(6)], ...divided },
    { clusters: bindingOf({ a: 3, b: 3 }) },
  );
  expect(planBinding(placement, [cluster('a')], guarded, 0)).toMatchObject({
    mode: 'frozen',
    reason,
    binding: bindingOf({ a: 3 }),
  });
});
