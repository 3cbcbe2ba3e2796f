import { describe, expect, test } from 'vitest';
import { withdrawStatus } from '../../../../../shared/api/unconfirmed-status.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { mismatchRetryMs } from '../../../../../shared/tunnel/timers.ts';
import { HubLab, setReturnWindow } from '../../../support/hub-lab.ts';
import { hearOnce, LabAgent } from '../../../support/lab-agent.ts';
import { noHub, statusOf } from '../../../support/stored-status.ts';

function watch(lab: HubLab, replica) {
  const after = async (ms: number) => {
    await lab.clock.advance(ms);
    return replica.shows();
  };
  return { lab, replica, cluster: replica.health(), after, signal: () => hearOnce(lab, replica) };
}

/** The only replica has just started, and finds this stored state. */
async function inherit(state: string, { reason = state, windowMs = 0 } = {}) {
  const lab = new HubLab([{ metadata: { name: 'eu-1' }, status: { ...statusOf(state), reason } }]);
  return watch(lab, await lab.start('new', (parts) => setReturnWindow(parts, windowMs)));
}

describe('a replica that has just started', () => {
  test('does not show Ready from long ago, until it has heard the cluster itself', async () => {
    const { cluster, after, signal } = await inherit('Ready');
    expect(await after(0)).toBe('Unknown NotHeardYet');
    expect([cluster.liveStatus.conditions[0].status, cluster.outage]).toEqual(['Unknown', undefined]);
    await signal();
    expect(await after(0)).toBe('Ready Ready');
  });

  test('stops showing its own Ready when stall after stall keeps it waiting', async () => {
    const { lab, after, signal } = await inherit('Ready');
    await signal();
    const shown = [await after(0)];
    for (let stall = 0; stall < 2; stall++) {
      lab.clock.stall(2500);
      shown.push(await after(2500));
    }
    expect(shown).toEqual(['Ready Ready', 'Ready Ready', 'Unknown HubOverloaded']);
  });

  test('stops showing its own Ready when the tunnel fails during a long wait', async () => {
    const { lab, replica, after } = await inherit('Ready', { windowMs: 35_000 });
    const agent = new LabAgent(lab).connect(replica);
    const shown = [await after(0)];
    agent.answersProbes = false;
    for (let step = 0; step < 2; step++) shown.push(await after(5000));
    expect(shown).toEqual(['Ready Ready', 'Ready Ready', 'Unknown NotHeardYet']);
  });

  test('withdraws the state of a cluster that falls silent during a long wait as soon as it would else be Offline', async () => {
    const { cluster, after, signal } = await inherit('Ready', { windowMs: 35_000 });
    await after(1000);
    await signal();
    const heardAtMs = Date.now();
    const shown = [await after(0), await after(7500), await after(1000)];
    expect(shown).toEqual(['Ready Ready', 'Ready Ready', 'Unknown NotHeardYet']);
    const { since } = cluster.liveStatus;
    expect(
      [since, cluster.history.newest?.at].map((at) => Math.round((Date.parse(at) - heardAtMs) / 1000)),
    ).toEqual([0, 0]);
  });

  test('keeps a version mismatch as the reason', async () => {
    const { after } = await inherit('Offline', { reason: 'VersionMismatch' });
    expect([await after(0), await after(30_000)]).toEqual([
      'Offline VersionMismatch',
      'Offline VersionMismatch',
    ]);
  });

  test.each([
    [0, 'Offline VersionMismatch'],
    [3 * mismatchRetryMs, 'Offline NothingHeard'],
  ])('blames an outage %i ms after a mismatch as %s', async (ms, shown) => {
    const { lab, replica, after } = await inherit('Ready');
    const agent = new LabAgent(lab).connect(replica);
    await after(0);
    replica.entry().reportRefusal(new FedError('VersionMismatch', 'too old'));
    expect(await after(ms)).toBe('Ready Ready');
    agent.freeze();
    expect(await after(10_000)).toBe(shown);
  });
});

describe('a new owner, after a crash of the replica with the tunnel', () => {
  async function takeOver() {
    const lab = new HubLab();
    const [old, next] = await lab.startRanked(2, (parts) => setReturnWindow(parts, 35_000));
    const agent = new LabAgent(lab).connect(old);
    await lab.clock.advance(50_000);
    agent.freeze();
    old.crash();
    return watch(lab, next);
  }

  test('shows Ready for the detection time, though it waits longer for the agent', async () => {
    const { cluster, after, signal } = await takeOver();
    const states = () => cluster.history.changes.map(({ state }) => state);
    // The last probe may have been in a batch that the replica did not live to send.
    expect([await after(5000), await after(3500)]).toEqual(['Ready Ready', 'Unknown NotHeardYet']);
    expect(await after(30_000)).toBe('Unknown NotHeardYet');
    expect([cluster.isOwned, states()]).toEqual([true, ['Pending', 'Ready', 'Unknown']]);
    await signal();
    expect([await after(0), states()]).toEqual(['Ready Ready', ['Pending', 'Ready', 'Unknown', 'Ready']]);
  });

  test('keeps the withdrawal of the owner before it, also if that is stored late', async () => {
    const { lab, after } = await takeOver();
    expect(await after(100)).toBe('Ready Ready');
    lab.addCluster({
      metadata: { name: 'eu-1' },
      status: withdrawStatus(statusOf('Ready'), noHub, Date.now()),
    });
    expect(await after(0)).toMatch(/^Unknown /);
  });
});

describe('an agent whose tunnel and heartbeats are on two replicas, and whose owner is a third', () => {
  async function start() {
    const lab = new HubLab();
    const replicas = await lab.startRanked(3);
    const [, holder, hearer] = replicas;
    const agent = new LabAgent(lab).connect(holder, hearer);
    const seen = new Set<string>();
    await lab.clock.advance(1000);
    for (const replica of replicas)
      replica.health().changes.listen(() => seen.add(replica.health().status.state), lab.life.signal);
    async function after(ms: number) {
      await lab.clock.advance(ms);
      return [...new Set(replicas.map((replica) => replica.shows()))].join();
    }
    expect(await after(10_000)).toBe('Ready Ready');
    return { lab, replicas, holder, hearer, agent, seen, after };
  }

  test('is one agent, with a young heartbeat, on all of them', async () => {
    const { replicas, seen, after } = await start();
    expect(await after(30_000)).toBe('Ready Ready');
    expect([...seen].filter((state) => state !== 'Ready')).toEqual([]);
    for (const { health } of replicas) {
      expect([health().links.agents.length, health().liveStatus.nodes]).toEqual([1, ['node-1']]);
      expect(health().liveStatus.heartbeatAgeMs).toBeLessThanOrEqual(3000);
    }
  });

  test.for([
    ['its heartbeats stop', (agent) => (agent.beatsTo = undefined), 'Degraded HeartbeatLost'],
    ['its tunnel goes quiet', (agent) => agent.wire.close(), 'TunnelDown ConnectionLost'],
    [
      'its API server is down',
      (agent) => (agent.fault = { code: 'Timeout', message: 'late' }),
      'APIServerDown Timeout',
    ],
    ['it goes silent', (agent) => agent.freeze(), 'Offline NothingHeard'],
    ['it stops', (agent) => agent.stop(), 'Offline NothingHeard'],
  ])('has the same state on all of them, and no other before it, when %s', async ([, change, shown]) => {
    const { agent, seen, after } = await start();
    change(agent);
    expect(await after(10_000)).toBe(shown);
    expect([...seen].filter((state) => state !== 'Ready')).toEqual([shown.split(' ')[0]]);
  });

  test('stays Ready while its heartbeats go from replica to replica, and its tunnel is cut and dialled again', async () => {
    const { replicas, agent, seen, after } = await start();
    for (let round = 0; round < 9; round++) {
      agent.beatsTo = replicas[round % 3];
      agent.tunnel.close(new FedError('ConnectionLost', 'cut'));
      await after(500);
      agent.dial(replicas[(2 * round) % 3]);
      await after(3300);
    }
    expect([...seen]).toEqual(['Ready']);
    expect(replicas.map(({ health }) => health().links.agents[0].cuts.length)).toEqual([9, 9, 9]);
  });
});

describe('an agent that says that it is short of CPU', () => {
  async function start(delayMs: number) {
    const scene = await inherit('Ready');
    const agent = new LabAgent(scene.lab).connect(scene.replica);
    await scene.after(10_000);
    agent.report = { delayMs };
    agent.beat();
    return { ...scene, agent };
  }

  test('is Ready while it answers', async () => {
    expect(await (await start(2000)).after(20_000)).toBe('Ready Ready');
  });

  test('is not blamed for probes that time out, until it has recovered', async () => {
    const { agent, cluster, after } = await start(2000);
    agent.answersProbes = false;
    expect([await after(9000), await after(60_000)]).toEqual([
      'Unknown AgentOverloaded',
      'Unknown AgentOverloaded',
    ]);
    expect(cluster.provenState).toBe('Unknown');
    agent.report = {};
    expect(await after(10_000)).toMatch(/^TunnelDown /);
  });

  test.each([1000, 3_600_000])(
    'by %i ms, and then dies, is excused for 20 s more than another',
    async (delayMs) => {
      const { agent, after } = await start(delayMs);
      agent.freeze();
      expect([await after(27_500), await after(1000)]).toEqual([
        'Unknown AgentOverloaded',
        'Offline NothingHeard',
      ]);
    },
  );
});
