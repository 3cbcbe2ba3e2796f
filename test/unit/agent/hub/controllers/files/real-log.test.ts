import { expect, test } from 'vitest';
import { ClusterLog } from '../../../../../../agent/hub/cache/history/index.ts';
import { pod, Replica } from '../../../../support/history-lab.ts';
import { block, FilesLab, ranked } from './lab.ts';

test.each([
  ['the size', { maxBytes: 20 * block }],
  ['--history', { historyMs: 10_000 }],
])('what %s leaves of a real log is the newest, and reads the same on both replicas', async (_, limits) => {
  const lab = new FilesLab();
  const hubs = [await lab.replica(ranked[0], { limits }), await lab.replica(ranked[1], { limits })];
  const [writer, ...readers] = [hubs[0], ...hubs].map(({ store, runtime }) => {
    const log = new ClusterLog(store, lab.idOf('eu-1'), runtime);
    return Object.assign(new Replica(), { log, recorder: log.record() });
  });
  const times = [];
  for (let step = 0; step < 40; step++) {
    times.push(Date.now());
    writer.list(Date.now(), [pod('web', `v${step}`)]);
    await lab.clock.advance(1000);
    await writer.confirm(Date.now() - 1).recorder.save({ isExact: true });
  }
  for (const { store } of hubs) store.changes.notify();
  await lab.clock.advance(0);
  for (const reader of readers) {
    const seen = await Promise.all(times.map((ms) => reader.at(ms + 1)));
    const known = seen.filter(Boolean);
    expect(known).toEqual(times.map((_ms, step) => `web:v${step}`).slice(-known.length));
    expect([known.length > 3, known.length < 20]).toEqual([true, true]);
  }
});
