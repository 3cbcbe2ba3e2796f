import { basename } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { isDeepStrictEqual } from 'node:util';
import { keepAliveTimeout } from '../../shared/kube/dispatcher.ts';
import { timersFor } from '../../shared/tunnel/timers.ts';
import type { Fleet } from '../harness/start-fleet.ts';
import { waitFor } from '../harness/wait-for.ts';
import { createChart } from './create-chart.ts';
import { createGauge, type Gauge } from './create-gauge.ts';
import { createPlacer } from './create-placer.ts';
import { createWriter } from './create-writer.ts';
import { followWatch } from './follow-watch.ts';
import type { Journal } from './journal.ts';
import type { Change } from './judge-chart.ts';
import type { Ledger } from './ledger.ts';
import { planStorms, type Storm } from './plan-storms.ts';
import { query } from './query.ts';
import { createRandom } from './random.ts';
import { intervalMs, memberNames, steadyMember } from './start-soak-fleet.ts';

export interface Run {
  seed: number;
  forMs: number;
  journal: Journal;
  /** Filled by the run, and still there if it fails. */
  ledgers: Map<string, Ledger>;
  gauges: Gauge[];
  history: Change[];
}

/** Pauses between steps, which leave two cores enough time for the fleet's own timers. */
const pausesMs = { write: 200, query: 500, past: 2000, look: 500, scale: 1000 };
/** Twice the product's longest wait before it tries something again. */
const recoveryMs = 120_000;
/** Before usage is sampled, so that what a storm left half dead is not taken for a leak. */
const restMs = 8000;
/** The same for idle connections. It is long, so only the spells at half time and at the end have it. */
const drainMs = keepAliveTimeout + restMs;

/** In a calm spell the hub must know each change within this time. */
const calmLagMs = 1000;
/** How far back `changes` looks at most. Longer periods would all have gaps. */
const longestPeriodMs = 120_000;

type Step = [step: () => Promise<unknown>, pauseMs: number];

/** Repeats a step for as long as `work` runs. A failure of either ends both. */
async function during(work: () => Promise<unknown>, steps: Step[]) {
  let isOver = false;
  const loops = steps.map(async ([step, pauseMs]) => {
    for (; !isOver; await sleep(pauseMs)) await step();
  });
  const end = () => (isOver = true);
  await Promise.all([work().finally(end), ...loops]).finally(end);
}

async function strike(fleet: Fleet, journal: Journal, fault: Storm[number]): Promise<void> {
  const { signal } = fleet.sandbox;
  await sleep(fault.atMs, undefined, { signal });
  journal.note(`${fault.target}: ${fault.what}, for ${(fault.forMs / 1000).toFixed(1)}s`);
  journal.count('faults');
  await fault.begin(fleet);
  await sleep(fault.forMs, undefined, { signal });
  await fault.end(fleet);
}

/** The product logs JSON, so any other line is a crash or a warning of Node.js, such as one of leaked listeners. */
function checkLogs(fleet: Fleet, journal: Journal): void {
  for (const daemon of [...fleet.hub.replicas, ...memberNames.map((name) => fleet.member(name).agent)]) {
    const stray = /^[^{\n].*/m.exec(daemon.logs());
    if (stray) journal.violate(`${basename(daemon.logFile)} has a line that is not JSON: ${stray[0]}`);
  }
}

/** Storms and calm spells take turns until the time is up. Throws if the run cannot go on. */
export async function soak(
  fleet: Fleet,
  { seed, forMs, journal, ledgers, gauges, history }: Run,
): Promise<void> {
  const writers = memberNames.map((name) => {
    const writer = createWriter(fleet.member(name).api, createRandom(seed, name));
    ledgers.set(name, writer.ledger);
    return { name, ...writer };
  });
  const truth = { ledgers, toleranceMs: timersFor(intervalMs).watchRoundMs };
  const placer = await createPlacer(fleet, createRandom(seed, 'placement'), journal);
  const chart = await createChart(fleet, seed, journal, history);
  const watch = followWatch(fleet, ledgers, journal);
  gauges.push(
    createGauge(fleet.sandbox, 'hub', fleet.hub.pid!),
    createGauge(fleet.sandbox, 'agent', fleet.member(steadyMember).agent.pid!),
    createGauge(fleet.sandbox, 'watch', watch.pid),
  );

  /** When the latest query of each kind began, if it exited 0. */
  const wholeSince = { live: 0, cached: 0 };
  const ask = (kind: keyof typeof wholeSince) => async () => {
    const { code, begunAt } = await query(fleet, truth, journal, { kind });
    wholeSince[kind] = code === 0 ? begunAt : 0;
  };

  const [asking, startedAt] = [createRandom(seed, 'questions'), Date.now()];
  async function askThePast(): Promise<void> {
    const recently = () => Math.max(startedAt, Date.now() - asking.between(0, longestPeriodMs));
    const atMs = asking.pick([recently(), asking.between(startedAt, Date.now())]);
    await query(fleet, truth, journal, { kind: 'past', atMs });
    await query(fleet, truth, journal, { kind: 'changes', sinceMs: recently() });
  }

  /** With no fault to excuse it, the hub must know the moment between two runs of writes, and all of them. */
  async function checkCalmPast(): Promise<void> {
    async function writeSome() {
      for (let left = 5; left > 0; left--) await Promise.all(writers.map((writer) => writer.write()));
      await sleep(2 * calmLagMs);
      return Date.now();
    }
    const [sinceMs, atMs] = [Date.now(), await writeSome(), await writeSome()];
    for (const question of [
      { kind: 'past', atMs },
      { kind: 'changes', sinceMs },
    ] as const) {
      const { code } = await query(fleet, { ledgers, toleranceMs: calmLagMs }, journal, question);
      if (code !== 0) journal.violate(`in a calm spell, ${JSON.stringify(question)} exited ${code}`);
    }
  }

  async function recover(what: string, findTroubles: () => Promise<string[]>): Promise<void> {
    const until = (troubles: string[]) => troubles.length === 0;
    await waitFor(findTroubles, {
      what,
      until,
      timeoutMs: recoveryMs,
      intervalMs: 250,
      signal: fleet.sandbox.signal,
    });
  }

  const fleetRecovers = (since: number) =>
    recover('the fleet to recover', async () => {
      const troubles = [];
      for (const name of memberNames) {
        const state = (await fleet.clusterState(name))?.state;
        if (state !== 'Ready') troubles.push(`${name} is ${state}`);
      }
      for (const [kind, begunAt] of Object.entries(wholeSince))
        if (begunAt < since) troubles.push(`no ${kind} query exits 0`);
      for (const { name, pid } of fleet.hub.replicas) if (!pid) troubles.push(`${name} has ended`);
      if (!placer.isConverged()) troubles.push('the Placement has not converged');
      if (!chart.isConverged()) troubles.push(`the chart has not converged: ${chart.report()}`);
      return troubles;
    });

  const watchCatchesUp = () =>
    recover("the watch to equal the members' state", async () => {
      const troubles = [];
      for (const { name, read } of writers) {
        const [held, { state, objects }] = [await read(), watch.mirrors.get(name)!];
        if (state !== 'fresh') troubles.push(`${name} is ${state}`);
        else if (!isDeepStrictEqual(objects, held)) troubles.push(`${name} differs`);
      }
      return troubles;
    });

  /** Writes stop only once all is well again, to give the watch a state that it can reach. */
  async function round(storm: () => Promise<unknown>): Promise<number> {
    let endedAt = 0;
    await during(
      () => storm().then(() => fleetRecovers((endedAt = Date.now()))),
      [
        [() => chart.scale(), pausesMs.scale],
        ...writers.map((writer): Step => [() => writer.write(), pausesMs.write]),
      ],
    );
    await watchCatchesUp();
    return Date.now() - endedAt;
  }

  async function rounds(): Promise<void> {
    await round(async () => {});
    journal.start();
    const storms = planStorms(seed);
    const drainsAtMs = [forMs / 2, forMs];
    for (let number = 0; drainsAtMs.length > 0; number++) {
      const storm = storms.next().value;
      // Every other storm leaves the spec alone, so that any move is a fault's.
      const change = async () => number % 2 === 0 && sleep(storm.at(-1)!.atMs).then(() => placer.change());
      const tookMs = await round(() =>
        Promise.all([
          change(),
          chart.change(storm.at(-1)!.atMs),
          ...storm.map((fault) => strike(fleet, journal, fault)),
        ]),
      );
      journal.count('calm spells');
      checkLogs(fleet, journal);
      const isDrained = journal.elapsedMs >= drainsAtMs[0]!;
      if (isDrained) drainsAtMs.shift();
      await sleep(isDrained ? drainMs : restMs);
      chart.judge();
      const usage = gauges.map(async (gauge) => {
        const { liveMB, residentMB, descriptors } = await gauge.sample(journal.elapsedMs, isDrained);
        return `${gauge.name} ${liveMB.toFixed(1)}/${residentMB.toFixed(0)} MB ${descriptors} fd`;
      });
      journal.note(`calm after ${(tookMs / 1000).toFixed(1)}s; ${(await Promise.all(usage)).join(', ')}`);
      await checkCalmPast();
    }
  }

  await Promise.race([
    watch.failed,
    chart.failed,
    during(rounds, [
      [ask('live'), pausesMs.query],
      [ask('cached'), pausesMs.query],
      [askThePast, pausesMs.past],
      [() => placer.look(), pausesMs.look],
    ]),
  ]);
}
