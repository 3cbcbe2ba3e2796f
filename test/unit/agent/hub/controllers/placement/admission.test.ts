import { expect, test } from 'vitest';
import { evaluateAdmission } from '../../../../../../agent/hub/controllers/placement/admission.ts';
import { rebalanceAnnotation } from '../../../../../../shared/api/placement.ts';
import { placementOf, policy } from '../../../../support/placements.ts';

test.for([
  ['made under the policy', '2026-01-03', undefined, undefined, true],
  ['made before it', '2026-01-01', undefined, undefined, false],
  [
    'admitted under an earlier one',
    '2026-01-01',
    { policy: 'old', generation: 2, passed: true },
    undefined,
    true,
  ],
  [
    'edited between two policies',
    '2026-01-01',
    { policy: 'old', generation: 1, passed: true },
    undefined,
    false,
  ],
  ['refused and unchanged', '2026-01-01', { policy: 'now', generation: 2, passed: false }, undefined, false],
  ['refused, then edited', '2026-01-01', { policy: 'now', generation: 1, passed: false }, undefined, true],
  ['refused, then rebalanced', '2026-01-01', { policy: 'now', generation: 2, passed: false }, '1', true],
  [
    'refused, then given an empty token',
    '2026-01-01',
    { policy: 'now', generation: 2, passed: false },
    '',
    false,
  ],
])('the admission of a Placement %s', ([, creationTimestamp, admission, token, passed]) => {
  const metadata = { creationTimestamp, annotations: { [rebalanceAnnotation]: token } };
  expect(evaluateAdmission(placementOf({}, { admission }, metadata), policy).passed).toBe(passed);
});
