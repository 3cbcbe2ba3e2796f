import { expect, test } from 'vitest';
import { createHubLister } from '../../../../../../agent/hub/apiserver/query/hubs.ts';
import { HubLab } from '../../../../support/hub-lab.ts';

test('replicas that all answer still have a problem if one is overloaded, or cannot reach another', async () => {
  const lab = new HubLab();
  const [a, b, c] = await lab.startRanked(3, (replica) => {
    replica.list = createHubLister(replica.peers, replica.gossip, replica.registry, { health: undefined });
  });
  async function problems() {
    const call = { rights: { maySee: async () => true }, clock: lab.clock, signal: lab.life.signal };
    const [{ items, unowned }] = await Promise.all([c.list(call), lab.clock.advance(100)]);
    expect(unowned).toBe(0);
    return [a, b, c].map(({ name }) => items.find((item) => item.name === name).problem);
  }
  expect(await problems()).toEqual([undefined, undefined, undefined]);
  lab.route(a.name, b.name).close();
  c.isOverloaded = true;
  await lab.clock.advance(10_000);
  expect(await problems()).toEqual([
    `it cannot reach replica ${b.name}`,
    `it cannot reach replica ${a.name}`,
    expect.stringContaining('short of CPU'),
  ]);
});
