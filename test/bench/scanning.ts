import { countOutput } from './count-output.ts';
import { bytesOf, kilobytes, note, race, report, seconds } from './measure.ts';
import { formats, memberNames, startReadingFleet } from './reading-fleet.ts';

const brokenEach = 20;
/** How many times as long as `get pods -A` each may take. */
const limit = 1.5;

/** `problems` and `find` on five real members in which one pod of a hundred is broken, beside `get pods -A`. */
export async function benchScanning(): Promise<void> {
  const { fleet, members, fed } = await startReadingFleet();
  try {
    for (const member of members)
      await member.createPods({
        count: brokenEach,
        namespace: 'shop',
        app: 'cart',
        status: 'CrashLoopBackOff',
      });
    const tunnels = members.map(({ relays }) => relays.tunnel);
    for (const route of [[], ['--contexts', memberNames.join()]]) {
      const run = (args: string[], count: number, code: number) => () =>
        countOutput(fleet, ['fed', ...args, ...route], { marker: 'pod/cart-', count, code });
      const contenders = {
        'get pods -A': fed(formats.table, ...route),
        problems: run(['problems', '--older-than', '0'], brokenEach, 4),
        find: run(['find', 'cart'], brokenEach * members.length, 0),
      };
      const { 'get pods -A': baseline, ...times } = await race(contenders);
      const suffix = route.length > 0 ? ' --contexts' : '';
      note(`get pods -A${suffix}`, seconds(baseline));
      for (const [name, ms] of Object.entries(times)) {
        const beside = `${(ms / baseline).toFixed(2)} times as long, limit ${limit}`;
        report(name + suffix, seconds(ms), beside, ms / baseline <= limit);
      }
      if (route.length > 0) continue;
      const table = await bytesOf(contenders['get pods -A'], tunnels, 'up');
      for (const name of ['problems', 'find'] as const) {
        const bytes = await bytesOf(contenders[name], tunnels, 'up');
        const beside = `${(bytes / table).toFixed(2)} of those for get pods -A (${kilobytes(table)})`;
        note(`bytes from members to hub for ${name}`, kilobytes(bytes), beside);
      }
    }
  } finally {
    await fleet.stop();
  }
}
