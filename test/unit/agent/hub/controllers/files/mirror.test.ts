import { describe, expect, test, vi } from 'vitest';
import { sleep } from '../../../../../../shared/base/runtime.ts';
import { MemoryBucket } from '../../../../support/memory-bucket.ts';
import { aged, block, FilesLab, hour, minute, ranked } from './lab.ts';

const [first, second, third, fourth] = ranked;

/** The two holders of `eu-1`, with its last state and some history. */
async function startPair(names = [first, second]) {
  const lab = new FilesLab();
  const [owner, standby] = [await lab.replica(names[0]), await lab.replica(names[1])];
  const all = ['state-1', aged(hour)];
  for (const label of all) await owner.write(label);
  await lab.clock.advance(0);
  return { lab, owner, standby, all };
}

test('a file is on the second replica at once, byte for byte, and on no third', async () => {
  const lab = new FilesLab();
  const [owner, standby, other] = [
    await lab.replica(first),
    await lab.replica(second),
    await lab.replica(third),
  ];
  const listings = [owner, standby].map(({ bucket }) => vi.spyOn(bucket, 'list'));
  await owner.write('state-1', 'eu-1', 600);
  await lab.clock.advance(0);
  const [[name, sealed]] = owner.bucket.files;
  expect([standby.bucket.files.get(name)?.equals(sealed), other.labels()]).toEqual([true, []]);
  expect(listings.map(({ mock }) => mock.calls.length)).toEqual([0, 0]);
});

test('a burst of writes arrives whole', async () => {
  const { lab, owner, standby } = await startPair();
  await Promise.all(Array.from({ length: 100 }, (_, index) => owner.write(`part-${index}`)));
  await lab.clock.advance(0);
  expect([standby.labels().length, owner.files.isMirrored()]).toEqual([102, true]);
});

test('replicas that are level cost each other nothing', async () => {
  const { lab, owner, standby } = await startPair();
  await lab.clock.advance(minute);
  const calls = [owner, standby].flatMap(({ bucket }) => [vi.spyOn(bucket, 'list'), vi.spyOn(bucket, 'get')]);
  await lab.clock.advance(2 * minute);
  expect(calls.flatMap(({ mock }) => mock.calls)).toEqual([]);
});

describe('when the replicas change', () => {
  test('the files go to the standby again, after a replica that displaced it is killed', async () => {
    const { lab, standby, all } = await startPair([first, third]);
    const newcomer = await lab.replica(second);
    expect([newcomer.labels(), standby.labels()]).toEqual([all, []]);
    newcomer.crash();
    await lab.clock.advance(15_000);
    expect(standby.labels()).toEqual(all);
  });

  test('a displaced replica keeps its files until both holders have them', async () => {
    const { lab, standby, all } = await startPair([first, third]);
    const bucket = Object.assign(new MemoryBucket(), { isDown: true });
    const newcomer = await lab.replica(second, { bucket });
    await lab.clock.advance(10_000);
    expect([standby.labels(), standby.files.isMirrored()]).toEqual([all, false]);
    bucket.recover();
    await lab.clock.advance(30_000);
    expect([newcomer.labels(), standby.labels()]).toEqual([all, []]);
  });

  test('a replica that starts on an old directory hands over what only it has', async () => {
    const { lab, owner, standby, all } = await startPair();
    const old = aged(2 * hour);
    const returned = await lab.replica(third, { bucket: await lab.fill(new MemoryBucket(), 'eu-1', [old]) });
    await lab.clock.advance(2000);
    const whole = [...all, old].sort();
    expect([owner.labels(), standby.labels(), returned.labels()]).toEqual([whole, whole, []]);
  });

  test('an owner that is killed and starts again with an empty directory gets everything back', async () => {
    const { lab, owner, all } = await startPair();
    owner.crash();
    expect((await lab.replica(first)).labels()).toEqual(all);
  });

  test('a rolling update passes on what each replica wrote last', async () => {
    const { lab, owner, standby, all } = await startPair();
    const successors = [];
    for (const [old, name] of [
      [owner, third],
      [standby, fourth],
    ]) {
      successors.push(await lab.replica(name));
      old.membership.drain();
      await lab.clock.advance(0);
      await old.write(`last-of-${old.name}`);
      all.push(`last-of-${old.name}`);
      expect(old.files.isMirrored()).toBe(false);
      await lab.clock.advance(1000);
      expect(old.files.isMirrored()).toBe(true);
      old.crash();
    }
    expect(successors.map((replica) => replica.labels())).toEqual([all.sort(), all]);
  });

  test("a dark cluster's last state comes first, and every last state before the bulk of history", async () => {
    const names = Array.from({ length: 20 }, (_, index) => `c-${index}`);
    const lab = new FilesLab(names);
    const bucket = new MemoryBucket();
    const history = Array.from({ length: 10 }, (_, index) => aged(hour + index));
    for (const name of names) await lab.fill(bucket, name, [...history, 'state-1']);
    lab.darken('c-19');
    await lab.replica(first, { bucket });
    const arrivals = [...(await lab.replica(second)).bucket.files.keys()];
    const states = arrivals.filter((name) => name.includes('state'));
    expect(arrivals).toHaveLength(220);
    expect(states.slice(0, 4).join()).toContain(lab.idOf('c-19'));
    expect(arrivals.indexOf(states.at(-1))).toBeLessThan(60);
  });

  test('a file that arrives long before the one that it continues is not swept away meanwhile', async () => {
    const lab = new FilesLab();
    const bucket = await lab.fill(new MemoryBucket(), 'eu-1', ['state-1', 'tail']);
    await lab.replica(first, { bucket });
    const get = bucket.get.bind(bucket);
    bucket.get = async (name, signal) => {
      if (name.includes('state')) await sleep(lab.clock, 20_000);
      return get(name, signal);
    };
    const standby = await lab.replica(second);
    await lab.clock.advance(15_000);
    expect(standby.labels()).toEqual(['tail']);
    await lab.clock.advance(10_000);
    expect(standby.labels()).toEqual(['state-1', 'tail']);
  });

  test('the standby keeps its files while the control plane is away', async () => {
    const { lab, owner, standby, all } = await startPair();
    owner.hasControlPlane = standby.hasControlPlane = false;
    await lab.clock.advance(minute);
    await owner.write('outage');
    await lab.clock.advance(minute);
    expect(standby.labels()).toEqual(['outage', ...all]);
  });
});

describe('a corrupt file', () => {
  test('is replaced from the other copy', async () => {
    const { lab, owner } = await startPair();
    const [file] = await owner.store.list(lab.idOf('eu-1'));
    owner.bucket.corrupt(file.name);
    await expect(owner.store.read(file)).rejects.toMatchObject({ code: 'NotFound' });
    await lab.clock.advance(0);
    expect(await owner.store.read(file)).toEqual(Buffer.alloc(block - 100, 'x'));
  });

  test('is not passed on, and holds up no other', async () => {
    const lab = new FilesLab();
    const owner = await lab.replica(first);
    owner.bucket.corrupt((await owner.write('bad')).name);
    await owner.write('good');
    const standby = await lab.replica(second);
    expect([standby.labels(), owner.files.isMirrored()]).toEqual([['good'], true]);
  });
});

describe('a reader', () => {
  async function startBehind() {
    const { lab, owner, standby, all } = await startPair([second, third]);
    owner.bucket.stall();
    standby.bucket.stall();
    const newOwner = await lab.replica(first);
    const answers = [];
    const ask = () =>
      newOwner.caches
        .fetchFiles(newOwner.entry(), lab.life.signal)
        .then((is) => answers.push([is, newOwner.labels()]));
    const recover = () => [owner, standby].forEach(({ bucket }) => bucket.recover());
    return { lab, all, answers, ask, recover };
  }

  test('waits for the first fetch', async () => {
    const { lab, all, answers, ask, recover } = await startBehind();
    void ask();
    await lab.clock.advance(1000);
    recover();
    await lab.clock.advance(0);
    expect(answers).toEqual([[true, all]]);
  });

  test('can have the others asked again, for a file that has not been offered yet', async () => {
    const { lab, owner, standby } = await startPair();
    await lab.fill(standby.bucket, 'eu-1', ['unannounced']);
    const fetching = owner.caches.fetchFiles(owner.entry(), lab.life.signal, true);
    await lab.clock.advance(0);
    expect([await fetching, owner.labels()]).toEqual([true, standby.labels()]);
  });

  test('is told after 2 s that files may be lacking', async () => {
    const { lab, answers, ask } = await startBehind();
    void ask();
    await lab.clock.advance(2000);
    expect(answers).toEqual([[false, []]]);
  });
});

test('a mirror that fails shows in health, with the cause, until it has caught up', async () => {
  const { lab, owner, standby } = await startPair();
  standby.bucket.isDown = true;
  await owner.write('more');
  await lab.clock.advance(20_000);
  expect(owner.store.health.problem).toBeUndefined();
  await lab.clock.advance(20_000);
  expect(owner.store.health.problem).toEqual({
    reason: 'NotMirrored',
    message: 'the files of 1 cluster may be on one replica only: the memory bucket is down',
  });
  standby.bucket.recover();
  await lab.clock.advance(30_000);
  expect([owner.store.health.problem, standby.labels()]).toEqual([undefined, owner.labels()]);
});

test('history that a holder has no room for is not fetched again and again', async () => {
  const lab = new FilesLab();
  const owner = await lab.replica(first);
  const standby = await lab.replica(second, { limits: { maxBytes: 10 * block } });
  const history = Array.from({ length: 20 }, (_, index) => aged(hour - index * minute));
  for (const label of ['state-1', ...history]) await owner.write(label);
  await lab.clock.advance(minute);
  const puts = vi.spyOn(standby.bucket, 'put');
  await lab.replica(third);
  owner.store.lost.notify({ cluster: lab.idOf('eu-1') });
  await lab.clock.advance(minute);
  expect([standby.labels(), puts.mock.calls]).toEqual([['state-1', ...history.slice(-8)], []]);
  expect([owner.labels().length, owner.files.isMirrored()]).toEqual([21, true]);
});

test('with a bucket nothing is mirrored, and a drain has nothing to wait for', async () => {
  const lab = new FilesLab();
  const bucket = new MemoryBucket('s3');
  const [owner] = [await lab.replica(first, { bucket }), await lab.replica(second, { bucket })];
  const reads = vi.spyOn(bucket, 'get');
  owner.membership.drain();
  await lab.clock.advance(0);
  await owner.write('state-1');
  expect(owner.files.isMirrored()).toBe(true);
  await lab.clock.advance(minute);
  expect([owner.labels(), reads.mock.calls]).toEqual([['state-1'], []]);
});
