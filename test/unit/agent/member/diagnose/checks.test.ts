import { expect, test } from 'vitest';
import { checkRights } from '../../../../../agent/member/diagnose/checks.ts';
import { Scope } from '../../../../../shared/base/runtime.ts';
import { fakeApi } from '../../../support/fake-api.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const { signal } = new Scope();

test.for([
  ['nothing', 'pass', 'may keep its Leases'],
  ['nodes', 'fail', 'fed-access may not list nodes'],
  ['leases', 'warn', 'may not list leases, or watch leases, or create leases, or update leases, so'],
])('rights: %s denied', async ([denied, status, message]) => {
  const account = (...resources) =>
    fakeApi(({ body }) => {
      const { resource } = body.spec.resourceAttributes;
      return { status: { allowed: resources.includes(resource) && resource !== denied } };
    });
  const options = { clock: new ManualClock(), timeoutMs: 1, signal };
  expect(await checkRights(account('pods', 'nodes'), account('leases'), options)).toMatchObject({
    status,
    message: expect.stringContaining(message),
  });
});
