import { setTimeout as sleep } from 'node:timers/promises';
import { defaultIntervalMs } from '../../shared/api/settings.ts';
import { timersFor } from '../../shared/tunnel/timers.ts';
import type { Agent } from '../harness/create-member.ts';
import { reservePort } from '../harness/reserve-port.ts';
import { outputOf } from '../harness/sandbox.ts';
import { startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { report, residentBytes } from './measure.ts';

const limitsMB = { active: 90, standby: 70, usual: 50, metered: 10 };
const meteredMs = 120_000;
/** An agent's slowest cycle takes minutes, so hub and agents get clocks that run this much faster. */
const speeds = { usual: 8, metered: 20 };
/** A pod's memory has settled after this long. */
const settleMs = 30_000;
const dayMs = 86_400_000;

type Route = 'tunnel' | 'heartbeat';

/** The memory of idle pods, and what a cluster's two active ones exchange with a hub that remembers nothing. */
export async function benchIdling(): Promise<void> {
  const fleet = await startFleet({
    controlPlane: { controllers: false },
    hub: { flags: ['--remember=none'] },
    members: [],
  });
  try {
    const member = await fleet.addCluster({ name: 'idle', controllers: false });
    const startPod = async () =>
      member.startAgent({ args: [`--metrics-listen=127.0.0.1:${await reservePort(fleet.sandbox)}`] });
    const bothConnected = () =>
      waitFor(() => fleet.clusterState('idle'), {
        until: (status) => status?.state === 'Ready' && status.nodes?.length === 2,
      });

    outputOf(await member.join(), 'join');
    const active = [await startPod(), await startPod()];
    await bothConnected();
    const standby = await startPod();
    await sleep(settleMs);
    for (const [role, pods] of [
      ['active', active],
      ['standby', [standby]],
    ] as const) {
      const held = Math.max(...pods.map(({ pid }) => residentBytes(pid!))) / 1e6;
      report(
        `memory of an idle ${role} pod`,
        `${held.toFixed(1)} MB`,
        `limit ${limitsMB[role]} MB`,
        held < limitsMB[role],
      );
    }

    for (const [link, intervalMs] of [
      ['usual', defaultIntervalMs],
      ['metered', meteredMs],
    ] as const) {
      await Promise.all([fleet.hub, ...member.agents].map((daemon) => daemon.stop('SIGKILL')));
      outputOf(await member.join({ flags: [`--interval=${intervalMs / 1000}s`] }), 'join');
      const fast = {
        nodeOptions: [`--import=${new URL('fast-clock.js', import.meta.url).href}`],
        env: { CLOCK_SPEED: `${speeds[link]}`, CLOCK_EPOCH_MS: `${Date.now()}` },
      };
      await fleet.hub.start(fast);
      for (const pod of active) await pod.start(fast);
      await bothConnected();
      const { fullTestEveryMs } = timersFor(intervalMs);
      const { tunnel, heartbeat } = await megabytesADay(active, fullTestEveryMs, speeds[link]);
      const total = tunnel + heartbeat;
      report(
        `traffic a day at an interval of ${intervalMs / 1000} s`,
        `${total.toFixed(1)} MB`,
        `limit ${limitsMB[link]} MB`,
        total < limitsMB[link],
      );
      console.log(`  tunnel's route ${tunnel.toFixed(1)} MB, heartbeat's route ${heartbeat.toFixed(1)} MB`);
    }
  } finally {
    await fleet.stop();
  }
}

/** `periodMs` is whole cycles of the slowest timer, on the agents' clock. Counts TLS records, in both directions. */
async function megabytesADay(
  pods: Agent[],
  periodMs: number,
  clockSpeed: number,
): Promise<Record<Route, number>> {
  const count = (route: Route) =>
    pods.reduce((sum, { relays }) => sum + relays[route].bytes.up + relays[route].bytes.down, 0);
  const before = { tunnel: count('tunnel'), heartbeat: count('heartbeat') };
  await sleep(periodMs / clockSpeed);
  const daily = (route: Route) => ((count(route) - before[route]) * (dayMs / periodMs)) / 1e6;
  return { tunnel: daily('tunnel'), heartbeat: daily('heartbeat') };
}
