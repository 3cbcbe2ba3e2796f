import { expect, test } from 'vitest';
import { CacheLab } from '../../../support/cache-lab.ts';

test('a gap is blamed on the closed tunnel, and not on the new list that follows it', async () => {
  const lab = new CacheLab();
  const { member, clock } = lab;
  member.set('a', 1);
  const hub = await lab.startHub();
  await lab.connect(hub);
  const closedAt = Date.now();
  lab.agent!.stop();
  member.change({ mark: 'second' });
  await clock.advance(500);
  await lab.connect(hub);
  expect([member.lists, (await hub.changes(closedAt)).gaps]).toMatchObject([2, [{ code: 'TunnelDown' }]]);
});
