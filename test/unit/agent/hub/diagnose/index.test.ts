import { buffer } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { checkTunnel, evaluateCuts } from '../../../../../agent/hub/diagnose/check-tunnel.ts';
import { evaluateCluster } from '../../../../../agent/hub/diagnose/evaluate.ts';
import { createDiagnoser } from '../../../../../agent/hub/diagnose/index.ts';
import { encodeRecord } from '../../../../../shared/base/byte-streams.ts';
import { Scope, sleep } from '../../../../../shared/base/runtime.ts';
import { version } from '../../../../../shared/base/version.ts';
import { failed, passed } from '../../../../../shared/diagnose/checks.ts';
import { rootCauses } from '../../../../../shared/diagnose/diagnosis.ts';
import { ManualClock } from '../../../support/manual-clock.ts';
import { createHealth } from '../../../support/signals.ts';

const { signal } = new Scope();
const refused = failed({ id: 'dial-tcp', hop: 'tunnel' }, 'ConnectionRefused', 'refused');
const beating = passed({ id: 'heartbeat', hop: 'heartbeat' }, 'arrives');
const causesOf = ({ checks }) => rootCauses(checks).map(({ id, reason }) => `${id} ${reason}`);

test.for([
  [
    'a limit on age',
    [
      [0, 60],
      [63, 123],
      [140, 200],
    ],
    210,
    'PeriodicCuts',
  ],
  [
    "a timer of the balancer's",
    [
      [50, 60],
      [61, 120],
      [124, 180],
    ],
    190,
    'PeriodicCuts',
  ],
  [
    'cuts with no rhythm',
    [
      [0, 10],
      [11, 100],
      [101, 130],
    ],
    140,
    'Flapping',
  ],
  [
    'two cuts',
    [
      [0, 60],
      [60, 120],
    ],
    130,
    '',
  ],
  [
    'a rhythm that ended long ago',
    [
      [0, 60],
      [60, 120],
      [120, 180],
    ],
    3600,
    '',
  ],
])('cuts: %s', ([, lives, now, reason]) => {
  const cuts = lives.map(([opened, closed]) => ({ openedAt: opened * 1000, closedAt: closed * 1000 }));
  expect(evaluateCuts(cuts, now * 1000).reason).toBe(reason);
});

describe('a tunnel that passes small messages', () => {
  /** Echoes 16 bytes at once, and more in pieces of 16 KiB, of which it delivers `pieces`, one a second. */
  async function payloadOf(pieces: number) {
    const clock = new ManualClock();
    const open = (_request, limit: AbortSignal) => {
      let written;
      return {
        writeAll: (source) => (written = buffer(source)),
        [Symbol.dispose]() {},
        async *[Symbol.asyncIterator]() {
          const sent = await written;
          if (sent.length === 16) return yield encodeRecord({ type: 'chunk', bytes: sent });
          for (let piece = 0; ; piece++) {
            await sleep(clock, piece < pieces ? 900 : 60_000, limit);
            limit.throwIfAborted();
            yield encodeRecord({ type: 'chunk', bytes: sent.subarray(piece << 14, (piece + 1) << 14) });
          }
        },
      };
    };
    const checks = checkTunnel({ open, busyAt: -Infinity }, clock, signal);
    await clock.advance(4000);
    return (await checks)[1];
  }

  test('and stalls on a large one fails', async () => {
    expect(await payloadOf(1)).toMatchObject({ status: 'fail', reason: 'PayloadStalled' });
  });

  test('and is merely slow warns', async () => {
    expect(await payloadOf(16)).toMatchObject({ status: 'warn', reason: 'SlowLink' });
  });
});

describe('the hub, with no tunnel', () => {
  function setUp(count = 1, intervalMs = 2500, agentVersion = version) {
    const clock = new ManualClock();
    const members = Array.from({ length: count }, (_, index) => {
      const cluster = createHealth({ metadata: { name: `c-${index}` }, spec: {} }, clock);
      cluster.take('hub-1');
      const link = cluster.links.of({ agent: 'one', node: 'node-1', version: agentVersion, intervalMs });
      link.heartbeat({ dial: { code: 'UnknownHost', message: 'no such host' } });
      return { cluster, link };
    });
    return { clock, members, ...members[0]!, diagnose: createDiagnoser({ clock, signal }) };
  }

  test('asks in the reply to a heartbeat, once for any number of callers, and rests before the next', async () => {
    const { clock, cluster, link, diagnose } = setUp();
    const calls = Array.from({ length: 50 }, () => diagnose(cluster, signal));
    await clock.advance(100);
    const id = link.pendingDiagnosis.exchange(undefined);
    expect(link.pendingDiagnosis.exchange({ id: 'an older one', checks: [] })).toBe(id);
    link.pendingDiagnosis.exchange({ id, checks: [refused] });
    expect((await Promise.all(calls)).map(causesOf)).toEqual(calls.map(() => ['dial-tcp ConnectionRefused']));

    void diagnose(cluster, signal);
    await clock.advance(1800);
    expect(link.pendingDiagnosis.exchange(undefined)).toBeUndefined();
    await clock.advance(200);
    expect([undefined, id]).not.toContain(link.pendingDiagnosis.exchange(undefined));
  });

  test('does not wait for a heartbeat that is far off, and tells the last dial error', async () => {
    const { cluster, diagnose } = setUp(1, 600_000);
    const diagnosis = await diagnose(cluster, signal);
    expect(causesOf(diagnosis)).toEqual(['round-trip UnknownHost', 'agent HeartbeatFarOff']);
    expect(rootCauses(diagnosis.checks)[1].message).toContain('due in 10m');
  });

  test('blames no route for an agent that has just died', async () => {
    const { clock, cluster, diagnose } = setUp();
    const diagnosis = diagnose(cluster, signal);
    await clock.advance(5000);
    expect(causesOf(await diagnosis)).toEqual(['agent NothingHeard']);
    expect((await diagnosis).checks.filter(({ status }) => status === 'pass')).toEqual([]);
  });

  test('warns of an agent of another version', async () => {
    const { cluster, diagnose } = setUp(1, 600_000, '0.0.1-old');
    expect(rootCauses((await diagnose(cluster, signal)).checks).at(-1)).toMatchObject({
      status: 'warn',
      reason: 'VersionSkew',
      message: `the hub is ${version}, and the agent 0.0.1-old`,
    });
  });

  test('does not call an agent silent that it has sent to another replica', async () => {
    const { clock, cluster, diagnose } = setUp();
    const outcome = diagnose(cluster, signal).catch(({ code }) => code);
    await clock.advance(100);
    cluster.release();
    await clock.advance(5000);
    expect(await outcome).toBe('Unknown');
  });

  test.for([
    ['waits for its agent', true, 'dial-tcp ConnectionRefused'],
    ['fails without blaming an agent that is late', false, 'state Recovering'],
  ])('that has just taken a cluster over %s', async ([, arrives, cause]) => {
    const { clock, diagnose } = setUp();
    const status = { state: 'Ready', reason: '', message: '', owner: 'hub-2' };
    const cluster = createHealth({ metadata: { name: 'moved' }, spec: {}, status }, clock);
    cluster.take('hub-1');
    const diagnosis = diagnose(cluster, signal);
    await clock.advance(1000);
    if (arrives) {
      const link = cluster.links.of({ agent: 'one', node: 'node-1', version, intervalMs: 2500 });
      link.heartbeat({});
      await clock.advance(100);
      link.pendingDiagnosis.exchange({ id: link.pendingDiagnosis.exchange(undefined), checks: [refused] });
    }
    await clock.advance(3000);
    expect(causesOf(await diagnosis)).toEqual([cause]);
  });

  test('answers for 1,000 clusters in bounded time, and examines 64 at once', async () => {
    const { clock, members, diagnose } = setUp(1000);
    let answered = 0;
    const all = Promise.all(
      members.map(({ cluster }) => diagnose(cluster, signal).finally(() => answered++)),
    );
    await clock.advance(0);
    expect(members.filter(({ link }) => link.pendingDiagnosis.exchange(undefined))).toHaveLength(64);
    await clock.advance(7500);
    expect(answered).toBe(1000);
    const unexamined = (await all).filter((diagnosis) => causesOf(diagnosis).includes('agent NotExamined'));
    expect(unexamined).toHaveLength(936);
  });
});

test('one broken node of two is a warning that names it', () => {
  const nodes = [
    { name: 'node-1', checks: [refused] },
    { name: 'node-2', checks: [beating] },
  ];
  const diagnosis = evaluateCluster('eu-1', { state: 'Ready' }, nodes);
  expect(causesOf(diagnosis)).toEqual(['nodes NodeImpaired']);
  expect(rootCauses(diagnosis.checks)[0].message).toContain('node-1: dial-tcp, ConnectionRefused');
});

test('checks that pass are no success while the hub serves no data', () => {
  const { checks } = evaluateCluster('eu-1', { state: 'TunnelDown' }, [
    { name: 'node-1', checks: [beating] },
  ]);
  expect(checks.at(-1)).toMatchObject({ status: 'fail', reason: 'Recovering' });
});
