import { EventEmitter } from 'node:events';
import { pino } from 'pino';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { CachedList } from '../../../../../agent/hub/cache/cached-list.ts';
import { RowStore } from '../../../../../agent/hub/cache/row-store.ts';
import { CacheMirror } from '../../../../../agent/hub/controllers/cache-mirror.ts';
import { createDiagnoser } from '../../../../../agent/hub/diagnose/index.ts';
import { prepareDrain } from '../../../../../agent/hub/peers/drain.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { Notifier } from '../../../../../shared/base/notifier.ts';
import { mismatchRetryMs } from '../../../../../shared/tunnel/timers.ts';
import { ManualClock } from '../../../support/manual-clock.ts';
import { createHealth, giveSignals } from '../../../support/signals.ts';

const [a, b, c] = ['a', 'b', 'c'].map((name) => ({ name, instanceId: name, draining: false }));

/** Replica `a`, with the rows of one cluster that is down. */
function startCopier(ranking) {
  const stop = new AbortController();
  onTestFinished(() => stop.abort());
  const clock = new ManualClock();
  const runtime = { clock, log: pino({ enabled: false }), signal: stop.signal };
  const state = { ranking, sentTo: [], refusals: 0 };
  const asOf = { wallMs: 1, monotonicMs: 0 };
  const lists = new Map([['key', new CachedList({ plural: 'pods' }, undefined, asOf, new RowStore([]))]]);
  const cluster = { name: 'eu-1', outage: new FedError('Offline', 'it is down'), isOwned: ranking[0] === a };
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
      if (state.refusals-- > 0) throw new FedError('Unknown', 'no answer');
      state.sentTo.push(name);
      yield { type: 'taken' };
    },
  };
  const entries = new Map([['eu-1', { name: 'eu-1', health: cluster }]]);
  const cache = { of: () => ({ lists, forget: () => lists.clear() }) };
  return {
    state,
    lists,
    cluster,
    peers,
    runtime,
    clock,
    copier: new CacheMirror(peers, { entries }, cache, runtime),
  };
}

function startDrain({ peers, copier, runtime, clock } = startCopier([b])) {
  const parts = {
    servers: { api: Object.assign(new EventEmitter(), { close() {} }), agents: new EventEmitter() },
    router: { relayed: 0, drawRerouteMs: () => 1000 },
    watches: new AbortController(),
    accepting: new AbortController(),
  };
  let isDone = false;
  void prepareDrain({ ...parts, peers, copier }, runtime)().then(() => (isDone = true));
  const isDoneAfter = async (ms: number) => {
    await clock.advance(ms);
    return isDone;
  };
  return { ...parts, isDoneAfter };
}

describe('the rows of a cluster that is down', () => {
  test('go to the standby again, after a replica that displaced it is killed', async () => {
    const { state, copier } = startCopier([a, b]);
    for (const standby of [b, b, c, b]) {
      state.ranking = [a, standby];
      await copier.flush();
    }
    expect(state.sentTo).toEqual(['b', 'c', 'b']);
  });

  test('stay with the standby while the control plane cannot tell it of the outage', async () => {
    const { copier, cluster, lists, peers, clock } = startCopier([b, a]);
    cluster.outage = undefined;
    peers.membership.holdsLease = false;
    await clock.advance(60_000);
    await copier.flush();
    peers.membership.holdsLease = true;
    await copier.flush();
    expect(lists.size).toBe(1);
    await clock.advance(60_000);
    await copier.flush();
    expect(lists.size).toBe(0);
  });

  test.each([
    [10, ['b'], 4000],
    [Infinity, [], 49_000],
  ])('hold up a drain while %d copies fail', async (refusals, sentTo, stillDrainingAtMs) => {
    const replica = startCopier([b]);
    replica.state.refusals = refusals;
    const { isDoneAfter } = startDrain(replica);
    expect([await isDoneAfter(stillDrainingAtMs), await isDoneAfter(2000)]).toEqual([false, true]);
    expect(replica.state.sentTo).toEqual(sentTo);
  });
});

describe('a replica that is stopping', () => {
  test("gives a user's request 20 s", async () => {
    const { servers, isDoneAfter } = startDrain();
    servers.api.emit('request', {}, new EventEmitter());
    expect([await isDoneAfter(19_000), await isDoneAfter(2000)]).toEqual([false, true]);
  });

  test('waits longer for the tunnels that pass through it', async () => {
    const { router, isDoneAfter } = startDrain();
    router.relayed = 1;
    expect(await isDoneAfter(40_000)).toBe(false);
    router.relayed = 0;
    expect(await isDoneAfter(100)).toBe(true);
  });

  test("takes no new connection, and closes a heartbeat's only once its time has come", async () => {
    const { servers, accepting, isDoneAfter } = startDrain();
    const isClosedByHeartbeat = () => {
      const response = { shouldKeepAlive: true };
      servers.agents.emit('request', {}, response);
      return !response.shouldKeepAlive;
    };
    expect([accepting.signal.aborted, isClosedByHeartbeat()]).toEqual([true, false]);
    await isDoneAfter(1000);
    expect(isClosedByHeartbeat()).toBe(true);
  });
});

describe('a new owner', () => {
  function inherit(state: string, reason = state) {
    const clock = new ManualClock();
    vi.useFakeTimers({ toFake: ['Date'] });
    onTestFinished(() => void vi.useRealTimers());
    const status = { state, reason, message: 'as stored', owner: 'old', conditions: [] };
    const cluster = createHealth({ metadata: { name: 'eu-1' }, status }, clock);
    cluster.take('new');
    onTestFinished(() => cluster.remove());
    const after = async (ms: number) => {
      await clock.advance(ms);
      vi.setSystemTime(Date.now() + ms);
      cluster.evaluate();
      return `${cluster.liveStatus.state} ${cluster.liveStatus.reason}`;
    };
    return { cluster, clock, after };
  }

  test('does not show Ready from an hour ago, until it has heard the cluster itself', async () => {
    const { cluster, after } = inherit('Ready');
    cluster.recordGap(Date.now() - 3_600_000);
    expect(await after(0)).toBe('Unknown NotHeardYet');
    expect([cluster.liveStatus.conditions[0].status, cluster.outage]).toEqual(['Unknown', undefined]);
    giveSignals(cluster, 0);
    expect(await after(0)).toBe('Ready Ready');
  });

  test('keeps Ready over a gap too short to hide an outage', async () => {
    const { cluster, after } = inherit('Ready');
    cluster.recordGap(Date.now() - 1000);
    expect(await after(0)).toBe('Ready Ready');
  });

  test.each([
    [0, 8000],
    [3000, 5000],
  ])(
    'after a gap of %i ms shows Ready for %i ms, though it waits longer for the agent',
    async (gapMs, ms) => {
      const { cluster, after } = inherit('Ready');
      if (gapMs > 0) cluster.recordGap(Date.now() - gapMs);
      cluster.extendGrace(35_000);
      expect([await after(ms - 500), await after(1000)]).toEqual(['Ready Ready', 'Unknown NotHeardYet']);
      expect(cluster.history.changes.map(({ state }) => state)).toEqual(['Unknown']);
      giveSignals(cluster, ms + 500);
      expect(await after(0)).toBe('Ready Ready');
      expect(cluster.history.changes.map(({ state }) => state)).toEqual(['Unknown', 'Ready']);
    },
  );

  test('shares the doubt of the owner before it, also if that is stored late', async () => {
    const { cluster, after } = inherit('Ready');
    const history = [
      { at: new Date(Date.now() - 3_600_000).toISOString(), state: 'Unknown', reason: 'NoHub' },
    ];
    cluster.update({ ...cluster.object, status: { ...cluster.object.status, history } });
    expect(await after(0)).toBe('Unknown NotHeardYet');
  });

  test('stops showing its own Ready when stall after stall keeps it waiting', async () => {
    const { cluster, after } = inherit('Ready');
    giveSignals(cluster, 0);
    const shown = [await after(0)];
    for (let stall = 0; stall < 2; stall++) {
      cluster.extendGrace();
      shown.push(await after(5000));
    }
    expect(shown).toEqual(['Ready Ready', 'Ready Ready', 'Unknown NotHeardYet']);
  });

  test('stops showing its own Ready when the tunnel fails during a long wait', async () => {
    const { cluster, clock, after } = inherit('Ready');
    cluster.extendGrace(35_000);
    giveSignals(cluster, 0);
    const shown = [await after(0)];
    for (let beat = 0; beat < 2; beat++) {
      giveSignals(cluster, clock.now(), { probe: { ok: false, failures: 2, firstFailedAt: 1000 } });
      shown.push(await after(5000));
    }
    expect(shown).toEqual(['Ready Ready', 'Ready Ready', 'Unknown NotHeardYet']);
  });

  test('doubts a cluster that falls silent during a long wait as soon as it would else be Offline', async () => {
    const { cluster, after } = inherit('Ready');
    const heardAt = new Date().toISOString();
    cluster.extendGrace(35_000);
    giveSignals(cluster, 0);
    const shown = [await after(0), await after(7500), await after(1000)];
    expect(shown).toEqual(['Ready Ready', 'Ready Ready', 'Unknown NotHeardYet']);
    expect(cluster.liveStatus.since).toBe(heardAt);
  });

  test('says Unknown in a diagnosis too', async () => {
    const { cluster, clock } = inherit('Ready');
    cluster.recordGap(Date.now() - 3_600_000);
    const { signal } = new AbortController();
    const diagnosis = createDiagnoser({ clock, signal })(cluster, signal);
    await clock.advance(60_000);
    expect(await diagnosis).toMatchObject({ state: 'Unknown', checks: [{ reason: 'Recovering' }] });
  });

  test('keeps a version mismatch as the reason', async () => {
    expect(await inherit('Offline', 'VersionMismatch').after(30_000)).toBe('Offline VersionMismatch');
  });

  test.each([
    [0, 'Offline VersionMismatch'],
    [3 * mismatchRetryMs, 'Offline NothingHeard'],
  ])('blames an outage %i ms after a mismatch as %s', async (ms, shown) => {
    const { cluster, after } = inherit('Ready');
    cluster.recordRefusal(new FedError('VersionMismatch', 'too old'));
    giveSignals(cluster, ms);
    expect(await after(ms)).toBe('Ready Ready');
    expect(await after(10_000)).toBe(shown);
  });
});
