import { pluginPath } from '../../shared/api/endpoints.ts';
import { reservePort } from '../harness/reserve-port.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { startSwarm } from '../harness/start-swarm.ts';
import { waitFor } from '../harness/wait-for.ts';
import { countOutput } from './count-output.ts';
import { cpuMs, median, note, report, seconds, timeMs } from './measure.ts';
import { formats } from './reading-fleet.ts';

const podsEach = 5000;
/** Each size is a selection of the same 100 members. The larger is read once, as that takes long enough. */
const sizes = [
  { clusters: '*0,*5', pods: 20 * podsEach, rounds: 3 },
  { clusters: '*', pods: 100 * podsEach, rounds: 1 },
];
const limitsMB = { table: 500, json: 250 };
/** How much longer a pod may take at the larger size, for time to count as linear. */
const linear = 1.25;

/** Reads at ten and fifty times the size of `reading`, by real agents of simulated members. */
export async function benchGrowing(): Promise<void> {
  const fleet = await startFleet({ controlPlane: { controllers: false }, members: [] });
  try {
    const metrics = `127.0.0.1:${await reservePort(fleet.sandbox)}`;
    await fleet.hub.restart('SIGTERM', { args: ['--remember=none', `--metrics-listen=${metrics}`] });
    const swarm = await startSwarm(fleet, { clusters: 100, podsEach });
    await swarm.route([fleet.hub.agentPort]);
    await waitFor(() => fleet.controlPlane.api.get(`${pluginPath}/clusters`), {
      what: 'every member to be Ready',
      until: ({ items }) => items.every(({ status }) => status.state === 'Ready'),
      intervalMs: 1000,
    });
    const cpuByProcess = () => [cpuMs(process.pid, 'children'), cpuMs(fleet.hub.pid!), cpuMs(swarm.pid!)];

    for (const format of ['table', 'json'] as const) {
      // The simulated members make their answers at the first request.
      await read(fleet, format, 'member-0', podsEach);
      let firstPace: number | undefined;
      for (const { clusters, pods, rounds } of sizes) {
        await longestStallMs(metrics);
        const before = cpuByProcess();
        const runs = [];
        for (let round = 0; round < rounds; round++) runs.push(await read(fleet, format, clusters, pods));
        const [plugin, hub, agents] = cpuByProcess().map((ms, index) =>
          Math.round((ms - before[index]!) / rounds),
        );
        const ms = median(runs.map((run) => run.ms));
        const peakMB = Math.max(...runs.map((run) => run.peakMB));
        const stallMs = await longestStallMs(metrics);

        const what = `${pods} pods as ${format}`;
        const growth = ms / pods / (firstPace ?? ms / pods);
        const beside = `${growth.toFixed(2)} of the smaller size's time for a pod, limit ${linear}`;
        if (firstPace) report(what, seconds(ms), beside, growth <= linear);
        else note(what, seconds(ms));
        firstPace ??= ms / pods;
        console.log(`    CPU in ms: command ${plugin}, hub ${hub}, agents ${agents}`);
        const limit = limitsMB[format];
        report(
          `${what}: plugin's peak memory`,
          `${peakMB.toFixed(0)} MB`,
          `limit ${limit} MB`,
          peakMB < limit,
        );
        report(`${what}: hub's longest stall`, `${stallMs.toFixed(0)} ms`, 'limit 200 ms', stallMs < 200);
      }
    }
  } finally {
    await fleet.stop();
  }
}

async function read(fleet: Fleet, format: keyof typeof formats, clusters: string, count: number) {
  const { args, marker } = formats[format];
  const env = { NODE_OPTIONS: `--import=${new URL('report-memory.js', import.meta.url).href}` };
  let stderr = '';
  const ms = await timeMs(async () => {
    stderr = await countOutput(fleet, ['fed', ...args, '--clusters', clusters], { marker, count }, env);
  });
  return { ms, peakMB: (Number(/peak memory: (\d+)/.exec(stderr)![1]) * 1024) / 1e6 };
}

/** Since the last call, as reading this metric resets it. */
async function longestStallMs(address: string): Promise<number> {
  const metrics = await (await fetch(`http://${address}/metrics`)).text();
  return Number(/^nodejs_eventloop_lag_max_seconds (\S+)/m.exec(metrics)![1]) * 1000;
}
