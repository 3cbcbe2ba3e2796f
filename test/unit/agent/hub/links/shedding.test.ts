import { describe, expect, test } from 'vitest';
import { Shedder } from '../../../../../agent/hub/links/shedding.ts';
import { HubLab } from '../../../support/hub-lab.ts';
import { LabAgent } from '../../../support/lab-agent.ts';

/** A long interval keeps many agents cheap. */
const intervalMs = 20_000;

const withShedder = (replica) => {
  replica.shedder = new Shedder(replica.host, replica.peers, replica.gossip, replica.runtime);
};

/** One replica with the tunnels of this many clusters. An agent that is asked to move dials `movesTo`, if that is set. */
async function start(count: number) {
  const names = Array.from({ length: count }, (_, index) => `eu-${index + 1}`);
  const lab = new HubLab(names);
  const first = await lab.start('first', withShedder);
  const scene = { lab, clock: lab.clock, first, movesTo: undefined, askedAt: [], closed: 0, agents: [] };
  for (const sub of names) {
    const agent = new LabAgent(lab, { sub, intervalMs }).connect(first);
    agent.tunnel.closed.addEventListener('abort', () => scene.closed++);
    agent.tunnel.draining.addEventListener('abort', () => {
      scene.askedAt.push(lab.clock.now());
      if (scene.movesTo) agent.dial((agent.beatsTo = scene.movesTo));
    });
    scene.agents.push(agent);
  }
  await lab.clock.advance(1000);
  return Object.assign(scene, { add: () => lab.start('second', withShedder) });
}

describe('a replica is added', () => {
  test('and no tunnel moves for a minute; then one does each second, until the load is nearly even', async () => {
    const scene = await start(40);
    const { clock, first, askedAt } = scene;
    const second = (scene.movesTo = await scene.add());
    await clock.advance(59_000);
    expect([askedAt, scene.closed]).toEqual([[], 0]);
    await clock.advance(20_000);
    expect(askedAt.slice(1).map((at, index) => at - askedAt[index])).toEqual([1000, 1000, 1000, 1000, 1000]);
    expect([first.shedder.needed, second.shedder.needed, scene.closed]).toEqual([34, 6, 6]);
    expect(new Set([...first.registry.entries.keys()].map((name) => first.shows(name)))).toEqual(
      new Set(['Ready Ready']),
    );
  });

  test('and a small fleet stays where it is', async () => {
    const { clock, askedAt, add } = await start(20);
    await add();
    await clock.advance(70_000);
    expect(askedAt).toEqual([]);
  });

  test('and gets no tunnel while it is overloaded', async () => {
    const { clock, askedAt, add } = await start(40);
    (await add()).isOverloaded = true;
    await clock.advance(70_000);
    expect(askedAt).toEqual([]);
  });

  test('and an agent that cannot make new connections is left alone', async () => {
    const { clock, agents, askedAt, add } = await start(40);
    for (const agent of agents.slice(1))
      agent.report = { blocked: { code: 'Timeout', message: 'no answer' } };
    await add();
    await clock.advance(70_000);
    expect([askedAt.length, agents[0].tunnel.draining.aborted]).toEqual([1, true]);
  });
});

describe('a replica that is stopping', () => {
  test('closes a tunnel only once a probe has succeeded through the next', async () => {
    const scene = await start(1);
    const {
      clock,
      first,
      askedAt,
      agents: [agent],
    } = scene;
    const second = await scene.add();
    first.shedder.sendAway();
    await clock.advance(5000);
    expect([askedAt.length, scene.closed, first.shedder.needed]).toEqual([1, 0, 1]);
    agent.answersProbes = false;
    agent.dial(second);
    await clock.advance(5000);
    expect([scene.closed, first.shedder.needed]).toEqual([0, 1]);
    agent.answersProbes = true;
    agent.dial(second);
    await clock.advance(2000);
    expect([scene.closed, first.shedder.needed, second.shows()]).toEqual([1, 0, 'Ready Ready']);
  });

  test("closes a heartbeat's connection only once its agent's turn has come, and spreads the turns", async () => {
    const { clock, first, agents, askedAt } = await start(100);
    const mayStay = () => agents.filter((agent) => agent.linkAt(first).heartbeat({})).length;
    expect(mayStay()).toBe(100);
    first.shedder.sendAway();
    await clock.advance(950);
    expect([askedAt.length, mayStay()]).toEqual([50, 50]);
    await clock.advance(1000);
    expect(askedAt).toHaveLength(100);
  });

  test('asks an agent again that has landed on it once more', async () => {
    const {
      clock,
      first,
      agents: [agent],
    } = await start(1);
    first.shedder.sendAway();
    await clock.advance(1000);
    const tunnel = agent.dial(first);
    await clock.advance(100);
    expect(tunnel.draining.aborted).toBe(true);
  });
});

test('a replica that the others have gone on without sends its agents away, and admits none', async () => {
  const { clock, first, agents, askedAt, add } = await start(3);
  await add();
  first.hasControlPlane = false;
  await clock.advance(15_000);
  expect(askedAt).toHaveLength(3);
  expect(() => agents[0].linkAt(first)).toThrow('cut off from the others');
});
