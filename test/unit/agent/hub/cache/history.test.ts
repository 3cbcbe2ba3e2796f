import { createHash } from 'node:crypto';
import { describe, expect, it } from 'vitest';
import { imagesOf, pod, podRequest, pods, Replica } from '../../../support/history-lab.ts';

const [minute, hour] = [60_000, 3_600_000];
const range = (count: number) => Array.from({ length: count }, (_, index) => index);
/** Text that does not compress. */
const noise = (seed: unknown, bytes: number) =>
  createHash('shake256', { outputLength: bytes }).update(String(seed)).digest('base64');
const bulky = (key: string, image: string, bytes = 1000) =>
  pod(key, image, { data: noise(key + image, bytes) });

/** It lists `a` and `b` at 100, and sees `a` change at 200 and nothing more until 300. */
const started = () =>
  new Replica()
    .list(100, [pod('a', 'v1'), pod('b', 'v1')])
    .change(200, [pod('a', 'v2')])
    .confirm(300);

describe('a watch that is in sync', () => {
  it('gives the state at each moment, on the owner before a save and anywhere after it', async () => {
    const owner = started()
      .change(400, [pod('b', 'v1')], { change: 'DELETED' })
      .change(500, [pod('c', 'v1')], { change: 'ADDED' })
      .confirm(600);
    const check = async (reader: Replica) => {
      expect(await Promise.all([99, 100, 199, 200, 450, 600].map((ms) => reader.at(ms)))).toEqual([
        undefined,
        'a:v1 b:v1',
        'a:v1 b:v1',
        'a:v2 b:v1',
        'a:v2',
        'a:v2 c:v1',
      ]);
      expect(await reader.changes(100, 600)).toMatchObject({
        changes: ['a modified 200', 'b deleted 400', 'c created 500'],
        gaps: [],
      });
      expect(await reader.changes(201, 499)).toMatchObject({ changes: ['b deleted 400'], gaps: [] });
    };
    await check(owner);
    expect(await owner.recorder.save()).toBe(true);
    await check(owner.other);
  });

  it('counts the time after the last confirmation as seen only on the owner, until it loses sight', async () => {
    const owner = started();
    await owner.recorder.save();
    expect(await owner.at(350)).toBe('a:v2 b:v1');
    expect((await owner.changes(50, 350)).gaps).toEqual(['Unobserved 50-100']);
    expect(await owner.other.at(350)).toBe('a:v2 b:v1 (Unobserved since 300)');
    expect((await owner.other.changes(100, 350)).gaps).toEqual(['Unobserved 300-350']);
    owner.lose();
    expect(await owner.at(350)).toBe('a:v2 b:v1 (Offline since 300)');
    await owner.recorder.save();
    expect((await owner.other.changes(900, 950)).gaps).toEqual(['Offline 900-950']);
  });

  it('names the fields and their manager, and keeps no managed fields', async () => {
    const managedFields = [
      {
        manager: 'helm',
        operation: 'Update',
        time: '2027-01-01T00:00:00Z',
        fieldsV1: { 'f:spec': { 'f:image': {} } },
      },
    ];
    const next = pod('b', 'v2');
    const owner = started().change(400, [{ ...next, metadata: { ...next.metadata, managedFields } }]);
    await owner.recorder.save();
    expect((await owner.other.changes(400, 400)).all).toMatchObject([
      { name: 'b', manager: 'helm', fields: [{ path: ['spec', 'image'], from: 'v1', to: 'v2' }] },
    ]);
    const { list } = (await owner.other.log.latest('pods'))!;
    expect(JSON.stringify([...list.rows.read('', true)])).not.toContain('helm');
  });

  it('leaves out timestamps alone, and offers to resume only from a state that has them', async () => {
    const beat = (second: number) => pod('a', 'v1', { status: { seen: `2027-01-01T00:00:0${second}Z` } });
    const owner = new Replica().list(100, [beat(1)]).change(200, [beat(2)]);
    await owner.recorder.save();
    expect(await owner.other.changes(100, 200)).toMatchObject({ changes: [], gaps: [] });
    expect((await owner.other.log.latest('pods'))?.list.resourceVersion).toBeUndefined();

    const [first] = await owner.files('c');
    await owner.recorder.close();
    const { list } = (await owner.other.log.latest('pods'))!;
    expect(list.resourceVersion).toBe('200');
    expect(JSON.stringify([...list.select(podRequest, 0)])).toContain('00:00:02Z');

    for (const file of await owner.files('c')) if (file.name !== first?.name) await owner.store.delete(file);
    expect((await owner.other.log.latest('pods'))?.list.resourceVersion).toBeUndefined();
  });
});

const timeout = { code: 'Timeout', message: 'no answer' } as const;

describe('an outage', () => {
  it('dates a backlog between two times, inside which the state is not known', async () => {
    const owner = started()
      .lose()
      .change(900, [pod('b', 'v2')], { isCurrent: false });
    await owner.recorder.save();
    expect(await owner.other.at(950)).toBe('a:v2 b:v1 (Offline since 300)');
    await owner.confirm(1000).recorder.save();
    expect(await owner.other.at(950)).toBe('a:v2 b:v1 (Offline since 300)');
    expect(await owner.other.at(1000)).toBe('a:v2 b:v2');
    expect(await owner.other.changes(400, 500)).toMatchObject({
      changes: ['b modified 300-900'],
      gaps: ['Offline 400-500'],
    });
  });

  it('stays a gap though the watch resumes without a change, whatever fails after it', async () => {
    const owner = started().lose().lose('pods', timeout).confirm(1000);
    expect(await owner.at(500)).toBe('a:v2 b:v1 (Offline since 300)');
    expect((await owner.changes(250, 1000)).gaps).toEqual(['Offline 300-1000']);
  });

  it.each([
    [1000, 'a:v2 b:v1', []],
    [200_000, 'a:v2 b:v1 (Timeout since 300)', ['Timeout 300-1000']],
  ])('differs from a failed watch, which is a gap only if it lasts: until %i ms', async (ms, rows, gaps) => {
    const owner = started().lose('pods', timeout).confirm(ms);
    expect([await owner.at(500), (await owner.changes(250, 1000)).gaps]).toEqual([rows, gaps]);
  });

  it.each(['the same owner', 'an owner that had let the list go', 'a new owner'])(
    'stays a gap when %s lists again, and shows what the list revealed',
    async (who) => {
      let owner = started().lose();
      if (who.includes('let'))
        owner.recorder.writer('pods').released({ code: 'Offline', message: 'no room' });
      if (who.includes('new')) owner = (await owner.recorder.close(), owner.other);
      owner.list(1000, [pod('a', 'v3'), pod('b', 'v1', {}, 'another'), pod('c', 'v1')]).confirm(1100);
      await owner.recorder.save();
      expect(await owner.other.changes(100, 1100)).toMatchObject({
        changes: [
          'a modified 200',
          'a modified 300-1000',
          'b deleted 300-1000',
          'b created 300-1000',
          'c created 300-1000',
        ],
        gaps: ['Offline 300-1000'],
      });
      expect(await owner.other.at(999)).toBe('a:v2 b:v1 (Offline since 300)');
      expect(await owner.other.at(1000)).toBe('a:v3 b:v1 c:v1');
    },
  );

  it('does not take the fields of another API version for changes', async () => {
    const owner = started().list(1000, [pod('a', 'v2', { renamed: 1 })], 'pods', { ...pods, version: 'v2' });
    expect((await owner.changes(301, 1000)).changes).toEqual(['b deleted 300-1000']);
  });
});

describe('a change of owner', () => {
  it.each([
    ['hands over', []],
    ['is killed', ['Unobserved 300-600']],
  ])('leaves a gap only after an owner that did not hand over: it %s', async (end, gaps) => {
    const first = started();
    if (end === 'hands over') first.lose('pods', { code: 'Unobserved', message: 'it was moving' });
    await first.recorder.save();
    const second = (await first.other.resume()).confirm(600);
    expect((await second.changes(100, 600)).gaps).toEqual(gaps);
  });

  it('loses no change if the new owner resumes, and writes nothing while the cluster is dark', async () => {
    const first = started();
    await first.recorder.close();
    const files = await first.files();
    const second = (await first.other.resume()).lose();
    await second.recorder.save({ isExact: true });
    expect(await second.files()).toEqual(files);

    second.change(500, [pod('b', 'v2')], { isCurrent: false }).confirm(600);
    await second.recorder.save();
    expect(await second.other.changes(100, 600)).toMatchObject({
      changes: ['a modified 200', 'b modified 300-500'],
      gaps: ['Offline 300-600'],
    });
    expect(await second.other.at(250)).toBe('a:v2 b:v1');
    expect(await second.other.at(600)).toBe('a:v2 b:v2');
  });

  it('never gives the rows after a part of a backlog as the state before it', async () => {
    const first = started().change(400, [pod('b', 'v2')], { isCurrent: false });
    await first.recorder.close();
    const second = (await first.other.resume()).confirm(600);
    await second.recorder.save();
    expect(await second.other.at(350)).toBe('a:v2 b:v1 (Unobserved since 300)');
    expect(await second.other.changes(301, 600)).toMatchObject({ changes: ['b modified 300-400'], gaps: [] });
  });

  it.each(['former', 'new'])(
    'tells each change once when two owners write, the %s one last',
    async (last) => {
      const former = started();
      await former.recorder.save();
      const next = await former.other.resume();
      former.change(400, [pod('b', 'v2')]).confirm(last === 'former' ? 700 : 500);
      next.change(450, [pod('b', 'v2')], { isCurrent: false }).confirm(600);
      await next.recorder.save();
      await former.recorder.save();
      const { changes, gaps } = await former.other.changes(100, 600);
      expect(changes).toEqual([
        'a modified 200',
        last === 'former' ? 'b modified 400' : 'b modified 300-450',
      ]);
      expect(gaps).toEqual(last === 'former' ? [] : ['Unobserved 300-600']);
      expect(await former.other.at(420)).toBe('a:v2 b:v2');
      expect((await former.other.log.latest('pods'))?.list.asOf.wallMs).toBe(last === 'former' ? 700 : 600);
    },
  );

  it('does not add what a passing owner revealed to what the lasting one saw', async () => {
    const first = started();
    await first.recorder.close();
    const lasting = (await first.other.resume()).confirm(350);
    const passing = first.other.list(500, [pod('a', 'v2'), pod('b', 'v3')]).confirm(550);
    await passing.recorder.close();
    await lasting
      .change(400, [pod('b', 'v2')])
      .change(450, [pod('b', 'v3')])
      .confirm(900)
      .recorder.save();
    expect(await first.other.changes(350, 900)).toMatchObject({
      changes: ['b modified 400', 'b modified 450'],
      gaps: [],
    });
  });

  it('follows the clock as it is now after it was set back, and calls the jump a gap', async () => {
    const owner = started()
      .confirm(150)
      .change(160, [pod('b', 'v2')])
      .confirm(250);
    await owner.recorder.save();
    expect(await owner.other.at(170)).toBe('a:v2 b:v2');
    expect(await owner.other.at(120)).toBe('a:v1 b:v1');
    expect((await owner.other.changes(100, 250)).gaps).toEqual(['Unobserved 150-150']);
    expect(imagesOf((await owner.other.log.latest('pods'))!.list)).toEqual(['a:v2', 'b:v2']);
  });
});

describe('a store that fails', () => {
  it.each(['nothing', 'torn', 'whole'] as const)(
    'saves all later, when a failed write left %s',
    async (remains) => {
      for (const writes of range(3)) {
        const owner = started();
        owner.bucket.crashAfter(writes, remains);
        expect(await owner.recorder.save()).toBe(writes === 2);
        owner.bucket.recover();
        expect(await owner.change(400, [pod('b', 'v2')]).recorder.save()).toBe(true);
        expect(await owner.other.changes(100, 400)).toMatchObject({
          changes: ['a modified 200', 'b modified 400'],
          gaps: [],
        });
        expect(await owner.other.at(400)).toBe('a:v2 b:v2');
      }
    },
  );

  it('answers rightly or admits a gap, whichever file is corrupt', async () => {
    const names = range(60).map((index) => `p${index + 10}`);
    const state = (step: number) => names.map((name) => `${name}:v${step}`).join(' ');
    const owner = new Replica().list(
      100,
      names.map((name) => bulky(name, 'v0', 5000)),
    );
    for (const step of [1, 2, 3]) {
      owner.change(
        100 + 100 * step,
        names.map((name) => bulky(name, `v${step}`, step === 1 ? 400 : 5000)),
      );
      await owner.confirm(150 + 100 * step).recorder.save();
    }
    const whole = new Map(owner.bucket.files);
    expect(new Set((await owner.files()).map(({ label }) => label[0]))).toEqual(new Set('bcrs'));
    let unknown = 0;
    for (const name of whole.keys()) {
      for (const [each, bytes] of whole) owner.bucket.files.set(each, bytes);
      owner.bucket.corrupt(name);
      for (const step of range(4)) {
        const past = await owner.other.log.at('pods', 120 + 100 * step);
        if (!past || past.fault) unknown++;
        if (!past) continue;
        expect(imagesOf(past.list).join(' ')).toBe(state(Math.floor(past.list.asOf.wallMs / 100) - 1));
      }
      const { changes, gaps } = await owner.other.changes(100, 450);
      expect(new Set(changes).size).toBe(changes.length);
      expect(gaps.length === 0).toBe(changes.length === 180);
    }
    expect(unknown).toBeGreaterThan(0);
  });

  it.each(['is full', 'stalls'])(
    'drops changes while it %s, and then starts anew after a gap',
    async (how) => {
      const owner = started();
      await owner.recorder.save();
      if (how === 'is full') owner.bucket.capacity = 0;
      else owner.bucket.stall();
      for (const step of range(40)) {
        owner.change(1000 + step, [bulky('a', `v${step}`, 400_000)]);
        await owner.recorder.writer('pods').flush(false);
      }
      owner.bucket.capacity = Infinity;
      owner.bucket.recover();
      expect(await owner.confirm(2000).recorder.save()).toBe(true);
      const { changes, gaps } = await owner.other.changes(301, 2000);
      expect(changes.length).toBeLessThan(35);
      expect(gaps).not.toEqual([]);
      expect(await owner.other.at(2000)).toBe('a:v39 b:v1');
    },
  );

  it('writes a new checkpoint when the one that it continues is lost', async () => {
    const owner = started();
    await owner.recorder.save();
    owner.bucket.corrupt((await owner.files('c'))[0]!.name);
    expect(await owner.log.latest('pods')).toBeUndefined();
    await owner.recorder.save();
    expect(await owner.other.at(300)).toBe('a:v2 b:v1');
  });
});

describe('a withdrawal', () => {
  it.each(['pods', undefined])('of %s hides what was stored, at once and for good', async (list) => {
    const first = started().list(100, [pod('n', 'v1')], 'nodes');
    await first.recorder.save();
    const owner = first.other;
    owner.recorder.withdraw(list);
    expect(await owner.at(200)).toBeUndefined();
    await owner.recorder.save();
    // The former owner has not heard of it.
    await first.change(Date.now() + hour, [pod('b', 'v2')]).recorder.close();
    expect(await owner.other.log.latest('pods')).toBeUndefined();
    expect(await owner.other.changes(0, Date.now() + hour)).toMatchObject({ changes: [] });
    expect((await owner.other.log.latest('nodes')) !== undefined).toBe(list === 'pods');

    const later = Date.now() + 2 * hour;
    await owner.list(later, [pod('c', 'v1')]).recorder.save();
    expect(await owner.other.at(later)).toBe('c:v1');
    expect((await owner.other.changes(0, later)).changes).toEqual([]);
  });

  it('is written once however often it is repeated, and lets the files go', async () => {
    const owner = started();
    await owner.recorder.close();
    const next = owner.other;
    for (const _ of range(3)) {
      next.recorder.keepOnly(['nodes']);
      await next.recorder.save();
    }
    expect(await next.files('w')).toHaveLength(1);
    await next.expire(301);
    expect((await next.files()).map(({ label }) => label[0])).toEqual(['w']);
  });
});

describe('the files', () => {
  it('stay few and small for a cluster that idles for days, and serve the last day', async () => {
    const keys = ['pods', ...range(8).map(String)];
    const owner = new Replica();
    for (const key of keys) owner.list(hour, [pod('a', 'v0')], key);
    for (let ms = hour; ms <= 72 * hour; ms += 5 * minute) {
      for (const key of keys) owner.confirm(ms, key);
      if (ms % hour === 0) owner.change(ms, [pod('a', `v${ms / hour}`)]);
      await owner.recorder.save();
      await owner.expire(ms - 24 * hour);
    }
    expect((await owner.files()).length).toBeLessThanOrEqual(12);
    expect(owner.bucket.bytes).toBeLessThan(20_000);
    expect(await owner.other.at(48 * hour + 1)).toBe('a:v48');
    const { changes, gaps } = await owner.other.changes(48 * hour, 72 * hour);
    expect([changes.length, gaps]).toEqual([25, []]);
  });

  it('keep the last state of a list that is no longer followed, without keeping all that follows', async () => {
    const owner = started().list(100, [], 'nodes');
    owner.recorder.writer('pods').released({ code: 'NotRemembered', message: 'no room' });
    for (let ms = hour; ms <= 100 * hour; ms += hour) await owner.confirm(ms, 'nodes').recorder.save();
    await owner.expire(Infinity);
    expect(imagesOf((await owner.other.log.latest('pods'))!.list)).toEqual(['a:v2', 'b:v1']);
    expect((await owner.other.log.latest('nodes'))?.list.asOf.wallMs).toBe(100 * hour);
    expect((await owner.files()).length).toBeLessThanOrEqual(6);
  });

  it('give a large list after many changes, and little of them is read for one name', async () => {
    const keyAt = (index: number) => `team-${index % 7}/p${index}`;
    const images = new Map(range(6000).map((index) => [keyAt(index), 'v0']));
    const owner = new Replica().list(
      100,
      [...images.keys()].map((key) => bulky(key, 'v0')),
    );
    const states = new Map<number, string[]>();
    for (const step of range(30)) {
      const [ms, keys] = [200 + step, range(500).map((index) => keyAt((step * 331 + index * 13) % 6500))];
      const change = step % 5 === 4 ? 'DELETED' : 'MODIFIED';
      owner.change(
        ms,
        keys.map((key) => bulky(key, `v${ms}`)),
        { change },
      );
      for (const key of keys) {
        if (change === 'DELETED') images.delete(key);
        else images.set(key, `v${ms}`);
      }
      states.set(
        ms,
        [...images.keys()].sort().map((key) => `${key}:${images.get(key)}`),
      );
      if (step % 2 === 1) await owner.recorder.save();
    }
    const expected = (ms: number, prefix = '') =>
      states
        .get(ms)!
        .flatMap((row) => (row.startsWith(prefix) ? row.split('/')[1]! : []))
        .join(' ');
    for (const ms of [200, 213, 229]) {
      expect(await owner.other.at(ms)).toBe(expected(ms));
      expect(await owner.other.at(ms, { ...podRequest, namespace: 'team-3' })).toBe(expected(ms, 'team-3/'));
    }
    const { list, flatten } = (await owner.other.log.latest('pods'))!;
    const inTeam = { ...podRequest, namespace: 'team-3' };
    expect(imagesOf(list, inTeam).join(' ')).toBe(expected(229, 'team-3/'));
    const flattened = flatten();
    expect(imagesOf(list).join(' ')).toBe(expected(229));
    list.apply({ rows: [{ object: pod('zoo/last', 'v1') }] }, 0);
    await flattened;
    expect(imagesOf(list).join(' ')).toBe(`${expected(229)} last:v1`);

    const request = { ...podRequest, namespace: 'team-2', name: 'p331' };
    let held = 0;
    const past = await owner.other.log.at('pods', 220, { request, reserve: (bytes) => void (held += bytes) });
    expect(imagesOf(past!.list, request).join()).toBe(expected(220, 'team-2/p331:'));
    expect(held).toBeLessThan(owner.bucket.bytes / 20);
  });
});

it('the time since a list began is not seen until its watch has caught up', async () => {
  const replica = new Replica().list(1000, [pod('a', 'v1')]);
  expect(await replica.at(2000)).toBe('a:v1 (Unobserved since 1000)');
  expect(await replica.confirm(3000).at(2000)).toBe('a:v1');
});
