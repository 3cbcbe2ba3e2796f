import { expect, test } from 'vitest';
import { planBinding } from '../../../../../../agent/hub/controllers/placement/plan.ts';
import { whyLeftBehind } from '../../../../../../agent/hub/controllers/placement/status.ts';
import { leaveAnnotation } from '../../../../../../shared/api/placement.ts';
import {
  bindingOf,
  cluster,
  divided,
  placementOf,
  policy,
  workload,
} from '../../../../support/placements.ts';

test.for([
  ['Unknown', undefined],
  ['TunnelDown', undefined],
  ['Offline', 'NoReplacement'],
])('a cluster leaves while the only one that could take its replicas is %s', ([state, reason]) => {
  const placement = placementOf(
    { manifests: [workload(6)], ...divided },
    { scheduledGeneration: 2, clusters: bindingOf({ a: 3, b: 3 }) },
  );
  const plan = planBinding(placement, [cluster('a', { state })], { policy }, 0);
  const object = { metadata: { deletionTimestamp: '2026-01-04' }, spec: { editNamespaces: ['shop'] } };
  expect(whyLeftBehind(plan, 'shop', { object, status: { state: 'Ready' } }, undefined)?.reason).toBe(reason);
});

test('copies are left behind for the reason that their cluster went with', () => {
  const plan = { mode: 'placing', reason: 'Scheduled' };
  const deleted = (minutesAgo, mode?) => ({
    metadata: {
      deletionTimestamp: new Date(Date.now() - minutesAgo * 60_000).toISOString(),
      annotations: { [leaveAnnotation]: mode },
    },
    spec: { editNamespaces: ['shop'] },
  });
  const gone = (object) => whyLeftBehind(plan, 'shop', undefined, object)?.reason;
  const leaving = (state) =>
    whyLeftBehind(plan, 'shop', { object: deleted(0), status: { state } }, undefined)?.reason;
  expect([deleted(0, 'keep-workloads'), deleted(0, 'force'), deleted(5)].map(gone)).toEqual([
    'KeepWorkloads',
    'Forced',
    'TimedOut',
  ]);
  expect(['Ready', 'Unknown', 'TunnelDown', 'Offline'].map(leaving)).toEqual([
    undefined,
    undefined,
    'Unreachable',
    'Unreachable',
  ]);
});
