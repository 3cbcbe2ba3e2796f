import { setTimeout as sleep } from 'node:timers/promises';
import { defaultIntervalMs } from '../../shared/api/settings.ts';
import { timersFor } from '../../shared/tunnel/timers.ts';
import type { Member } from '../harness/create-member.ts';
import { type Fleet, startFleet } from '../harness/start-fleet.ts';
import { type Figure, reportRuns, timeMs } from './measure.ts';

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
/** From the fault, this is long enough for the agent's backoff to reach its cap. */
const outageMs = 8000;

const names = ['a', 'b', 'c', 'd', 'e'];

/** The time from each fault to the right state, and from healing to Ready: the worst of five real members. */
export async function benchDetection(runs: number): Promise<void> {
  const members = names.map((name) => ({ name, controllers: false }));
  const fleet = await startFleet({ controlPlane: { controllers: false }, members });
  const figures: Figure[][] = [];
  try {
    // A hub that has just started calls no cluster down.
    await sleep(timersFor(defaultIntervalMs).detectionMs);
    for (let run = 0; run < runs; run++) {
      const measured = [];
      for (const fault of faults) measured.push(...(await strike(fleet, fault)));
      figures.push(measured);
    }
  } finally {
    reportRuns(`detection, the worst of ${names.length} real members`, figures);
    await fleet.stop();
  }
}

async function strike(
  fleet: Fleet,
  [what, state, limit, inject]: (typeof faults)[number],
): Promise<Figure[]> {
  const trials = names.map(async (name, index) => {
    const member = fleet.member(name);
    // Each member is struck at another point of its cycle.
    await sleep((index * defaultIntervalMs) / names.length);
    const detectMs = await timeMs(() => Promise.all([inject(member), fleet.waitForState(name, state)]));
    await sleep(Math.max(outageMs - detectMs, 0));
    const heal = () => (member.agent.pid ? member.heal() : member.agent.start());
    return { detectMs, healMs: await timeMs(() => Promise.all([heal(), fleet.waitForState(name, 'Ready')])) };
  });
  const times = await Promise.all(trials);
  return [
    {
      what: `${what}: ${state}`,
      value: Math.max(...times.map(({ detectMs }) => detectMs)),
      unit: 's',
      limit,
    },
    {
      what: '  healed: Ready',
      value: Math.max(...times.map(({ healMs }) => healMs)),
      unit: 's',
      limit: healLimitMs,
    },
  ];
}
