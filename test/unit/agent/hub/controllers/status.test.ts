import { describe, expect, test } from 'vitest';
import { startStatusController } from '../../../../../agent/hub/controllers/status.ts';
import { rankReplicas } from '../../../../../agent/hub/peers/membership.ts';
import { leaseOf, trustMs } from '../../../../../agent/hub/peers/replica.ts';
import { withdrawStatus } from '../../../../../shared/api/unconfirmed-status.ts';
import { FedError } from '../../../../../shared/base/errors.ts';
import { fakeApi } from '../../../support/fake-api.ts';
import { HubLab, setReturnWindow } from '../../../support/hub-lab.ts';
import { hearOnce, LabAgent } from '../../../support/lab-agent.ts';
import { longAgo, noHub, statusOf, summary } from '../../../support/stored-status.ts';

/** Starts the controller on a replica. That is busy, so it has no spare time until `giveTurns`. */
function control(lab: HubLab, { registry, membership, runtime }, writeStatus) {
  const writes: string[] = [];
  const turns = { waiting: [], ended: 0 };
  startStatusController({
    api: fakeApi(({ body }) => writes.push(writeStatus(body.status, lab))),
    registry,
    membership,
    recordEvent: async (_, { reason }) => writes.push(`event ${reason}`),
    limiter: {
      acquire: () =>
        new Promise((begin) => turns.waiting.push(() => begin({ [Symbol.dispose]: () => turns.ended++ }))),
    },
    ...runtime,
  });
  async function giveTurns() {
    await lab.clock.advance(0);
    for (const give of turns.waiting.splice(0)) give();
    await lab.clock.advance(0);
  }
  async function after(ms: number) {
    await lab.clock.advance(ms);
    return writes.splice(0);
  }
  const idle = () => giveTurns().then(() => after(0));
  return { writes, turns, giveTurns, after, idle };
}

function store(status, lab: HubLab) {
  lab.addCluster({ ...lab.controlPlane.get('eu-1'), status });
  return summary(status);
}

/** The only replica has just started, and finds a cluster with this stored status. */
async function start(status, writeStatus = store, windowMs = 0) {
  const lab = new HubLab([{ metadata: { name: 'eu-1' }, status }]);
  let controller;
  const replica = await lab.start('new', (parts) => {
    setReturnWindow(parts, windowMs);
    controller = control(lab, parts, writeStatus);
  });
  return { lab, clock: lab.clock, replica, cluster: replica.health(), ...controller };
}

/** The replica has taken the cluster after a gap, and has just heard it. */
async function takeAndHear() {
  const status = { state: 'Ready', reason: 'Ready', message: '', owner: 'old', conditions: [] };
  const scene = await start(status, (written, lab) => {
    store(written, lab);
    return `${written.owner}: ${written.history.map(({ state }) => state)}`;
  });
  await hearOnce(scene.lab, scene.replica);
  return scene;
}

test('a new owner and a gap are stored at once, and the end of the gap in spare time', async () => {
  const { writes, turns, giveTurns } = await takeAndHear();
  expect(writes).toEqual(['new: Unknown']);
  await giveTurns();
  expect([writes, turns.ended]).toEqual([['new: Unknown', 'new: Unknown,Ready'], 1]);
});

test('a change of state does not wait for spare time', async () => {
  const { clock, writes, turns, giveTurns } = await takeAndHear();
  await clock.advance(9000);
  expect(writes).toEqual(['new: Unknown', 'new: Unknown,Ready,Offline', 'event Offline']);
  await giveTurns();
  expect([writes.length, turns.ended]).toEqual([3, 1]);
});

test('a write that conflicts is repeated only over a newer object', async () => {
  let attempts = 0;
  const { lab, clock, cluster, writes } = await start(statusOf('Ready'), ({ owner }) => {
    if (++attempts === 1) throw new FedError('Conflict', 'it has changed');
    return owner;
  });
  await clock.advance(5000);
  cluster.changes.notify();
  await clock.advance(0);
  expect(attempts).toBe(1);
  lab.addCluster(cluster.object);
  await clock.advance(0);
  expect(writes).toEqual(['new']);
});

test('a write that fails is retried, but not once the cluster has another owner', async () => {
  let attempts = 0;
  const { lab, clock, replica } = await start(statusOf('Ready'), () => {
    attempts++;
    throw new FedError('Unavailable', 'the control plane is away');
  });
  await clock.advance(1000);
  lab.controlPlane.save(
    'leases',
    leaseOf({ name: 'other', instanceId: 'other', address: 'other.invalid:1' }),
  );
  replica.membership.drain();
  await clock.advance(5000);
  expect(attempts).toBe(2);
});

test('nothing is written while the Lease has lapsed', async () => {
  const { lab, replica, after } = await start(statusOf('Offline'));
  replica.hasControlPlane = false;
  await after(trustMs);
  new LabAgent(lab).connect(replica);
  expect(await after(5000)).toEqual([]);
  replica.hasControlPlane = true;
  expect(await after(500)).toEqual(['Ready/Ready TTTT Offline,Unknown,Ready', 'event Ready']);
});

describe('a replica that takes a cluster over from another', () => {
  /** The owner hands over a cluster that it has stored, and whose agent is on the other replica. */
  async function handOver(change: object = {}) {
    const lab = new HubLab();
    const controllers = new Map();
    const [old, next] = await lab.startRanked(2, (parts) => {
      setReturnWindow(parts, 5000);
      controllers.set(parts, control(lab, parts, store));
    });
    const agent = Object.assign(new LabAgent(lab), change).connect(next);
    await lab.clock.advance(20_000);
    await controllers.get(old).idle();
    const { since } = lab.controlPlane.get('eu-1').status;
    old.membership.drain();
    return { lab, agent, old, next, since, ...controllers.get(next) };
  }

  test('stores no Unknown, and names itself in spare time', async () => {
    const { lab, next, since, after, idle } = await handOver();
    expect([await after(3000), await idle()]).toEqual([[], ['Ready/Ready TTTT Pending,Ready']]);
    expect(lab.controlPlane.get('eu-1').status).toMatchObject({ owner: next.name, since });
  });

  test('withdraws nothing of a cluster that is down', async () => {
    const { after, idle } = await handOver({ answersProbes: false });
    expect([await after(1000), await idle()]).toEqual([[], ['TunnelDown/Timeout FTFT Pending,TunnelDown']]);
  });

  test('stores Unknown without waiting for spare time, once it cannot confirm Ready', async () => {
    const { agent, old, after } = await handOver();
    await after(0);
    old.crash();
    agent.freeze();
    expect(await after(7500)).toEqual([]);
    expect((await after(1000))[0]).toBe('Unknown/NotHeardYet UUUU Pending,Ready,Unknown');
  });
});

test.for([
  ['Ready', {}, 'Ready/Ready TTTT Pending,Ready'],
  ['down', { answersProbes: false }, 'TunnelDown/Timeout FTFT Pending,TunnelDown'],
])('a replica that is added, and takes a cluster that is %s, stores no gap', async ([, change, stored]) => {
  const lab = new HubLab();
  const [first, second] = rankReplicas([{ name: 'a' }, { name: 'b' }], 'eu-1');
  let controller;
  const prepare = (parts) => (controller = control(lab, parts, store));
  const old = await lab.start(second.name, prepare);
  Object.assign(new LabAgent(lab), change).connect(old);
  await lab.clock.advance(20_000);
  await controller.idle();
  const { since } = lab.controlPlane.get('eu-1').status;
  await lab.start(first.name, prepare);
  expect([await controller.after(10_000), await controller.idle()]).toEqual([[], [stored]]);
  expect(lab.controlPlane.get('eu-1').status).toMatchObject({ owner: first.name, since });
});

describe('a replica that starts after a time with no hub', () => {
  test('withdraws Ready without waiting for spare time', async () => {
    const { after } = await start(statusOf('Ready'), store, 35_000);
    expect(await after(0)).toEqual(['Unknown/NotHeardYet UUUU Ready,Unknown']);
  });

  test('brings a withdrawn Ready back only with proof, and lets reads wait for it', async () => {
    const { lab, replica, cluster, after, idle } = await start(
      withdrawStatus(statusOf('Ready'), noHub, Date.now()),
    );
    expect([await after(1000), await idle()].flat()).toEqual(['Unknown/NotHeardYet UUUU Ready,Unknown']);
    expect([cluster.liveStatus.state, cluster.outage, cluster.provenState]).toEqual([
      'Unknown',
      undefined,
      'Unknown',
    ]);
    await hearOnce(lab, replica);
    expect([await after(0), await idle()]).toEqual([[], ['Ready/Ready TTTT Ready,Unknown,Ready']]);
    expect(cluster.status.since).not.toBe(longAgo);
  });

  test('keeps the start of an outage that outlasts the time with no hub', async () => {
    const { cluster, after, idle } = await start(withdrawStatus(statusOf('Offline'), noHub, Date.now()));
    await after(9000);
    expect(await idle()).toEqual(['Offline/NothingHeard FFFU Offline,Unknown,Offline']);
    expect(cluster.object.status.since).toBe(longAgo);
  });

  test('withdraws what still worked in a cluster that was down', async () => {
    const { after } = await start(statusOf('TunnelDown'));
    expect(await after(0)).toEqual(['TunnelDown/TunnelDown FUFU TunnelDown,Unknown']);
  });
});

test('the owner repairs state and history if another withdraws a status that it can confirm', async () => {
  const { lab, replica, cluster, after, idle } = await start(statusOf('Ready'));
  new LabAgent(lab).connect(replica);
  await idle();
  await after(1000);
  store(withdrawStatus(cluster.object.status, noHub, Date.now()), lab);
  expect(await idle()).toEqual(['Ready/Ready TTTT Ready,Unknown,Ready,Unknown,Ready']);
});
