import { pino } from 'pino';
import { expect, test } from 'vitest';
import { startFinalizerController } from '../../../../../agent/hub/controllers/finalizers.ts';
import { revokeFinalizer } from '../../../../../shared/api/names.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { fakeApi } from '../../../support/fake-api.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const joined = { name: 'eu-1', uid: 'u1', finalizers: ['other'] };
const deleted = { ...joined, deletionTimestamp: 'now', finalizers: ['other', revokeFinalizer] };

/** The writes that follow when the registry reports a cluster with this metadata. */
async function writesFor(seen, { stored = seen, isOwner = false, failedDeletes = 0 } = {}) {
  const clock = new ManualClock();
  const writes: string[] = [];
  const api = fakeApi(({ method, path, body }) => {
    if (path.endsWith('/secrets')) return { items: [] };
    if (!method) return { metadata: path.includes('/secrets/') ? { name: 'key', uid: 's1' } : stored };
    if (method === 'DELETE' && failedDeletes-- > 0) throw new FedError('Unavailable', 'it is away');
    return writes.push(
      method === 'DELETE' ? `revoke ${body.preconditions.uid}` : body.metadata.finalizers.join(),
    );
  });
  const registry = {
    withLeaving: new Map(seen === deleted ? [] : [[seen.name, { object: { metadata: seen } }]]),
    onObject: (listener) => listener({ metadata: seen }, seen === deleted),
  };
  const runtime = { clock, log: pino({ enabled: false }), signal: new AbortController().signal };
  startFinalizerController({ api, registry, membership: { owns: () => isOwner }, ...runtime });
  await clock.advance(5000);
  return writes;
}

test("only a cluster's owner adds the finalizer", async () => {
  expect(await writesFor(joined, { isOwner: true })).toEqual([`other,${revokeFinalizer}`]);
  expect(await writesFor(joined)).toEqual([]);
});

test('any replica removes the finalizer of a released cluster, but only once its key is revoked', async () => {
  expect(await writesFor(deleted, { failedDeletes: 2 })).toEqual(['revoke s1', 'other']);
});

test('a newer cluster of the same name keeps its key', async () => {
  expect(await writesFor(deleted, { stored: { ...deleted, uid: 'u2' } })).toEqual([]);
});

test('an attempt to add the finalizer does not revoke the key of a cluster that is still leaving', async () => {
  expect(await writesFor(joined, { isOwner: true, stored: deleted })).toEqual([]);
});
