import { pino } from 'pino';
import { expect, test } from 'vitest';
import { startFinalizerController } from '../../../../../agent/hub/controllers/finalizers.ts';
import { firstUidAnnotation, revokeFinalizer } from '../../../../../shared/api/names.ts';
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
      method === 'DELETE'
        ? `revoke ${body.preconditions.uid}`
        : [...body.metadata.finalizers, ...Object.values(body.metadata.annotations ?? {})].join(),
    );
  });
  const registry = {
    withLeaving: new Map(
      seen === deleted ? [] : [[seen.name, { object: { metadata: seen }, firstUid: 'u0' }]],
    ),
    onObject: (listener) => listener({ metadata: seen }, seen === deleted),
  };
  const runtime = { clock, log: pino({ enabled: false }), signal: new AbortController().signal };
  const files = { recordDepartures: async () => writes.push('record') };
  startFinalizerController({ api, registry, membership: { owns: () => isOwner }, ...runtime }, files);
  await clock.advance(5000);
  return writes;
}

test("only a cluster's owner adds the finalizer and the first UID", async () => {
  expect(await writesFor(joined, { isOwner: true })).toEqual([`other,${revokeFinalizer},u0`]);
  expect(await writesFor(joined)).toEqual([]);
});

test('the first UID is added to a cluster that has only the finalizer, and is never replaced', async () => {
  const held = { ...joined, finalizers: [revokeFinalizer] };
  const stamped = { ...held, annotations: { [firstUidAnnotation]: 'u0' } };
  expect(await writesFor(held, { isOwner: true })).toEqual([`${revokeFinalizer},u0`]);
  expect(await writesFor(held, { isOwner: true, stored: stamped })).toEqual([]);
});

test('any replica removes the finalizer of a released cluster, but only once its key is revoked and its departure recorded', async () => {
  expect(await writesFor(deleted, { failedDeletes: 2 })).toEqual(['revoke s1', 'record', 'other']);
});

test('a newer cluster of the same name keeps its key', async () => {
  expect(await writesFor(deleted, { stored: { ...deleted, uid: 'u2' } })).toEqual([]);
});

test('an attempt to add the finalizer does not revoke the key of a cluster that is still leaving', async () => {
  expect(await writesFor(joined, { isOwner: true, stored: deleted })).toEqual([]);
});
