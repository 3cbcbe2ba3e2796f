import { EventEmitter } from 'node:events';
import { pino } from 'pino';
import { describe, expect, onTestFinished, test } from 'vitest';
import { CachedList } from '../../../../../agent/hub/cache/cached-list.ts';
import { createCacheMirror } from '../../../../../agent/hub/controllers/cache-mirror.ts';
import { prepareDrain } from '../../../../../agent/hub/peers/drain.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { Notifier } from '../../../../../shared/base/runtime.ts';
import { ManualClock } from '../../../support/manual-clock.ts';

const [a, b, c] = ['a', 'b', 'c'].map((name) => ({ name, instanceId: name, draining: false }));

/** Replica `a`, with the rows of one cluster that is down. */
function startMirror(ranking) {
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const clock = new ManualClock();
  const runtime = { clock, log: pino({ enabled: false }), signal: stop.signal };
  const state = { ranking, sentTo: [], failsUntilMs: 0 };
  const asOf = { wallMs: 1, monotonicMs: 0 };
  const lists = new Map([['key', new CachedList({ plural: 'pods' }, undefined, asOf, [])]]);
  const cluster = {
    name: 'eu-1',
    outage: new FedError('Offline', 'it is down'),
    isOwned: ranking[0] === a,
    changes: new Notifier(),
  };
  const membership = {
    holdsLease: true,
    replicas: [{ ...a, draining: true }, b],
    others: [b],
    ranking: () => state.ranking,
    isSelf: ({ instanceId }) => instanceId === a.instanceId,
    drain() {},
  };
  const peers = {
    membership,
    serving: 0,
    changes: new Notifier(),
    links: [{}],
    linkTo: () => ({}),
    provide() {},
    async *call({ name }) {
      if (clock.now() < state.failsUntilMs) throw new FedError('Unknown', 'no answer');
      state.sentTo.push(name);
      yield { type: 'taken' };
    },
  };
  const entries = new Map([['eu-1', { name: 'eu-1', health: cluster }]]);
  const registry = { entries, onAdded: (hook) => entries.forEach((entry) => hook(entry, stop.signal)) };
  const cache = { of: () => ({ lists, forget: () => lists.clear() }) };
  return {
    state,
    lists,
    cluster,
    peers,
    runtime,
    clock,
    cacheMirror: createCacheMirror({ peers, registry, caches: cache, membership, ...runtime }),
  };
}

function startDrain({ peers, cacheMirror, runtime, clock } = startMirror([b])) {
  const parts = {
    api: Object.assign(new EventEmitter(), { close() {} }),
    links: { needed: 0, isSentAway: false, sendAway: () => (parts.links.isSentAway = true) },
    watches: new AbortController(),
    accepting: new AbortController(),
  };
  let isDone = false;
  void prepareDrain({ ...parts, peers, cacheMirror }, runtime)().then(() => (isDone = true));
  const isDoneAfter = async (ms: number) => {
    await clock.advance(ms);
    return isDone;
  };
  return { ...parts, isDoneAfter };
}

describe('the rows of a cluster that is down', () => {
  test('go to the standby again, after a replica that displaced it is killed', async () => {
    const { state, cacheMirror } = startMirror([a, b]);
    for (const standby of [b, b, c, b]) {
      state.ranking = [a, standby];
      await cacheMirror.flush();
    }
    expect(state.sentTo).toEqual(['b', 'c', 'b']);
  });

  test('go to the standby when the outage begins, and cost no timer while it lasts', async () => {
    const { state, cluster, clock } = startMirror([a, b]);
    cluster.changes.notify();
    await clock.advance(0);
    expect(state.sentTo).toEqual(['b']);
    await clock.advance(1000);
    expect([state.sentTo, clock.pending]).toEqual([['b'], 0]);
  });

  test('stay with the standby while the control plane cannot tell it of the outage', async () => {
    const { cacheMirror, cluster, lists, peers, clock } = startMirror([b, a]);
    cluster.outage = undefined;
    peers.membership.holdsLease = false;
    await clock.advance(60_000);
    await cacheMirror.flush();
    peers.membership.holdsLease = true;
    await cacheMirror.flush();
    expect(lists.size).toBe(1);
    await clock.advance(60_000);
    expect(lists.size).toBe(0);
  });

  test.each([
    [4500, ['b'], 4000],
    [Infinity, [], 49_000],
  ])('hold up a drain while copies fail for %d ms', async (failsUntilMs, sentTo, stillDrainingAtMs) => {
    const replica = startMirror([b]);
    replica.state.failsUntilMs = failsUntilMs;
    const { isDoneAfter } = startDrain(replica);
    expect([await isDoneAfter(stillDrainingAtMs), await isDoneAfter(2000)]).toEqual([false, true]);
    expect(replica.state.sentTo).toEqual(sentTo);
  });
});

test('a flush fails while a holder is unreachable, and the rows stay', async () => {
  const { cacheMirror, lists, peers } = startMirror([b]);
  peers.linkTo = () => ({ unreachableSince: 0 });
  expect([await cacheMirror.flush(), lists.size]).toEqual([false, 1]);
});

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
    const last = startMirror([b]);
    last.peers.membership.others = [];
    const drains = [startDrain(), startDrain(last)];
    expect(drains.map(({ accepting }) => accepting.signal.aborted)).toEqual([true, true]);
    for (const { isDoneAfter } of drains) await isDoneAfter(0);
    expect(drains.map(({ links }) => links.isSentAway)).toEqual([true, false]);
  });
});
