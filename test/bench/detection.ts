import { setTimeout as sleep } from 'node:timers/promises';
import { defaultIntervalMs } from '../../shared/api/settings.ts';
import { timersFor } from '../../shared/tunnel/timers.ts';
import type { Member } from '../harness/create-member.ts';
import { startFleet } from '../harness/start-fleet.ts';
import { report, seconds, timeMs } from './measure.ts';

const faults: [what: string, state: string, limitMs: number, inject: (member: Member) => unknown][] = [
  ['tunnel closed', 'TunnelDown', 5000, ({ relays }) => relays.tunnel.refuse()],
  ['tunnel black-holed', 'TunnelDown', 10_000, ({ relays }) => relays.tunnel.blackHole()],
  ['API server refuses', 'APIServerDown', 10_000, ({ relays }) => relays.api.refuse()],
  ['API server black-holed', 'APIServerDown', 10_000, ({ relays }) => relays.api.blackHole()],
  ['agent killed', 'Offline', 10_000, ({ agent }) => agent.stop('SIGKILL')],
  [
    'all black-holed',
    'Offline',
    10_000,
    ({ relays }) => Object.values(relays).forEach((relay) => relay.blackHole()),
  ],
  ['heartbeat black-holed', 'Degraded', 10_000, ({ relays }) => relays.heartbeat.blackHole()],
  ['new connections swallowed', 'Degraded', 30_000, ({ relays }) => relays.tunnel.blockNew('swallow')],
];
const healLimitMs = 15_000;
/** Long enough for the agent's backoff to reach its cap. */
const outageMs = 8000;

/** The time from each fault to the right state, and from healing to Ready: the worst of five members. */
export async function benchDetection(): Promise<void> {
  const names = ['a', 'b', 'c', 'd', 'e'];
  const fleet = await startFleet({ members: names.map((name) => ({ name, controllers: false })) });
  try {
    // A hub calls no cluster down so soon after it has taken it.
    await sleep(timersFor(defaultIntervalMs).detectionMs);
    for (const [what, state, limitMs, inject] of faults) {
      const trials = names.map(async (name, index) => {
        const member = fleet.member(name);
        // Each member is struck at another point of its cycle.
        await sleep((index * defaultIntervalMs) / names.length);
        const detectMs = await timeMs(() => Promise.all([inject(member), fleet.waitForState(name, state)]));
        await sleep(outageMs);
        const heal = () => (member.agent.pid ? member.heal() : member.agent.start());
        return {
          detectMs,
          healMs: await timeMs(() => Promise.all([heal(), fleet.waitForState(name, 'Ready')])),
        };
      });
      const times = await Promise.all(trials);
      const detectMs = Math.max(...times.map((time) => time.detectMs));
      const healMs = Math.max(...times.map((time) => time.healMs));
      report(`${what}: ${state}`, seconds(detectMs), `limit ${seconds(limitMs)}`, detectMs < limitMs);
      report('  healed: Ready', seconds(healMs), `limit ${seconds(healLimitMs)}`, healMs < healLimitMs);
    }
  } finally {
    await fleet.stop();
  }
}
