import { setTimeout as sleep } from 'node:timers/promises';
import { defaultIntervalMs } from '../../shared/api/settings.ts';
import { timersFor } from '../../shared/tunnel/timers.ts';
import type { Agent } from '../harness/create-member.ts';
import { reservePort } from '../harness/reserve-port.ts';
import { outputOf } from '../harness/sandbox.ts';
import { startFleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { report, residentBytes } from './measure.ts';

const limitsMB = { active: 90, standby: 70, metered: 10 };
const meteredMs = 120_000;
/** A metered agent's cycle takes twelve minutes, so hub and agents get clocks that run this much faster. */
const speed = 20;
const dayMs = 86_400_000;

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
    const usual = await megabytesADay(active, 2 * timersFor(defaultIntervalMs).newConnectionEveryMs, 1);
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
    console.log(`${'traffic a day at the default interval'.padEnd(52)}${usual.toFixed(0)} MB`);

    await Promise.all([fleet.hub, ...member.agents].map((daemon) => daemon.stop('SIGKILL')));
    outputOf(await member.join({ flags: [`--interval=${meteredMs / 1000}s`] }), 'join');
    const fast = {
      nodeOptions: [`--import=${new URL('fast-clock.js', import.meta.url).href}`],
      env: { CLOCK_SPEED: `${speed}`, CLOCK_EPOCH_MS: `${Date.now()}` },
    };
    await fleet.hub.start(fast);
    for (const pod of active) await pod.start(fast);
    await bothConnected();
    const metered = await megabytesADay(active, timersFor(meteredMs).newConnectionEveryMs, speed);
    report(
      `traffic a day at an interval of ${meteredMs / 1000} s`,
      `${metered.toFixed(1)} MB`,
      `limit ${limitsMB.metered} MB`,
      metered < limitsMB.metered,
    );
  } finally {
    await fleet.stop();
  }
}

/** `periodMs` is whole cycles of the slowest timer, on the agents' clock. Counts TLS records, in both directions. */
async function megabytesADay(pods: Agent[], periodMs: number, clockSpeed: number): Promise<number> {
  const relays = pods.flatMap(({ relays: { tunnel, heartbeat } }) => [tunnel, heartbeat]);
  const total = () => relays.reduce((sum, { bytes }) => sum + bytes.up + bytes.down, 0);
  const before = total();
  await sleep(periodMs / clockSpeed);
  return ((total() - before) * (dayMs / periodMs)) / 1e6;
}
