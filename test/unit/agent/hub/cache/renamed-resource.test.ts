import { expect, test } from 'vitest';
import { CacheLab, widgets } from '../../../support/cache-lab.ts';

test('once a remembered name means another resource, the changes of the former are not told as its own', async () => {
  const lab = new CacheLab();
  lab.member.resources = [{ ...widgets, group: 'private.example.com' }];
  const first = await lab.startHub();
  await lab.connect(first);
  const fromMs = Date.now();
  lab.member.set('a', 1);
  await lab.clock.advance(100);
  await lab.goDark();
  first.crash();

  lab.member.resources = [widgets];
  const hub = await lab.startHub();
  await lab.connect(hub);
  lab.member.set('b', 1);
  await lab.clock.advance(100);
  expect(await hub.changes(fromMs)).toMatchObject({ changes: [{ name: 'b' }], gaps: [{ fromMs }] });
});
