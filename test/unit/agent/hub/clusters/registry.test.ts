import { describe, expect, test, vi } from 'vitest';
import { revokeFinalizer } from '../../../../../shared/api/names.ts';
import { leaveAnnotation, leaveLimitMs } from '../../../../../shared/api/placement.ts';
import { HubLab, setReturnWindow } from '../../../support/hub-lab.ts';
import { LabAgent } from '../../../support/lab-agent.ts';
import { statusOf } from '../../../support/stored-status.ts';

/** A fleet whose clusters were all Ready. The first is `eu-1`. */
function labOf(count: number) {
  const names = Array.from({ length: count }, (_, index) => `eu-${index + 1}`);
  return new HubLab(names.map((name) => ({ metadata: { name }, status: statusOf('Ready') })));
}

test('a cluster that cannot be taken skips no other, and is tried again', async () => {
  const lab = labOf(3);
  let isBroken = true;
  const { registry } = await lab.start('hub', (parts) =>
    parts.registry.onOwned(({ name }) => {
      if (name === 'eu-1' && isBroken) throw new Error('a bug');
    }),
  );
  const owned = () => [...registry.entries.values()].map(({ health }) => health.isOwned);
  expect(owned()).toEqual([false, true, true]);
  isBroken = false;
  await lab.clock.advance(500);
  expect(owned()).toEqual([true, true, true]);
});

test.each([2500, 7000])(
  'after a stall of %i ms, 1,000 clusters get time to return, and no more',
  async (stallMs) => {
    const lab = labOf(1000);
    const hub = await lab.start();
    const agent = new LabAgent(lab).connect(hub);
    // The cluster stays healthy until the grace period of the start is over.
    await lab.clock.advance(45_000);
    agent.freeze();
    lab.clock.stall(stallMs);
    await lab.clock.advance(43_000);
    expect(hub.shows()).toBe('Unknown HubOverloaded');
    await lab.clock.advance(10_000);
    expect(hub.shows()).toBe('Offline NothingHeard');
  },
);

test('replicas that keep changing cost a large fleet one pass, which lets other work in and misses no cluster', async () => {
  const lab = labOf(1000);
  const { registry, peers } = await lab.start();
  await lab.clock.advance(0);
  const told: string[] = [];
  for (const { name, health } of registry.entries.values())
    health.changes.listen(() => told.push(name), lab.life.signal);
  for (let count = 0; count < 10; count++) peers.changes.notify();
  expect(told.length).toBeLessThan(300);
  told.length = 0;
  await lab.clock.advance(0);
  expect(told.toSorted()).toEqual([...registry.entries.keys()].toSorted());
});

test('a replica that is stopping does not shorten the time to return', async () => {
  const lab = labOf(1000);
  const [stopping, hub] = [await lab.start('stopping'), await lab.start()];
  stopping.membership.drain();
  await lab.clock.advance(42_000);
  expect(hub.shows()).toBe('Unknown NotHeardYet');
  await lab.clock.advance(2000);
  expect(hub.shows()).toBe('Offline NothingHeard');
});

test('no cluster is called down while agents may still be coming back', async () => {
  const lab = labOf(5);
  const hub = await lab.start('hub', (parts) => setReturnWindow(parts, 24_000));
  for (const sub of ['eu-2', 'eu-3', 'eu-4', 'eu-5']) {
    await lab.clock.advance(6000);
    expect(hub.shows(sub)).toBe('Unknown NotHeardYet');
    new LabAgent(lab, { sub }).connect(hub);
  }
  await lab.clock.advance(7000);
  expect(hub.shows()).toBe('Unknown NotHeardYet');
  await lab.clock.advance(2500);
  expect(hub.shows()).toBe('Offline NothingHeard');
});

test('clusters that flap in turn do not put off the detection of a dead one', async () => {
  const lab = labOf(4);
  const hub = await lab.start();
  const flapping = ['eu-2', 'eu-3', 'eu-4'].map((sub) => new LabAgent(lab, { sub }).connect(hub));
  for (let turn = 0; turn < 3; turn++) {
    for (const [index, agent] of flapping.entries()) agent.answersProbes = index === turn;
    await lab.clock.advance(3000);
  }
  expect([hub.shows(), hub.health().provenState]).toEqual(['Offline NothingHeard', 'Offline']);
});

/** An owner whose start is long over, and another replica that it does not hear once `lose` is called. */
async function startPair(windowMs = 0) {
  const lab = labOf(1);
  const [hub, other] = await lab.startRanked(2, (parts) => setReturnWindow(parts, windowMs));
  const after = async (ms: number) => {
    await lab.clock.advance(ms);
    return hub.shows();
  };
  return { lab, hub, other, after, lose: () => lab.route(other.name, hub.name).close() };
}

test('Offline is not acted on while its agents may be back with a replica that is out of reach', async () => {
  const { hub, after, lose } = await startPair();
  expect([await after(10_000), hub.health().provenState]).toEqual(['Offline NothingHeard', 'Offline']);
  lose();
  expect([await after(2000), hub.health().provenState]).toEqual(['Offline NothingHeard', 'Unknown']);
});

test('a cluster that fell silent with another replica gets time to return once that is out of the membership', async () => {
  const { lab, hub, other, after } = await startPair(3500);
  const agent = new LabAgent(lab).connect(other);
  await after(15_000);
  agent.freeze();
  other.gate.close();
  expect(await after(8000)).toBe('Unknown NotHeardYet');
  while (hub.membership.others.length > 0) await after(100);
  expect([await after(11_000), await after(1000)]).toEqual(['Unknown NotHeardYet', 'Offline NothingHeard']);
});

test('a cluster whose agent is heard is confirmed while another replica stays out of reach', async () => {
  const { lab, hub, after, lose } = await startPair();
  lose();
  await after(14_000);
  const agent = new LabAgent(lab).connect(hub);
  expect([await after(0), await after(20_000)]).toEqual(['Ready Ready', 'Ready Ready']);
  // Another agent of the cluster may be working through that replica.
  agent.fault = { code: 'Timeout', message: 'late' };
  expect(await after(10_000)).toBe('Unknown ReplicaUnheard');
});

test('the loss of a replica holds off Degraded, for a while', async () => {
  const { lab, hub, other, after } = await startPair(10_000);
  const agent = new LabAgent(lab).connect(hub, other);
  await after(20_000);
  agent.beatsTo = undefined;
  other.crash();
  while (hub.membership.others.length > 0) expect(await after(500)).toBe('Ready Ready');
  expect([await after(17_000), await after(2000)]).toEqual(['Ready Ready', 'Degraded HeartbeatLost']);
});

test('what a replica still says of a deleted cluster is not taken for its namesake', async () => {
  const { lab, hub, other, after } = await startPair();
  new LabAgent(lab).connect(other);
  expect(await after(10_000)).toBe('Ready Ready');
  other.gate.close();
  lab.addCluster({ metadata: { name: 'eu-1', uid: 'again' } });
  expect([await after(0), hub.health().links.hasTunnel]).toEqual(['Pending NeverConnected', false]);
});

describe('a deleted cluster', () => {
  async function start(annotations?) {
    const lab = new HubLab([]);
    const deletionTimestamp = new Date().toISOString();
    lab.addCluster({
      metadata: { name: 'a', deletionTimestamp, finalizers: [revokeFinalizer], annotations },
    });
    const revoke = vi.fn<() => unknown>(async () => {});
    const { registry } = await lab.start('hub', (parts) =>
      parts.registry.onObject((_, isReleased) => isReleased && revoke()),
    );
    return async (afterMs) => {
      await lab.clock.advance(afterMs - lab.clock.now());
      return {
        isListed: registry.entries.has('a'),
        hasTunnel: registry.withLeaving.has('a'),
        revoked: revoke.mock.calls.length,
      };
    };
  }

  test('keeps its tunnel and key for five minutes at most', async () => {
    const at = await start();
    expect(await at(leaveLimitMs - 1)).toEqual({ isListed: false, hasTunnel: true, revoked: 0 });
    expect(await at(leaveLimitMs)).toEqual({ isListed: false, hasTunnel: false, revoked: 1 });
  });

  test.for(['force', 'keep-workloads'])('loses both at once with --%s', async (mode) => {
    const at = await start({ [leaveAnnotation]: mode });
    expect(await at(0)).toEqual({ isListed: false, hasTunnel: false, revoked: 1 });
  });
});

describe('a replica whose watch is silent', () => {
  async function start() {
    const lab = labOf(1);
    const deaf = await lab.start('deaf');
    lab.controlPlane.silenceWatches();
    await lab.start('other');
    await lab.clock.advance(1000);
    async function namesServed() {
      await lab.clock.advance(100);
      const names = deaf.registry.catchUp(lab.life.signal).then(
        () => [...deaf.registry.entries.keys()],
        ({ code }) => code,
      );
      await lab.clock.advance(5000);
      return await names;
    }
    return { lab, deaf, namesServed };
  }

  test('answers only once it has the changes that another replica has', async () => {
    const { lab, namesServed } = await start();
    lab.addCluster('new');
    expect(await namesServed()).toEqual(['eu-1', 'new']);
    lab.controlPlane.silenceWatches();
    await lab.start('third');
    lab.controlPlane.save('memberclusters', lab.controlPlane.get('eu-1'), 'DELETED');
    expect(await namesServed()).toEqual(['new']);
  });

  test('fails if it cannot get them', async () => {
    const { lab, deaf, namesServed } = await start();
    deaf.hasControlPlane = false;
    lab.addCluster('new');
    expect(await namesServed()).toBe('Unavailable');
  });
});
