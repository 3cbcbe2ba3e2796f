import { once } from 'node:events';
import { setTimeout } from 'node:timers/promises';
import { appsPath, markReady, workload } from '../e2e/support/placements.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { median, report, seconds } from './measure.ts';

const names = ['eu-1', 'eu-2', 'us-1'];
const limitMs = 1000;
/** Neither program says when its watch is open, and a start that is counted would only make its figure worse. */
const startMs = 2000;

/** The times from the write that makes the last cluster ready to the exits of `wait`, and of kubectl on that cluster. */
async function timeExits(fleet: Fleet, name: string, flags: string[]): Promise<number[]> {
  const path = appsPath('default');
  const rollouts = await Promise.all(
    [...fleet.members.values()].map(async ({ api }) => {
      const created = await api.post(path, workload(1, { name }));
      return () => markReady(api, path, created);
    }),
  );
  const finishLast = rollouts.pop()!;
  const last = [...fleet.members.keys()].at(-1)!;
  const exits = [
    fleet.spawnFed(['wait', `deploy/${name}`, '--for=rollout', ...flags]),
    fleet.spawnKubectl(['--context', last, 'rollout', 'status', `deploy/${name}`]),
  ].map(async (child) => {
    const [code] = await once(child, 'exit');
    if (code !== 0) throw new Error(`${child.spawnargs.join(' ')} exited ${code}`);
    return performance.now();
  });
  await Promise.all([setTimeout(startMs), ...rollouts.map((finish) => finish())]);
  const readyAt = performance.now();
  await finishLast();
  return (await Promise.all(exits)).map((at) => at - readyAt);
}

export async function benchWaiting(): Promise<void> {
  const fleet = await startFleet({
    controlPlane: { controllers: false },
    members: names.map((name) => ({ name, controllers: false })),
  });
  try {
    for (const [how, flags] of Object.entries({ hub: [], contexts: ['--contexts', names.join()] })) {
      const rounds: number[][] = [];
      for (let round = 0; round < 5; round++) rounds.push(await timeExits(fleet, `${how}-${round}`, flags));
      const [ours, kubectl] = [0, 1].map((index) => rounds.map((times) => times[index]!)) as [
        number[],
        number[],
      ];
      const worst = Math.max(...ours);
      const ratio = (median(ours) / median(kubectl)).toFixed(1);
      report(
        `wait ends after the last cluster is ready, ${how}`,
        seconds(median(ours)),
        `${ratio} times kubectl on one; worst ${seconds(worst)}, limit 1 s`,
        worst < limitMs,
      );
    }
  } finally {
    await fleet.stop();
  }
}
