import type { RunResult } from '../fleet/sandbox.ts';
import { startFleet } from '../fleet/start-fleet.ts';
import { race, report, seconds } from './measure.ts';

const names = ['eu-1', 'eu-2', 'eu-3', 'us-1', 'us-2'];
const podsEach = 2000;
/** Two runs of one command differ by about this much. */
const noise = 1.1;

/** Checks that the timed commands did the whole work. */
function check(results: RunResult[], code: number, pods: number): void {
  const found = results.reduce((sum, { stdout }) => sum + (stdout.match(/\bweb-\d+/g)?.length ?? 0), 0);
  if (found === pods && results.every((result) => result.code === code)) return;
  throw new Error(
    `expected ${pods} pods and exit ${code}, got ${found} and ${results[0]!.code}: ${results[0]!.stderr}`,
  );
}

/** Reads of five real members, beside one kubectl for each member, all in parallel. */
export async function benchReading(): Promise<void> {
  const fleet = await startFleet({ members: names.map((name) => ({ name, controllers: false })) });
  try {
    for (const member of fleet.members.values())
      await member.createPods({ count: podsEach, namespace: 'shop' });
    const all = names.length * podsEach;
    const fed =
      (args: string[], code = 0, pods = all) =>
      async () =>
        check([await fleet.fed(args)], code, pods);
    const kubectl = (args: string[]) => async () =>
      check(await Promise.all(names.map((name) => fleet.kubectl([...args, '--context', name]))), 0, all);

    for (const args of [
      ['get', 'pods', '-A'],
      ['get', 'pods', '-A', '-o', 'json'],
    ]) {
      const direct = fed([...args, '--contexts', names.join()]);
      const times = await race({ fed: fed(args), direct, kubectl: kubectl(args) });
      for (const [what, ms] of [
        [args.join(' '), times.fed],
        [`${args.join(' ')} --contexts`, times.direct],
      ] as const) {
        const ratio = times.kubectl / ms;
        report(
          what,
          seconds(ms),
          `${ratio.toFixed(2)} times as fast as kubectl (${seconds(times.kubectl)})`,
          ratio > 1,
        );
      }
    }

    for (const relay of Object.values(fleet.member('us-2').relays)) relay.blackHole();
    await fleet.waitForState('us-2', 'Offline');
    // A small query, in which any wait would show.
    const one = ['get', 'pods', 'web-0', '-n', 'shop', '--max-stale', '0'];
    const times = await race(
      { down: fed(one, 3, 4), without: fed([...one, '--exclude-clusters', 'us-2'], 0, 4) },
      15,
    );
    const ratio = times.down / times.without;
    report(
      'a query with one cluster known to be down',
      seconds(times.down),
      `${ratio.toFixed(2)} of the time without it (${seconds(times.without)})`,
      ratio < noise,
    );
  } finally {
    await fleet.stop();
  }
}
