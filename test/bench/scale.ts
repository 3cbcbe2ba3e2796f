import { setTimeout as sleep } from 'node:timers/promises';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { startSwarm } from '../harness/start-swarm.ts';
import { waitFor } from '../harness/wait-for.ts';
import { cpuMs, median, note, report, residentBytes, seconds, timeMs } from './measure.ts';
import { countVerdicts, waitForMemory, waitForSwarm } from './wait-for-swarm.ts';

const podsEach = 100;
const downShare = 0.05;

/** One hub replica under real agents over real websockets. Their members are simulated. */
export async function benchScale(): Promise<void> {
  await benchSize(100, 30_000);
  await benchSize(1000, 300_000);
}

/** As many agents as the largest size above, but two for each cluster, as a DaemonSet on several nodes has. */
export const benchScaleInPairs = () => benchSize(500, 300_000, 2);

async function benchSize(count: number, idleMs: number, agentsEach = 1): Promise<void> {
  const fleet = await startFleet({ controlPlane: { controllers: false }, members: [] });
  const { hub } = fleet;
  const verdicts = () => countVerdicts(fleet);
  try {
    const down = count * downShare;
    const [, doomed] = await Promise.all([
      startSwarm(fleet, 'up', count - down, podsEach, agentsEach),
      startSwarm(fleet, 'down', down, podsEach, agentsEach),
    ]);
    await waitForSwarm(fleet, 'Ready', count);
    await waitForMemory(fleet);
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

    await benchRestarts(fleet, count);
    await doomed.stop('SIGKILL');
    await waitForSwarm(fleet, 'Offline', down);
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

/** A container that restarts keeps its name, and a pod that is replaced does not. */
async function benchRestarts(fleet: Fleet, count: number): Promise<void> {
  for (const [how, signal, name] of [
    ['a restart', 'SIGTERM', 'hub'],
    ['a replacement', 'SIGTERM', 'second'],
    ['a kill and a replacement', 'SIGKILL', 'third'],
  ] as const) {
    const before = countVerdicts(fleet);
    const ms = await timeMs(async () => {
      await fleet.hub.restart(signal, { args: [`--name=${name}`] });
      await waitForSwarm(fleet, 'Ready', count);
    });
    report(`${count} clusters Ready after ${how}`, seconds(ms), 'limit 60 s', ms < 60_000);
    note('  and all remembered again', seconds(ms + (await timeMs(() => waitForMemory(fleet)))));
    const wrong = countVerdicts(fleet) - before;
    report('  false verdicts meanwhile', `${wrong}`, 'limit 0', wrong === 0);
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
