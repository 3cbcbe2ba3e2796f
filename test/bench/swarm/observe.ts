/**
 * What users and agents saw while a scenario ran. No count rests on one witness: changes of state come from every
 * replica's log, from the clusters' histories and from the live list, answers from the plugin's own output, and tunnels
 * from the agents' sockets.
 */
import { setTimeout as sleep } from 'node:timers/promises';
import type { Health } from '../../../shared/api/member-cluster.ts';
import type { ClusterCoverage } from '../../../shared/fleet/coverage.ts';
import type { TunnelRecord } from '../../harness/start-swarm.ts';
import { cpuMs, type Figure, timeMs } from '../measure.ts';
import type { Stage } from './stage.ts';

export interface Answer {
  /** Wall times. */
  startedAt: number;
  endedAt: number;
  /** The clusters that were not fresh. */
  lacking: ClusterCoverage[];
  /** Why there was no answer at all. */
  failure?: string;
  /** It claimed more than it held, or its exit code did. */
  isWrong: boolean;
}

export interface Observed {
  startedAt: number;
  /** The time of the action alone. */
  actionMs: number;
  answers: Answer[];
  /** Each state other than Ready that a cluster had, once for each reason. */
  changes: (Health & { cluster: string })[];
  /** The tunnels that were open at the start. */
  before: TunnelRecord[];
  closed: TunnelRecord[];
  /** The closed tunnels whose cluster had no other one open at that moment. */
  cut: TunnelRecord[];
  swarm: { cores: number; longestDelayMs: number };
  /** Of the replicas that ran throughout. */
  hubCores: number[];
}

interface Options {
  /** The pause between two queries. Without it, none is made. */
  queryGapMs?: number;
  /** The pause between two looks at the live list. Without it, none is taken. */
  lookGapMs?: number;
  /** How long to go on after the action, for verdicts that come late. */
  afterMs?: number;
}

export const isWhole = ({ lacking, failure }: Answer) => lacking.length === 0 && failure === undefined;

export async function observe(
  stage: Stage,
  options: Options,
  action: () => Promise<unknown>,
): Promise<Observed> {
  const { fleet, swarm } = stage;
  const histories = await stage.list('?history');
  const newest = new Map(
    histories.map(({ metadata, status }) => [metadata.name, status.history?.at(-1)?.at ?? '']),
  );
  const logged = new Map(fleet.hub.replicas.map((replica) => [replica, replica.logs().length]));
  const before = (await swarm.takeStats()).tunnels.filter(({ closedAt }) => closedAt === undefined);
  const cpuBefore = new Map([swarm, ...stage.replicas].map(({ pid }) => [pid, cpuMs(pid!)]));
  const startedAt = Date.now();

  const changes = new Map<string, Observed['changes'][number]>();
  function see(cluster: string, { state, reason, message }: Health): void {
    if (state !== 'Ready') changes.set(`${cluster} ${state} ${reason}`, { cluster, state, reason, message });
  }
  const answers: Answer[] = [];
  const done = new AbortController();
  async function repeat(gapMs: number | undefined, work: () => Promise<unknown>): Promise<void> {
    while (gapMs !== undefined && !done.signal.aborted) {
      await work();
      await sleep(gapMs, undefined, { signal: done.signal }).catch(() => {});
    }
  }
  async function look(): Promise<void> {
    // A look that fails shows no state. The queries count such failures.
    for (const { metadata, status } of await stage.list().catch(() => [])) see(metadata.name, status);
  }
  async function act(): Promise<number> {
    await action();
    const actionMs = Date.now() - startedAt;
    await sleep(options.afterMs ?? 0);
    return actionMs;
  }
  const [actionMs] = await Promise.all([
    act().finally(() => done.abort()),
    repeat(options.queryGapMs, async () => answers.push(await query(stage))),
    repeat(options.lookGapMs, look),
  ]);

  const dead = [swarm, ...stage.replicas].find(({ pid }) => pid === undefined);
  if (dead) throw new Error(`a process has crashed:\n${dead.tail(30)}`);
  const coresOf = (pid?: number) => (cpuMs(pid!) - cpuBefore.get(pid)!) / (Date.now() - startedAt);
  const hubCores = stage.replicas.filter(({ pid }) => cpuBefore.has(pid)).map(({ pid }) => coresOf(pid));
  const cores = coresOf(swarm.pid);
  const { tunnels, longestDelayMs } = await swarm.takeStats();
  for (const { metadata, status } of await stage.list('?history')) {
    const since = newest.get(metadata.name)!;
    for (const change of [status, ...status.history!.filter(({ at }) => at > since)])
      see(metadata.name, change);
  }
  for (const replica of fleet.hub.replicas) {
    const lines = replica.logs().slice(logged.get(replica)).split('\n').slice(0, -1);
    for (const line of lines.filter((text) => text.startsWith('{') && text.includes('"state":'))) {
      const { cluster, state, reason, msg } = JSON.parse(line);
      see(cluster, { state, reason, message: msg });
    }
  }
  const closed = tunnels.filter(({ closedAt = 0 }) => closedAt >= startedAt);
  const cut = closed.filter(({ cluster, closedAt: at = 0 }) =>
    tunnels.every(
      (other) => other.cluster !== cluster || other.openedAt > at || (other.closedAt ?? Infinity) <= at,
    ),
  );
  const seen = { answers, changes: [...changes.values()], before, closed, cut };
  return { startedAt, actionMs, ...seen, swarm: { cores, longestDelayMs }, hubCores };
}

/** The time of some work, and the processor time that each part used meanwhile. */
export async function profile(
  { fleet, swarm, replicas }: Stage,
  figure: Pick<Figure, 'what' | 'limit'>,
  work: () => Promise<unknown>,
): Promise<Figure[]> {
  const sum = (daemons: { pid?: number }[]) =>
    daemons.reduce((ms, { pid }) => ms + (pid ? cpuMs(pid) : 0), 0);
  const read = () =>
    Object.entries({
      commands: cpuMs(process.pid, 'children'),
      hubs: sum(replicas),
      'the swarm': sum([swarm]),
      'the control plane': sum([fleet.controlPlane.apiServer, fleet.etcd.process]),
    });
  const before = read();
  const value = await timeMs(work);
  const parts = read().map(([part, ms], index) => ({
    what: `    processor time of ${part}`,
    value: ms - before[index]![1],
  }));
  return [{ ...figure, value }, ...parts].map((one) => ({ ...one, unit: 's' }));
}

/** Every simulated member has one namespace. */
async function query({ fleet, clusters }: Stage): Promise<Answer> {
  const startedAt = Date.now();
  const { code, stdout, stderr } = await fleet.fed(['get', 'namespaces', '-o', 'json']);
  const times = { startedAt, endedAt: Date.now() };
  let list: { items: unknown[]; coverage: { clusters: ClusterCoverage[] } };
  try {
    list = JSON.parse(stdout);
  } catch {
    return { ...times, lacking: [], failure: stderr.trim(), isWrong: code === 0 };
  }
  const covered = list.coverage.clusters;
  const lacking = covered.filter(({ state }) => state !== 'fresh');
  const present = covered.filter(({ state }) => state !== 'missing').length;
  const isWrong =
    covered.length !== clusters || list.items.length !== present || (code === 0 && lacking.length > 0);
  return {
    ...times,
    lacking,
    failure: code !== 0 && lacking.length === 0 ? stderr.trim() : undefined,
    isWrong,
  };
}
