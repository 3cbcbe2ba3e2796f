/** Every release must open these files. If this fails, fix the hub: neither the fixture nor these results may change. */
import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { CacheLab } from '../../../support/cache-lab.ts';

const fixture = JSON.parse(readFileSync(new URL('../../../fixtures/store-v1.json', import.meta.url), 'utf8'));
const startMs = Date.parse('2027-01-01T00:00:00Z');
const timeAt = (seconds: number) => startMs + seconds * 1000;
const secondsAt = (ms: number) => Math.round((ms - startMs) / 1000);

/** A new hub, an hour after the files were begun. The cluster has been dark since second 1400. */
async function open(settings?: object) {
  const lab = new CacheLab();
  lab.key = Buffer.from(fixture.key, 'hex');
  for (const [name, data] of Object.entries<string>(fixture.files))
    lab.bucket.files.set(name, Buffer.from(data, 'base64'));
  lab.moveWallClock(timeAt(3600) - Date.now());
  return { lab, hub: await lab.startHub('hub', settings) };
}

const lastSizes = { a: 19, d: 20, e: 1, f: 1, g: 1, h: 1, i: 1, j: 1 };

test('the last state opens, with the catalogue that names its kind', async () => {
  const { lab, hub } = await open();
  const { state, asOf, sizes, objects } = await hub.cached();
  expect([state, secondsAt(Date.parse(asOf)), sizes]).toEqual(['stale', 1390, lastSizes]);
  expect(objects[0].object).toEqual({
    apiVersion: 'example.com/v1',
    kind: 'Widget',
    metadata: { namespace: 'shop', name: 'a', uid: 'a', resourceVersion: '26' },
    spec: { size: 19 },
  });
  const table = await hub.cached({ table: true });
  expect(table.objects.map(({ cells }) => cells)).toEqual(Object.values(lastSizes).map((size) => [size]));
  expect(hub.store.health.problem).toBeUndefined();
  expect([...lab.bucket.files.keys()]).toEqual(Object.keys(fixture.files));
});

test.for([
  [50, 'Past', { a: 1, b: 1, c: 1 }],
  [150, 'Past', { a: 2, b: 1, c: 1 }],
  [350, 'Past', { a: 2, c: 1, d: 1 }],
  [760, 'Offline', { a: 2, c: 1, d: 1 }],
  [850, 'Past', { a: 2, c: 2, d: 1 }],
  [960, 'Offline', { a: 2, c: 2, d: 1 }],
  [1050, 'Past', { a: 2, d: 2 }],
  [1110.5, 'Past', { a: 9, d: 10 }],
  [1350, 'Past', lastSizes],
  [2000, 'Offline', lastSizes],
] as const)('second %d is %s', async ([seconds, reason, sizes]) => {
  const { hub } = await open();
  const past = await hub.at(timeAt(seconds));
  expect([past.reason, past.sizes]).toEqual([reason, sizes]);
});

test('every change and every gap is there', async () => {
  const { hub } = await open();
  const { changes, gaps } = await hub.changes(timeAt(10));
  const lines = changes.map(({ atMs, sinceMs, name, type, fields = [], manager = '' }) => {
    const when = sinceMs === undefined ? secondsAt(atMs) : `${secondsAt(sinceMs)}-${secondsAt(atMs)}`;
    const values = fields.map(({ path, from, to }) => `${path.join('.')} ${String(from)}>${String(to)}`);
    return [when, name, type, ...values, manager].join(' ').trim();
  });
  const scaling = Array.from({ length: 18 }, (_, index) => index + 3).map(
    (size) =>
      `${1100 + size} ${size % 2 ? 'a' : 'd'} modified spec.size ${Math.max(size - 2, 2)}>${size} autoscaler`,
  );
  expect(lines).toEqual([
    '100 a modified spec.size 1>2 kubectl-edit',
    '200 d created helm',
    '300 b deleted',
    '690-800 c modified spec.size 1>2 helm',
    '890-1000 c deleted',
    '890-1000 d modified spec.size 1>2 test',
    ...scaling,
    ...['e', 'f', 'g', 'h', 'i', 'j'].map((name) => `1180-1300 ${name} created`),
  ]);
  expect(gaps.map(({ fromMs, toMs, code }) => [secondsAt(fromMs), secondsAt(toMs), code])).toEqual([
    [690, 800, 'Offline'],
    [890, 1000, 'Offline'],
    [1180, 1300, 'Offline'],
    [1390, 3600, 'Offline'],
  ]);
});

test('a list that was withdrawn stays so', async () => {
  const { hub } = await open({ remember: 'widgets:metadata.namespace=shop' });
  expect(await hub.cached({ fieldSelector: 'metadata.namespace=shop' })).toMatchObject({ state: 'missing' });
});
