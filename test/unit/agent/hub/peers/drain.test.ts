import { EventEmitter } from 'node:events';
import { pino } from 'pino';
import { describe, expect, test } from 'vitest';
import { prepareDrain } from '../../../../../agent/hub/peers/drain.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const [self, successor] = [{ draining: true }, { draining: false }];

function startDrain({ others = [successor], save = async () => true } = {}) {
  const clock = new ManualClock();
  const runtime = { clock, log: pino({ enabled: false }), signal: new AbortController().signal };
  const membership = {
    holdsLease: true,
    replicas: [self],
    others,
    isSelf: (one) => one === self,
    drain() {},
  };
  const state = { saves: 0, isMirrored: true, isDone: false };
  const parts = {
    api: Object.assign(new EventEmitter(), { close() {} }),
    peers: { membership, serving: 0 },
    links: { needed: 0, isSentAway: false, sendAway: () => (parts.links.isSentAway = true) },
    cache: { save: () => save().finally(() => state.saves++) },
    files: { isMirrored: () => state.isMirrored },
    watches: new AbortController(),
    accepting: new AbortController(),
  };
  void prepareDrain(parts, runtime)().then(() => (state.isDone = true));
  const isDoneAfter = async (ms: number) => {
    await clock.advance(ms);
    return state.isDone;
  };
  return { ...parts, membership, state, isDoneAfter };
}

describe('a replica that is stopping', () => {
  test("gives a user's request 20 s", async () => {
    const { api, isDoneAfter } = startDrain();
    api.emit('request', {}, new EventEmitter());
    expect([await isDoneAfter(19_000), await isDoneAfter(2000)]).toEqual([false, true]);
  });

  test('waits longer for the tunnels whose agents have no other yet', async () => {
    const { links, isDoneAfter } = startDrain();
    links.needed = 1;
    expect(await isDoneAfter(40_000)).toBe(false);
    links.needed = 0;
    expect(await isDoneAfter(100)).toBe(true);
  });

  test('takes no new connection, and sends its agents away only if another replica stays', async () => {
    const drains = [startDrain(), startDrain({ others: [] })];
    expect(drains.map(({ accepting }) => accepting.signal.aborted)).toEqual([true, true]);
    for (const { isDoneAfter } of drains) await isDoneAfter(0);
    expect(drains.map(({ links }) => links.isSentAway)).toEqual([true, false]);
  });

  test.each([4000, 49_000])('waits while its files are not elsewhere, here for %d ms', async (ms) => {
    const { state, isDoneAfter } = startDrain();
    state.isMirrored = false;
    expect(await isDoneAfter(ms)).toBe(false);
    state.isMirrored = ms < 49_000;
    expect([await isDoneAfter(1100), state.saves]).toEqual([true, 1]);
  });

  test.each([[[successor]], [[]]])('waits for a slow save, with the other replicas %j', async (others) => {
    let finish;
    const { isDoneAfter } = startDrain({ others, save: () => new Promise((resolve) => (finish = resolve)) });
    expect(await isDoneAfter(10_000)).toBe(false);
    finish(true);
    expect(await isDoneAfter(100)).toBe(true);
  });

  test('gives a save that hangs 15 s if it is the last, as it has yet to withdraw the statuses', async () => {
    const { isDoneAfter } = startDrain({ others: [], save: () => new Promise(() => {}) });
    expect([await isDoneAfter(14_000), await isDoneAfter(1100)]).toEqual([false, true]);
  });

  test('repeats a save that fails, and soon gives up', async () => {
    const { state, isDoneAfter } = startDrain({ others: [], save: async () => false });
    expect([await isDoneAfter(2500), state.saves]).toEqual([true, 5]);
  });

  test('saves again if its successor leaves, as the clusters have come back to it', async () => {
    const { state, links, membership, isDoneAfter } = startDrain();
    links.needed = 1;
    await isDoneAfter(5000);
    membership.others = [];
    expect([await isDoneAfter(200), state.saves]).toEqual([true, 2]);
  });
});
