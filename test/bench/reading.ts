import type { Relay } from '../harness/relay.ts';
import type { Fleet } from '../harness/start-fleet.ts';
import { countOutput } from './count-output.ts';
import { bytesOf, kilobytes, race, report, seconds } from './measure.ts';
import { formats, memberNames, startReadingFleet } from './reading-fleet.ts';

const farRoundTripMs = 50;
/** So long that the noise of a command cannot pass for a round trip. */
const countedRoundTripMs = 600;
/** Two runs of one command differ by about this much. */
const noise = 1.1;

/** Tables from five real members, beside one kubectl for each member, all in parallel. */
export async function benchReading(): Promise<void> {
  const { fleet, members, fed, kubectl, floor, compare } = await startReadingFleet();
  const { table } = formats;
  try {
    await compare(kubectl(table), {
      floor: [floor(table)],
      'get pods -A': [fed(table), 2.5],
      'get pods -A --cached': [fed(table, '--cached'), 4],
      'get pods -A --contexts': [fed(table, '--contexts', memberNames.join()), 1],
    });

    const tunnels = members.map(({ relays }) => relays.tunnel);
    const routes = await Promise.all(members.map(({ port }) => fleet.startRelay(port)));
    const farKubectl = kubectl(table, (index) => ['--server', routes[index]!.url]);
    setRoundTrip([...tunnels, ...routes], farRoundTripMs);
    await compare(farKubectl, { [`get pods -A, members ${farRoundTripMs} ms away`]: [fed(table), 2.5] });

    const ours = await bytesOf(fed(table), tunnels, 'up');
    const theirs = await bytesOf(farKubectl, routes, 'down');
    report(
      'bytes from members to hub for the table',
      kilobytes(ours),
      `${(ours / theirs).toFixed(2)} of what kubectl receives (${kilobytes(theirs)}), target 0.2`,
      ours / theirs <= 0.2,
    );
    await countRoundTrips(fleet, tunnels);
    await readPastOutage(fleet);
  } finally {
    await fleet.stop();
  }
}

function setRoundTrip(relays: Relay[], ms: number): void {
  for (const relay of relays) relay.delay(ms / 2);
}

async function countRoundTrips(fleet: Fleet, tunnels: Relay[]): Promise<void> {
  const listAt = (roundTripMs: number) => () => {
    setRoundTrip(tunnels, roundTripMs);
    return countOutput(fleet, ['fed', 'get', 'ns'], { marker: ' shop ', count: tunnels.length });
  };
  const { far, near } = await race({ far: listAt(countedRoundTripMs), near: listAt(0) }, 3);
  const trips = (far - near) / countedRoundTripMs;
  report('tunnel round trips for a small list', trips.toFixed(1), 'target 1', Math.round(trips) === 1);
}

async function readPastOutage(fleet: Fleet): Promise<void> {
  for (const relay of Object.values(fleet.member('us-2').relays)) relay.blackHole();
  await fleet.waitForState('us-2', 'Offline');
  // A small query, in which any wait would show.
  const one = ['fed', 'get', 'pods', 'web-0', '-n', 'shop', '--max-stale', '0'];
  const expected = { marker: formats.table.marker, count: memberNames.length - 1 };
  const { down, without } = await race(
    {
      down: () => countOutput(fleet, one, { ...expected, code: 3 }),
      without: () => countOutput(fleet, [...one, '--exclude-clusters', 'us-2'], expected),
    },
    11,
  );
  report(
    'a query with one cluster known to be down',
    seconds(down),
    `${(down / without).toFixed(2)} of the time without it (${seconds(without)})`,
    down / without < noise,
  );
}
