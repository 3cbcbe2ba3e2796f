/** Each scenario is one run on a settled stage, and returns its figures. */
import { readFileSync } from 'node:fs';
import { setTimeout as sleep } from 'node:timers/promises';
import { parse } from 'yaml';
import type { Daemon } from '../../harness/daemon.ts';
import { countOutput } from '../count-output.ts';
import { type Figure, residentBytes, timeMs } from '../measure.ts';
import { isWhole, observe, type Observed, profile } from './observe.ts';
import type { Stage } from './stage.ts';

export interface Scenario {
  replicas: number;
  /** `ms` replaces the length of a scenario that only lasts. */
  run(stage: Stage, ms?: number): Promise<Figure[]>;
}

const deployment = parse(
  readFileSync(new URL('../../../manifests/hub/deployment.yaml', import.meta.url), 'utf8'),
);
/** Replicas shed uneven load only after they have stood still for a minute. */
const stillMs = 55_000;
const sheddingMs = 15_000;
/** A starved process runs this long between its pauses, which gives it under 3% of a core. */
const sliceMs = 50;
const pausesMs = [500, 1000, 2000, 4000];
const blamingStates: (string | undefined)[] = ['Degraded', 'TunnelDown', 'APIServerDown', 'Offline'];

const steadily = { queryGapMs: 1000, lookGapMs: 2000 };
const lightly = { queryGapMs: 5000, lookGapMs: 2000 };

export const scenarios = {
  adding: {
    replicas: 1,
    async run(stage, ms) {
      const seen = await observe(stage, { ...lightly, afterMs: ms ?? stillMs + sheddingMs }, () =>
        stage.add(),
      );
      const early = seen.closed.filter(({ closedAt }) => closedAt! < seen.startedAt + stillMs).length;
      return [
        { what: `tunnels closed in the first ${stillMs / 1000} s`, value: early, limit: 0 },
        { what: 'tunnels shed after that', value: seen.closed.length - early },
        ...undisturbed(seen),
      ];
    },
  },

  rolling: {
    replicas: 2,
    run: (stage) =>
      replace(stage, async () => {
        // As in a Deployment, the next pod starts while the last one is still stopping.
        const stops = [];
        for (const old of stage.replicas.slice()) {
          await stage.add();
          await sleep(deployment.spec.minReadySeconds * 1000);
          stops.push(stage.remove(old));
        }
        await Promise.all(stops);
      }),
  },

  eviction: {
    replicas: 2,
    run: (stage) => replace(stage, () => Promise.all([stage.remove(stage.replicas[0]!), stage.add()])),
  },

  killing: {
    replicas: 3,
    async run(stage) {
      // The oldest replica holds the most tunnels. Its address stays in the Service throughout.
      const victim = stage.replicas[0]!;
      const seen = await observe(stage, { queryGapMs: 0, lookGapMs: 2000 }, async () => {
        await victim.stop('SIGKILL');
        await Promise.all([stage.add(), sleep(2 * stage.detectionMs)]);
        await stage.remove(victim);
      });
      const elsewhere = new Set(
        seen.before.filter(({ port }) => port !== victim.agentPort).map(({ cluster }) => cluster),
      );
      const missed = seen.answers.flatMap(({ lacking }) => lacking).filter(({ name }) => elsewhere.has(name));
      const wholeAt =
        seen.answers[seen.answers.findLastIndex((answer) => !isWhole(answer)) + 1]?.endedAt ?? Infinity;
      const failed = seen.answers.flatMap(({ failure }) => failure ?? []);
      return [
        {
          what: 'tunnels on the killed replica',
          value: seen.before.filter(({ port }) => port === victim.agentPort).length,
        },
        { what: 'until answers are whole', value: wholeAt - seen.startedAt, unit: 's', limit: 5000 },
        listed('clusters missing with a tunnel elsewhere', missed.map(describe), 0),
        listed('queries without an answer', failed, 0),
        ...unblamed(seen),
      ];
    },
  },

  'starved-hub': { replicas: 2, run: (stage, ms) => starve(stage, stage.replicas[0]!, ms) },

  'starved-agents': { replicas: 1, run: (stage, ms) => starve(stage, stage.swarm, ms) },

  restarting: {
    replicas: 1,
    async run(stage) {
      const replica = stage.replicas[0]!;
      const listening = () => replica.logs().split('the hub is listening').length;
      let stopMs = 0;
      let start: Figure[] = [];
      const seen = await observe(stage, {}, async () => {
        const before = listening();
        stopMs = await timeMs(() => replica.stop());
        start = await profile(stage, { what: '  and the new one to hear them all' }, async () => {
          await replica.start();
          await replica.waitFor('its restart', () => listening() > before);
          await stage.waitForReady();
        });
      });
      return [
        { what: 'from the signal until all are Ready', value: seen.actionMs, unit: 's', limit: 20_000 },
        { what: '  of which the old process took to stop', value: stopMs, unit: 's' },
        ...start,
        ...unblamed(seen),
      ];
    },
  },

  resting: {
    replicas: 1,
    async run(stage, ms = 30_000) {
      const before = await countWrites(stage);
      const seen = await observe(stage, {}, () => sleep(ms));
      return [
        { what: 'hub memory', value: hubBytes(stage), unit: 'MB', limit: 600e6 },
        { what: 'hub CPU', value: seen.hubCores[0]!, unit: 'cores', limit: 0.5 },
        { what: 'writes beside Leases', value: (await countWrites(stage)) - before },
        ...undisturbed(seen),
      ];
    },
  },

  incident: {
    replicas: 2,
    async run(stage) {
      const { clusters, podsEach } = stage;
      const { time, figures } = timeCommands(stage);
      await time('get pods -A', ' web-', clusters * podsEach);
      await time('problems -o json', `"items": ${podsEach}`, clusters, 5000);
      await time('find web-00000-00', 'pod/web-', clusters, 5000);
      return figures();
    },
  },

  scale: {
    replicas: 3,
    async run(stage, ms = 300_000) {
      const { clusters, podsEach } = stage;
      const { time, figures } = timeCommands(stage);
      const seen = await observe(stage, { lookGapMs: 60_000 }, async () => {
        const whole = sleep(ms);
        await sleep(ms / 4);
        await time('clusters', 'member-', clusters, 1000);
        await sleep(ms / 4);
        await time('get pods -A', ' web-', clusters * podsEach, 5000);
        await whole;
      });
      return [
        ...figures(),
        { what: 'memory of the largest replica', value: hubBytes(stage), unit: 'MB' },
        { what: 'CPU of the busiest replica', value: Math.max(...seen.hubCores), unit: 'cores' },
        ...undisturbed(seen),
      ];
    },
  },
} satisfies Record<string, Scenario>;

/** Each command must print its marker `count` times, and exit 0. */
function timeCommands(stage: Stage) {
  const failed: string[] = [];
  const times: Figure[] = [];
  async function time(command: string, marker: string, count: number, limit?: number) {
    const run = () =>
      countOutput(stage.fleet, ['fed', ...command.split(' ')], { marker, count }).catch(
        ({ message }: Error) => failed.push(message),
      );
    times.push(...(await profile(stage, { what: `\`${command}\`, ${count} rows`, limit }, run)));
  }
  return { time, figures: () => [...times, listed('commands that failed', failed, 0)] };
}

async function replace(stage: Stage, action: () => Promise<unknown>): Promise<Figure[]> {
  const seen = await observe(stage, { ...steadily, afterMs: stage.detectionMs }, action);
  return [
    { what: 'until the old replicas have stopped', value: seen.actionMs, unit: 's' },
    { what: 'tunnels moved', value: seen.closed.length },
    ...undisturbed(seen),
  ];
}

/** Pauses a process as a CPU limit on a crowded node does, for stretches of different lengths. */
async function starve(stage: Stage, process: Daemon, ms = 60_000): Promise<Figure[]> {
  const seen = await observe(stage, { ...lightly, afterMs: stage.detectionMs }, async () => {
    const endAt = Date.now() + ms;
    for (let turn = 0; Date.now() < endAt; turn++) {
      process.signal('SIGSTOP');
      await sleep(pausesMs[turn % pausesMs.length]);
      process.signal('SIGCONT');
      await sleep(sliceMs);
    }
  });
  return [{ what: 'tunnels closed', value: seen.closed.length }, ...unblamed(seen)];
}

/** The figures of a scenario that nobody should notice. */
function undisturbed(seen: Observed): Figure[] {
  return [
    listed('changes of state', seen.changes.map(describe), 0),
    { what: 'tunnels closed before a new one was open', value: seen.cut.length, limit: 0 },
    ...answered(seen, 0),
    ...ofSwarm(seen),
  ];
}

/** The figures of a scenario in which the hub may admit doubt, but must not blame a member. */
function unblamed(seen: Observed): Figure[] {
  const blame = [
    ...seen.changes.filter(({ state }) => state !== 'Unknown'),
    ...seen.answers.flatMap(({ lacking }) => lacking).filter(({ reason }) => blamingStates.includes(reason)),
  ];
  return [
    listed('members blamed, in a state or an answer', blame.map(describe), 0),
    listed('changes to Unknown', seen.changes.filter(({ state }) => state === 'Unknown').map(describe)),
    ...answered(seen),
    ...ofSwarm(seen),
  ];
}

function answered({ answers }: Observed, partialLimit?: number): Figure[] {
  if (answers.length === 0) return [];
  const partial = answers.filter((answer) => !isWhole(answer));
  const details = partial.flatMap(({ failure, lacking }) => failure ?? lacking.map(describe));
  return [
    { what: 'queries', value: answers.length },
    { what: '  partial or failed', value: partial.length, limit: partialLimit, details },
    { what: '  wrong', value: answers.filter(({ isWrong }) => isWrong).length, limit: 0 },
    {
      what: '  slowest',
      value: Math.max(...answers.map(({ startedAt, endedAt }) => endedAt - startedAt)),
      unit: 's',
    },
  ];
}

function ofSwarm({ swarm }: Observed): Figure[] {
  return [
    { what: "the swarm's CPU", value: swarm.cores, unit: 'cores' },
    { what: "the swarm's longest loop delay", value: swarm.longestDelayMs, unit: 's' },
  ];
}

function listed(what: string, details: string[], limit?: number): Figure {
  return { what, value: details.length, limit, details };
}

function describe({ state, reason, message }: { state: string; reason?: string; message?: string }): string {
  return `${state} (${reason}): ${message?.replaceAll(/member-\d+/g, 'NAME')}`;
}

function hubBytes({ replicas }: Stage): number {
  return Math.max(...replicas.map(({ pid }) => residentBytes(pid!)));
}

/** Every write that the control plane has served. An access review is a question, and stores nothing. */
async function countWrites({ fleet }: Stage): Promise<number> {
  const lines: string[] = (await fleet.controlPlane.api.get('/metrics')).split('\n');
  return lines
    .filter((line) => /^apiserver_request_total.*verb="(POST|PUT|PATCH|APPLY|DELETE)"/.test(line))
    .filter((line) => !/resource="(leases|subjectaccessreviews)"/.test(line))
    .reduce((sum, line) => sum + Number(line.split(' ').at(-1)), 0);
}
