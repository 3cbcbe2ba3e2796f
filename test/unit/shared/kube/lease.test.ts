import { expect, test } from 'vitest';
import { decodeLease, encodeLease } from '../../../../shared/kube/lease.ts';

test('a renewal is conditional on the stored version, and reads back as it was written', () => {
  const claim = { name: 'a', holder: 'me', annotations: { new: 'yes' } };
  const before = Date.now();
  const lease = encodeLease(claim, 15_000, { resourceVersion: '7', annotations: { old: 'yes' } });
  // The API server refuses a MicroTime without six decimals.
  expect(lease.spec).toMatchObject({
    leaseDurationSeconds: 15,
    renewTime: expect.stringMatching(/\.\d{6}Z$/),
  });
  const { renewedAtMs, ...stored } = decodeLease(lease);
  expect(stored).toEqual({ ...claim, resourceVersion: '7' });
  expect(renewedAtMs).toBeGreaterThanOrEqual(before);
});

test('a Lease with no spec has no holder, and was never renewed', () => {
  expect(decodeLease({ metadata: { name: 'a' } })).toEqual({ name: 'a', renewedAtMs: 0 });
});
