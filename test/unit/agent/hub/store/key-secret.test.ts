import { PassThrough } from 'node:stream';
import { pino } from 'pino';
import { expect, onTestFinished, test } from 'vitest';
import { Keyring } from '../../../../../agent/hub/store/index.ts';
import { keepKeys } from '../../../../../agent/hub/store/key-secret.ts';
import { hub } from '../../../../../shared/api/names.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { Scope } from '../../../../../shared/base/runtime.ts';
import { decodeSecret, encodeSecret } from '../../../../../shared/kube/secrets.ts';
import { fakeApi } from '../../../support/fake-api.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const backedUp = 'ab'.repeat(32);

/** A control plane that holds the one Secret, with conditional writes and watches. */
function createLab() {
  const [clock, scope] = [new ManualClock(), new Scope()];
  onTestFinished(() => scope.abort());
  const watches: PassThrough[] = [];
  let stored;
  let version = 0;
  function save(data?: Record<string, string>) {
    const metadata = { name: hub.storeKey, namespace: hub.namespace, resourceVersion: `${++version}` };
    const event = { type: data ? 'MODIFIED' : 'DELETED', object: { metadata, data } };
    for (const watch of watches) watch.write(`${JSON.stringify(event)}\n`);
    return (stored = data && event.object);
  }
  const api = fakeApi(({ method = 'GET', path, body }) => {
    if (method === 'GET' && path.endsWith('/secrets'))
      return { metadata: { resourceVersion: `${version}` }, items: stored ? [stored] : [] };
    if (method === 'GET' && !stored) throw new FedError('NotFound', 'not found');
    if (method === 'GET') return stored;
    if (lab.isRefusing) throw new FedError('Forbidden', 'the quota is exceeded');
    if (body.metadata.resourceVersion !== stored?.metadata.resourceVersion)
      throw new FedError('Conflict', 'changed');
    return save(body.data);
  });
  api.request = async () => ({
    status: 200,
    headers: {},
    body: (watches[watches.length] = new PassThrough()),
  });
  const lab = {
    clock,
    isRefusing: false,
    values: () => Object.values(decodeSecret(stored)).sort(),
    async set(data?: Record<string, string>) {
      save(data && encodeSecret(data));
      await clock.advance(1000);
    },
    async start(replicas = 3) {
      const keyrings = Array.from({ length: replicas }, () => new Keyring());
      for (const keyring of keyrings)
        void keepKeys(keyring, api, { clock, log: pino({ enabled: false }), signal: scope.signal });
      await clock.advance(1000);
      return keyrings;
    },
  };
  return lab;
}

const keysOf = ({ keys }: Keyring) => [...keys.values()].map(({ secret }) => secret.toString('hex')).sort();

test('replicas that start together agree on one key', async () => {
  const lab = createLab();
  const keyrings = await lab.start();
  expect(lab.values()).toHaveLength(1);
  expect(keyrings.map(keysOf)).toEqual([lab.values(), lab.values(), lab.values()]);
});

test('a key from a backup is used, also when an editor has added a BOM and a line ending', async () => {
  const lab = createLab();
  await lab.set({ any: `\uFEFF${backedUp}\r\n` });
  expect((await lab.start(1)).map(keysOf)).toEqual([[backedUp]]);
});

test('a Secret that is deleted while replicas run comes back with the same key', async () => {
  const lab = createLab();
  await lab.start();
  const before = lab.values();
  await lab.set(undefined);
  expect(lab.values()).toEqual(before);
});

test("a backup that replaces the Secret adds its key, and costs no replica's", async () => {
  const lab = createLab();
  const keyrings = await lab.start(2);
  const both = [...lab.values(), backedUp].sort();
  await lab.set({ old: backedUp });
  expect([lab.values(), ...keyrings.map(keysOf)]).toEqual([both, both, both]);
});

test('an entry that is no key is left alone, and a key is added beside it', async () => {
  const lab = createLab();
  await lab.set({ key: 'typo' });
  const [keyring] = await lab.start();
  expect(lab.values()).toEqual([expect.stringMatching(/^[0-9a-f]{64}$/), 'typo']);
  expect(keysOf(keyring!)).toEqual(lab.values().slice(0, 1));
});

test('a key that cannot be saved is not used, and is a fault until it can', async () => {
  const lab = createLab();
  lab.isRefusing = true;
  const [keyring] = await lab.start(1);
  expect([keyring!.current, keyring!.fault]).toEqual([
    undefined,
    expect.stringContaining('quota is exceeded'),
  ]);
  lab.isRefusing = false;
  await lab.clock.advance(10_000);
  expect([keysOf(keyring!), keyring!.fault]).toEqual([lab.values(), undefined]);
});
