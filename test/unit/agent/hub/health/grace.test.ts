import { describe, expect, test } from 'vitest';
import { FedError } from '../../../../../shared/base/errors.ts';
import { HubLab, setReturnWindow } from '../../../support/hub-lab.ts';
import { LabAgent } from '../../../support/lab-agent.ts';

const windowMs = 4000;
const detectionMs = 8000;

/** Two replicas whose start is long over, and a cluster that is Ready through the one that does not own it. */
async function start() {
  const lab = new HubLab();
  const [owner, holder] = await lab.startRanked(2, (parts) => setReturnWindow(parts, windowMs));
  const agent = new LabAgent(lab).connect(holder);
  await lab.clock.advance(14_000);
  const seen = new Set<string>();
  const cluster = owner.health();
  cluster.changes.listen(() => seen.add(cluster.status.state), lab.life.signal);
  async function after(ms: number) {
    await lab.clock.advance(ms);
    return owner.shows();
  }
  return { lab, owner, holder, agent, cluster, seen, after };
}

describe.for(['owner', 'holder'] as const)('while the %s is overloaded', (which) => {
  test('a cluster that answers stays Ready', async () => {
    const scene = await start();
    scene[which].isOverloaded = true;
    expect(await scene.after(20_000)).toBe('Ready Ready');
  });

  test('a silent cluster is Unknown, and is Offline only once its agent has had time to return', async () => {
    const { agent, cluster, after, ...scene } = await start();
    scene[which].isOverloaded = true;
    agent.freeze();
    expect([await after(detectionMs + 500), await after(20_000)]).toEqual([
      'Unknown HubOverloaded',
      'Unknown HubOverloaded',
    ]);
    expect(cluster.status.message).toContain(scene[which].name);
    expect(cluster.confirmedStatus.state).toBe('Ready');
    scene[which].isOverloaded = false;
    expect([await after(windowMs + detectionMs - 1000), await after(2000)]).toEqual([
      'Unknown HubOverloaded',
      'Offline NothingHeard',
    ]);
  });

  test('a cluster that was down stays so, but that is not acted on', async () => {
    const { agent, cluster, after, ...scene } = await start();
    agent.freeze();
    expect([await after(9000), cluster.provenState]).toEqual(['Offline NothingHeard', 'Offline']);
    scene[which].isOverloaded = true;
    expect([await after(1000), cluster.provenState]).toEqual(['Offline NothingHeard', 'Unknown']);
  });

  test("a read that times out is not the cluster's fault", async () => {
    const { cluster, after, ...scene } = await start();
    const timeout = new FedError('Timeout', 'no answer');
    expect(cluster.explainTimeout(timeout)).toBe(timeout);
    scene[which].isOverloaded = true;
    await after(1000);
    expect(cluster.explainTimeout(timeout)).toMatchObject({
      code: 'Unknown',
      message: expect.stringContaining('overloaded'),
    });
  });
});

describe.for(['owner', 'holder'] as const)('the %s is paused', (which) => {
  test.for([2000, 4000, 7000])('for %i ms, and no replica ever blames the cluster', async (ms) => {
    const { lab, seen, after, ...scene } = await start();
    const { holder } = scene;
    holder.health().changes.listen(() => seen.add(holder.health().status.state), lab.life.signal);
    scene[which].gate.close();
    await lab.clock.advance(ms);
    scene[which].gate.open();
    expect([await after(30_000), holder.shows()]).toEqual(['Ready Ready', 'Ready Ready']);
    expect([...seen].filter((state) => !['Ready', 'Unknown'].includes(state))).toEqual([]);
  });
});

test('an owner that wakes does not show the Ready that it knew, even before a timer has run', async () => {
  const { lab, owner, agent } = await start();
  owner.gate.close();
  agent.freeze();
  await lab.clock.advance(9000);
  expect(owner.shows()).toBe('Unknown HubOverloaded');
});

test('a replica that wakes does not show the Ready that the owner had published', async () => {
  const { lab, holder, agent } = await start();
  holder.gate.close();
  agent.freeze();
  await lab.clock.advance(9000);
  expect(holder.shows()).toBe('Unknown HubOverloaded');
});

test('a replica that cannot renew its Lease calls no cluster Offline, since it may not know of every replica', async () => {
  const { owner, holder, agent, after } = await start();
  owner.hasControlPlane = holder.hasControlPlane = false;
  expect(await after(10_000)).toBe('Ready Ready');
  agent.freeze();
  expect(await after(30_000)).toBe('Unknown ReplicaUnheard');
  owner.hasControlPlane = holder.hasControlPlane = true;
  expect(await after(windowMs + detectionMs + 1000)).toBe('Offline NothingHeard');
});

test('a replica that is added does not put off the detection of a dead cluster for long', async () => {
  const { lab, agent, after } = await start();
  agent.freeze();
  await lab.start('added', (parts) => setReturnWindow(parts, windowMs));
  expect(await after(detectionMs + 500)).not.toBe('Ready Ready');
  expect(await after(windowMs + 1000)).toBe('Offline NothingHeard');
});
