import { buffer } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import { checkTunnel, evaluateCuts } from '../../../../../agent/hub/diagnose/check-tunnel.ts';
import { evaluateCluster } from '../../../../../agent/hub/diagnose/evaluate.ts';
import { diagnoseClusters, provideDiagnoses } from '../../../../../agent/hub/diagnose/index.ts';
import { encodeRecord } from '../../../../../shared/base/byte-streams.ts';
import { Scope, sleep } from '../../../../../shared/base/runtime.ts';
import { version } from '../../../../../shared/base/version.ts';
import { failed, passed } from '../../../../../shared/diagnose/checks.ts';
import { rootCauses } from '../../../../../shared/diagnose/diagnosis.ts';
import { HubLab } from '../../../support/hub-lab.ts';
import { LabAgent } from '../../../support/lab-agent.ts';
import { ManualClock } from '../../../support/manual-clock.ts';
import { statusOf } from '../../../support/stored-status.ts';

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

const provide = ({ registry, peers, host, runtime }) => provideDiagnoses(registry, peers, host, runtime);

async function diagnoseAt({ registry, peers }, name = 'eu-1') {
  const items = [{ metadata: { name }, status: {} }];
  return (await diagnoseClusters({ items, hidden: 0 }, registry, peers, signal)).clusters[0];
}

/** What a heartbeat of the agent does at this replica: it brings findings, and takes a request away. */
const exchange = ({ host }, { claims }, findings?) =>
  host.heartbeatRequests.exchange(claims, 'diagnose', findings);

describe('the hub, with no tunnel', () => {
  async function setUp(count = 1, intervalMs = 2500, agentVersion = version) {
    const names = Array.from({ length: count }, (_, index) => `eu-${index + 1}`);
    const lab = new HubLab(names);
    const hub = await lab.start('hub-1', provide);
    // Silence proves nothing just after a start.
    await lab.clock.advance(count === 1 ? 9000 : 0);
    const agents = names.map((sub) => new LabAgent(lab, { sub, version: agentVersion, intervalMs }));
    for (const agent of agents)
      agent.linkAt(hub).heartbeat({ dial: { code: 'UnknownHost', message: 'no such host' } });
    return { clock: lab.clock, hub, names, agents, agent: agents[0] };
  }

  test('asks in the reply to a heartbeat, once for any number of callers, and rests before the next', async () => {
    const { clock, hub, agent } = await setUp();
    const calls = Array.from({ length: 50 }, () => diagnoseAt(hub));
    await clock.advance(100);
    const id = exchange(hub, agent);
    expect(exchange(hub, agent, { id: 'an older one', checks: [] })).toBe(id);
    exchange(hub, agent, { id, checks: [refused] });
    expect((await Promise.all(calls)).map(causesOf)).toEqual(calls.map(() => ['dial-tcp ConnectionRefused']));

    diagnoseAt(hub).catch(() => {});
    await clock.advance(1800);
    expect(exchange(hub, agent)).toBeUndefined();
    await clock.advance(200);
    expect([undefined, id]).not.toContain(exchange(hub, agent));
  });

  test('does not wait for a heartbeat that is far off, and tells the last dial error', async () => {
    const { hub } = await setUp(1, 600_000);
    const diagnosis = await diagnoseAt(hub);
    expect(causesOf(diagnosis)).toEqual(['round-trip UnknownHost', 'agent HeartbeatFarOff']);
    expect(rootCauses(diagnosis.checks)[1].message).toContain('due in 10m');
  });

  test('blames no route for an agent that has just died', async () => {
    const { clock, hub } = await setUp();
    const diagnosis = diagnoseAt(hub);
    await clock.advance(5000);
    expect(causesOf(await diagnosis)).toEqual(['agent NothingHeard']);
    expect((await diagnosis).checks.filter(({ status }) => status === 'pass')).toEqual([]);
  });

  test('warns of an agent of another version', async () => {
    const { hub } = await setUp(1, 600_000, '0.0.1-old');
    expect(rootCauses((await diagnoseAt(hub)).checks).at(-1)).toMatchObject({
      status: 'warn',
      reason: 'VersionSkew',
      message: `the hub is ${version}, and the agent 0.0.1-old`,
    });
  });

  test('does not call an agent silent whose heartbeats have gone to another replica', async () => {
    const lab = new HubLab();
    const [owner, other] = await lab.startRanked(2, provide);
    const agent = new LabAgent(lab);
    agent.beat(owner);
    const diagnosis = diagnoseAt(owner);
    await lab.clock.advance(100);
    exchange(other, agent, { id: exchange(other, agent), checks: [refused] });
    await lab.clock.advance(5000);
    expect(causesOf(await diagnosis)).toEqual(['dial-tcp ConnectionRefused']);
  });

  test('does not call an agent silent while the replica that hears it is', async () => {
    const lab = new HubLab();
    const [owner, other] = await lab.startRanked(2, provide);
    new LabAgent(lab).connect(other);
    await lab.clock.advance(10_000);
    lab.route(other.name, owner.name).close();
    const diagnosis = diagnoseAt(owner);
    await lab.clock.advance(30_000);
    expect(causesOf(await diagnosis)).toEqual(['state ReplicaUnheard']);
  });

  test('does not blame a tunnel that the agent can dial, while a replica that may hold it is out of reach', async () => {
    const lab = new HubLab();
    const [owner, holder] = await lab.startRanked(2, provide);
    lab.route(holder.name, owner.name).close();
    await lab.clock.advance(10_000);
    const agent = new LabAgent(lab);
    agent.beat(owner);
    const diagnosis = diagnoseAt(owner);
    await lab.clock.advance(3000);
    const checks = [passed({ id: 'dial-auth', hop: 'tunnel' }, 'accepted')];
    exchange(owner, agent, { id: exchange(owner, agent), checks });
    await lab.clock.advance(10_000);
    expect(causesOf(await diagnosis)).toEqual(['state ReplicaUnheard']);
  });

  test("fails where the owner finds no fault, but the user's reads cannot reach the tunnel", async () => {
    const lab = new HubLab();
    const [, holder, reader] = await lab.startRanked(3, ({ peers }) =>
      peers.provide('diagnose', async function* () {
        yield { type: 'diagnosis', diagnosis: { name: 'eu-1', state: 'Ready', checks: [beating] } };
      }),
    );
    new LabAgent(lab).connect(holder);
    await lab.clock.advance(10_000);
    const ask = async () => causesOf((await Promise.all([diagnoseAt(reader), lab.clock.advance(100)]))[0]);
    expect(await ask()).toEqual([]);
    lab.route(holder.name, reader.name).close();
    await lab.clock.advance(10_000);
    expect(await ask()).toEqual(['state ReplicaUnheard']);
  });

  test.for([
    ['waits for its agent', true, 'dial-tcp ConnectionRefused'],
    ['fails without blaming an agent that is late', false, 'state Recovering'],
  ])('that has just started %s', async ([, arrives, cause]) => {
    const lab = new HubLab([{ metadata: { name: 'eu-1' }, status: statusOf('Ready') }]);
    const hub = await lab.start('hub-1', provide);
    const diagnosis = diagnoseAt(hub);
    await lab.clock.advance(1000);
    if (arrives) {
      const agent = new LabAgent(lab);
      agent.linkAt(hub).heartbeat({});
      await lab.clock.advance(100);
      exchange(hub, agent, { id: exchange(hub, agent), checks: [refused] });
    }
    await lab.clock.advance(3000);
    expect([causesOf(await diagnosis), (await diagnosis).state]).toEqual([[cause], 'Unknown']);
  });

  test('answers for 1,000 clusters in bounded time, and examines 64 at once', async () => {
    const { clock, hub, names, agents } = await setUp(1000);
    let answered = 0;
    const all = Promise.all(names.map((name) => diagnoseAt(hub, name).finally(() => answered++)));
    await clock.advance(0);
    expect(agents.filter((agent) => exchange(hub, agent))).toHaveLength(64);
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
