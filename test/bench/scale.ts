import { setTimeout as sleep } from 'node:timers/promises';
import { pluginPath } from '../../shared/api/names.ts';
import { type Fleet, startFleet } from '../fleet/start-fleet.ts';
import { startSwarm } from '../fleet/start-swarm.ts';
import { waitFor } from '../fleet/wait-for.ts';
import { cpuMs, median, report, residentBytes, seconds, timeMs } from './measure.ts';

const podsEach = 100;
const downShare = 0.05;

/** One hub replica under real agents over real websockets. Their members are simulated. */
export async function benchScale(): Promise<void> {
  await benchSize(100, 30_000);
  await benchSize(1000, 300_000);
}

async function benchSize(count: number, idleMs: number): Promise<void> {
  const fleet = await startFleet({ controlPlane: { controllers: false }, members: [] });
  const { hub } = fleet;
  const inState = (state: string, wanted: number) =>
    waitFor(
      async () => {
        const { items } = await fleet.controlPlane.api.get(`${pluginPath}/clusters`);
        // A new hub shows the verdict that it has inherited until it has heard both paths.
        const isHeard = (status) => status.roundTripMs !== undefined && status.heartbeatAgeMs !== undefined;
        return items.filter(({ status }) => status.state === state && (state !== 'Ready' || isHeard(status)))
          .length;
      },
      {
        what: `${wanted} clusters to be ${state}`,
        until: (seen) => seen === wanted,
        timeoutMs: 180_000,
        intervalMs: 3000,
      },
    );
  const cached = (...flags: string[]) =>
    waitFor(() => fleet.fed(['get', 'jobs', '-A', '--cached', ...flags]), {
      until: ({ code }) => code === 0,
      timeoutMs: 240_000,
      intervalMs: 5000,
    });
  // A tenth at first, as asking about them all takes the processor from the hub's lists.
  const remembered = () => cached('--clusters', '*9').then(() => cached());
  const verdicts = () => hub.logs().split('"state":').length;
  try {
    const down = count * downShare;
    const [, doomed] = await Promise.all([
      startSwarm(fleet, 'up', count - down, podsEach),
      startSwarm(fleet, 'down', down, podsEach),
    ]);
    await inState('Ready', count);
    await remembered();
    await waitFor(async () => (await writes(fleet)) === (await sleep(2000).then(() => writes(fleet))));

    const before = { cpuMs: cpuMs(hub.pid!), verdicts: verdicts(), writes: await writes(fleet) };
    await sleep(idleMs);
    const cores = (cpuMs(hub.pid!) - before.cpuMs) / idleMs;
    const megabytes = residentBytes(hub.pid!) / 1e6;
    const [falseVerdicts, written] = [verdicts() - before.verdicts, (await writes(fleet)) - before.writes];
    const idle = `${count} idle clusters`;
    report(`${idle}: hub memory`, `${megabytes.toFixed(0)} MB`, 'limit 600 MB', megabytes < 600);
    report(`${idle}: hub CPU`, `${cores.toFixed(2)} cores`, 'limit 0.5', cores < 0.5);
    report(`${idle}: verdicts in ${idleMs / 1000} s`, `${falseVerdicts}`, 'limit 0', falseVerdicts === 0);
    report(`${idle}: writes beside Leases`, `${written}`, 'limit 0', written === 0);

    const verdictsBefore = verdicts();
    const restartMs = await timeMs(() => hub.restart().then(() => inState('Ready', count)));
    report(
      `${count} clusters Ready after a hub restart`,
      seconds(restartMs),
      'limit 60 s',
      restartMs < 60_000,
    );

    const relistMs = restartMs + (await timeMs(remembered));
    console.log(`${'  and all remembered again'.padEnd(52)}${seconds(relistMs)}`);
    const wrong = verdicts() - verdictsBefore;
    report('  changes of state meanwhile', `${wrong}`, 'limit 0', wrong === 0);
    await doomed.stop('SIGKILL');
    await inState('Offline', down);
    const times = [];
    for (let run = 0; run < 5; run++) times.push(await timeMs(() => listPods(fleet, count * podsEach)));
    report(
      `${count * podsEach} pods of ${count} clusters, ${down} down`,
      seconds(median(times)),
      'limit 5 s',
      median(times) < 5000,
    );
  } finally {
    await fleet.stop();
  }
}

async function listPods(fleet: Fleet, pods: number): Promise<void> {
  const { code, stdout, stderr } = await fleet.fed(['get', 'pods', '-A']);
  const rows = stdout.split('\n').length - 2;
  if (code !== 3 || rows !== pods)
    throw new Error(`expected ${pods} rows and exit 3, got ${rows} and ${code}: ${stderr}`);
}

/** Every write that the control plane has served. An access review is a question, and stores nothing. */
async function writes(fleet: Fleet): Promise<number> {
  const lines: string[] = (await fleet.controlPlane.api.get('/metrics')).split('\n');
  return lines
    .filter((line) => /^apiserver_request_total.*verb="(POST|PUT|PATCH|APPLY|DELETE)"/.test(line))
    .filter((line) => !/resource="(leases|subjectaccessreviews)"/.test(line))
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}
