import { describe, expect, test } from 'vitest';
import { FailoverTimer } from '../../../../../../agent/hub/controllers/placement/failover.ts';
import { ManualClock } from '../../../../support/manual-clock.ts';

describe('the failover timer', () => {
  function start() {
    const clock = new ManualClock();
    const timer = new FailoverTimer(clock);
    async function look(states, { afterMs = 1000, hasControlPlane = true } = {}) {
      await clock.advance(afterMs);
      timer.sample(new Map(states.map((state, index) => [`${index}`, state])), hasControlPlane);
      return timer.downForMs('0');
    }
    return { timer, look };
  }
  const oneDown = ['Offline', 'Ready', 'Ready'];

  test.for([
    ['more than half of the fleet is down', ['Offline', 'APIServerDown', 'Ready'], {}],
    ['only clusters that never joined are not down', ['Offline', 'Pending', 'Pending'], {}],
    ['the control plane is away', oneDown, { hasControlPlane: false }],
    ['the verdict is Unknown', ['Unknown', 'Ready', 'Ready'], {}],
    ['only the tunnel is down', ['TunnelDown', 'Ready', 'Ready'], {}],
  ])('stops while %s, and starts again from nothing', async ([, states, options]) => {
    const { look } = start();
    const times = [
      await look(oneDown),
      await look(oneDown),
      await look(states, options),
      await look(oneDown),
    ];
    expect(times).toEqual([0, 1000, undefined, 0]);
  });

  test('starts again after a stall and after a change of owner, and runs with exactly half down', async () => {
    const { timer, look } = start();
    await look(oneDown);
    expect(await look(oneDown, { afterMs: 60_000 })).toBe(0);
    timer.restart();
    expect([await look(oneDown), await look(['Offline', 'Ready'])]).toEqual([0, 1000]);
  });
});
