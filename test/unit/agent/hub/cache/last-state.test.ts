import { describe, expect, test } from 'vitest';
import { maxSaveEveryMs } from '../../../../../agent/hub/cache/recording.ts';
import { CacheLab } from '../../../support/cache-lab.ts';

async function startWithDarkCluster() {
  const lab = new CacheLab();
  lab.member.set('a', 1);
  let hub = await lab.startHub();
  await lab.connect(hub);
  await lab.goDark();
  /** Lets the hub save, kills it, and starts it again. */
  async function restart(settings?: object) {
    await lab.clock.advance(maxSaveEveryMs);
    hub.crash();
    await lab.clock.advance(1000);
    return (hub = await lab.startHub('hub', settings));
  }
  return { lab, hub, restart };
}

describe('the last state of a dark cluster outlasts', () => {
  test.for([
    ['has no settings yet', { isAbsent: true }],
    ['cannot use its settings', { cacheSize: 'much' }],
  ] as const)('a hub that %s', async ([, settings]) => {
    const { restart } = await startWithDarkCluster();
    await restart(settings);
    expect((await (await restart()).cached()).sizes).toEqual({ a: 1 });
  });

  test('the deletion of the settings', async () => {
    const { hub, restart } = await startWithDarkCluster();
    hub.init({ isAbsent: true });
    expect((await (await restart()).cached()).sizes).toEqual({ a: 1 });
  });

  test('a move from a store whose files are gone', async () => {
    const { lab, hub, restart } = await startWithDarkCluster();
    for (const file of await hub.store.list(hub.entry().id)) await hub.store.delete(file);
    hub.store.moveTo(lab.bucket);
    expect((await (await restart()).cached()).sizes).toEqual({ a: 1 });
  });
});
