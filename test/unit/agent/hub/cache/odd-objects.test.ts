import { expect, test } from 'vitest';
import { CachedList } from '../../../../../agent/hub/cache/cached-list.ts';
import { Backlog } from '../../../../../agent/hub/cache/history/backlog.ts';
import { changeMatcher } from '../../../../../shared/member/changes.ts';
import { pod, pods, Replica } from '../../../support/history-lab.ts';

const withMetadata = (image: string, metadata: object) => ({
  ...pod('a', image),
  metadata: { ...pod('a', image).metadata, ...metadata },
});

test('names with line breaks and other odd characters are read back as they were', async () => {
  const names = ['a\nb', '[1', '\u2028"\\', '\ud800'];
  const owner = new Replica().list(100, []).change(
    200,
    names.map((name) => pod(name, 'v1')),
  );
  await owner.confirm(300).recorder.save();
  expect((await owner.other.changes(100, 300)).all.map(({ name }) => name)).toEqual(names);
  expect(await owner.other.at(250)).toBe(`${names.toSorted().join(':v1 ')}:v1`);
});

test.for([{ name: { a: 1 } }, { name: null }, { namespace: 7 }])(
  'a change of an object with %j has text for its name and namespace',
  async (metadata) => {
    const owner = new Replica().list(100, []).change(200, [withMetadata('v1', metadata)]);
    const [{ name, namespace = '' }] = (await owner.changes(100, 200)).all;
    expect([typeof name, typeof namespace]).toEqual(['string', 'string']);
  },
);

test('a change stays small however large the metadata is, and no selector misses it', async () => {
  const huge = 'x'.repeat(1 << 20);
  const labels = { app: 'web', huge };
  const owner = new Replica()
    .list(100, [withMetadata('v1', { labels })])
    .change(200, [withMetadata('v2', { labels: {} })])
    .change(300, [withMetadata('v1', { name: huge, namespace: huge, labels })]);
  const { all } = await owner.changes(100, 300);
  expect(JSON.stringify(all).length).toBeLessThan(10_000);
  const matches = changeMatcher({ resource: pods, labelSelector: 'app=web' }, { fromMs: 100, toMs: 300 });
  expect(all.filter(matches)).toHaveLength(2);
});

test('a small object with huge managed fields is packed at once, and does not wait in memory', () => {
  const { recorder, store } = new Replica();
  const list = new CachedList(pods, undefined, { wallMs: 100, monotonicMs: 0 });
  const writer = recorder.writer('pods');
  writer.listed(list, 100);
  const managedFields = [{ manager: 'x'.repeat(30 << 20) }];
  const applied = list.apply({ rows: [{ object: withMetadata('v1', { managedFields }) }] }, 200);
  writer.changed(applied, { nowMs: 200, resourceVersion: '2', isCurrent: true });
  const before = Backlog.of(store).unsavedBytes;
  Backlog.of(store).advance(100);
  expect(Backlog.of(store).unsavedBytes).toBeGreaterThan(before);
});
