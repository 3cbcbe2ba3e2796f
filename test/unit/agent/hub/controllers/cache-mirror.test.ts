import { pino } from 'pino';
import { describe, expect, onTestFinished, test } from 'vitest';
import { CachedList } from '../../../../../agent/hub/cache/cached-list.ts';
import { createCacheMirror } from '../../../../../agent/hub/controllers/cache-mirror.ts';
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
});

test('a flush fails while a holder is unreachable, and the rows stay', async () => {
  const { cacheMirror, lists, peers } = startMirror([b]);
  peers.linkTo = () => ({ unreachableSince: 0 });
  expect([await cacheMirror.flush(), lists.size]).toEqual([false, 1]);
});
