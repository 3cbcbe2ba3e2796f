import { expect, test } from 'vitest';
import { buildSpec } from '../../../../../plugin/commands/placement/spec.ts';
import { web } from '../../../support/manifests.ts';

const fleet = [{ name: 'eu-1', labels: { env: 'prod' } }, { name: 'eu-2' }, { name: 'us-1' }];
const stored = {
  manifests: [web],
  clusters: { names: ['eu-1', 'eu-2'], exclude: ['eu-2'], max: 2 },
  replicas: { mode: 'Divided', weights: [{ names: ['eu-1'], weight: 2 }] },
  failoverAfter: '5m',
};
const build = (flags: object) => buildSpec([web], flags, stored, fleet);

test('each replaces only its own setting', () => {
  expect(build({})).toEqual(stored);
  expect(build({ divide: true })).toEqual(stored);
  expect(build({ clusters: ['*-1'] }).clusters).toEqual({ ...stored.clusters, names: ['eu-1', 'us-1'] });
  expect(build({ allClusters: true, divide: false, failoverAfter: 'never' })).toEqual({
    manifests: [web],
    clusters: { max: 2 },
  });
});

test('a pattern or a zero in --weights may reach beyond the selection', () => {
  expect(build({ weights: ['us-1=0', 'eu-*=1'] }).replicas.weights).toHaveLength(2);
});

test('a list that the CRD would refuse is refused offline too', () => {
  const excludeClusters = Array.from({ length: 101 }, (_, index) => `x${index}*`);
  expect(() => buildSpec([web], { excludeClusters })).toThrow(/at most 100/);
});

test('a selector keeps its meaning', () => {
  const { clusters } = build({ clusterSelector: 'env, !old,env==prod,tier notin (a, b),in!=' });
  expect(clusters.selector.matchExpressions).toEqual([
    { key: 'env', operator: 'Exists' },
    { key: 'old', operator: 'DoesNotExist' },
    { key: 'env', operator: 'In', values: ['prod'] },
    { key: 'tier', operator: 'NotIn', values: ['a', 'b'] },
    { key: 'in', operator: 'NotIn', values: [''] },
  ]);
});

test.each([
  [{ clusters: [] }, /is empty/],
  [{ clusters: ['ap-*'] }, /matches no cluster/],
  [{ clusters: ['eu-2'] }, /matches no cluster/],
  [{ excludeClusters: ['eu1'] }, /"eu1" matches no cluster/],
  [{ clusterSelector: 'env=dev' }, /matches no cluster/],
  [{ weights: ['eu-1=0.5'] }, /whole number/],
  [{ weights: ['eu-1=1', 'eu-1=2'] }, /twice/],
  [{ weights: ['eu-1=0'] }, /all 0/],
  [{ weights: ['eu-1=1', 'us-1=1'] }, /gives us-1 a share/],
  [{ weights: ['eu-2=1'] }, /gives eu-2 a share/],
  [{ allClusters: true, clusterSelector: 'env=prod', weights: ['us-1=1'] }, /gives us-1 a share/],
  [{ failoverAfter: '0s' }, /zero/],
])('%j is refused', (flags, message) => expect(() => build(flags)).toThrow(message));
