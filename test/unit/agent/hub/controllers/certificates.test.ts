import { X509Certificate } from 'node:crypto';
import { afterEach, expect, test, vi } from 'vitest';
import { loadCertificates } from '../../../../../agent/hub/controllers/certificates.ts';
import { certificateDays, createAuthority } from '../../../../../agent/hub/controllers/x509.ts';
import { Notifier } from '../../../../../shared/base/runtime.ts';
import { encodeSecret } from '../../../../../shared/kube/secrets.ts';
import { fakeApi } from '../../../support/fake-api.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const authority = await createAuthority();
const data = {
  ...encodeSecret({ 'tls.crt': authority.cert, 'tls.key': authority.key }),
  'requestheader-client-ca-file': 'the CA of the front proxy',
};
// What the hub publishes there is checked in test/e2e/setup.test.ts.
const controlPlane = fakeApi(() => ({ metadata: { name: 'any' }, spec: {}, data }));
const dayMs = 86_400_000;
afterEach(() => vi.useRealTimers());

test('a hub runs for three years: each certificate always has half its life left', async () => {
  vi.useFakeTimers({ toFake: ['Date'] });
  const clock = new ManualClock();
  const listener = () => {
    const served: X509Certificate[] = [];
    return { served, setSecureContext: ({ cert }) => served.push(new X509Certificate(cert)) };
  };
  const servers = { api: listener(), agents: listener(), peers: listener() };
  const certificates = await loadCertificates(controlPlane, {
    clock,
    log: console,
    signal: new AbortController().signal,
  });
  const fleet = { entries: new Map(), changes: new Notifier() };
  await certificates.start(servers, fleet, { current: {}, changes: new Notifier() });

  for (let month = 0; month < 36; month++) {
    // It sets its timer only once a reconcile is done.
    while (clock.pending === 0) await clock.advance(0);
    for (const { served } of Object.values(servers)) {
      const newest = served.at(-1)!;
      expect(Date.parse(newest.validTo) - Date.now()).toBeGreaterThan((certificateDays / 2) * dayMs);
      expect(newest.verify(new X509Certificate(authority.cert).publicKey)).toBe(true);
    }
    vi.setSystemTime(Date.now() + 30 * dayMs);
    await clock.advance(3000);
  }
  expect(servers.api.served.length).toBeLessThan(12);
});
