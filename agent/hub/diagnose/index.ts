/**
 * Diagnose: the hub's part in `kubectl fed diagnose`. A cluster's owner tests the tunnel of each active agent, has the
 * agent test the rest, and joins the results into one list of checks.
 *
 * A diagnosis takes a bounded time, and its load on a cluster and on the hub is bounded however many users ask. A
 * cluster that gets no turn is reported from known signals, and marked `NotExamined`. Rights are not checked here.
 */

import pLimit from 'p-limit';
import type { Check } from '../../../shared/api/checks.ts';
import type { LiveClusterList } from '../../../shared/api/member-cluster.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { abortable, type Runtime, Scope, sleep } from '../../../shared/base/runtime.ts';
import { failed } from '../../../shared/diagnose/checks.ts';
import type { ClusterDiagnosis, FleetDiagnosis } from '../../../shared/diagnose/diagnosis.ts';
import type { ClusterEntry, ClusterRegistry } from '../clusters/index.ts';
import type { ClusterHealth } from '../health/index.ts';
import type { AgentLink } from '../links/index.ts';
import { evaluateCluster } from './evaluate.ts';
import { describeAgent, examineAgent, waitForRedial } from './examine-agent.ts';

/** Two examinations of one cluster start at least this far apart, however many users ask. */
const minGapMs = 2000;
/** Each examination costs the hub two TLS handshakes and a payload per agent, so only this many run at once. */
const maxAtOnce = 64;
/** A cluster whose turn does not come in this time is reported from the signals that the hub already has. */
const maxQueueMs = 5000;
/** A cluster has two active agents, and two more during a rollout. */
const maxAgents = 4;

type Diagnoser = (cluster: ClusterHealth, signal: AbortSignal) => Promise<ClusterDiagnosis>;

export function provideDiagnoses(registry: ClusterRegistry, runtime: Runtime): void {
  const diagnose = createDiagnoser(runtime);
  registry.provide('diagnose', async function* ({ health }, _, signal) {
    yield { type: 'diagnosis', diagnosis: await diagnose(health, signal) };
  });
}

/** Callers share an examination that is under way. A finished one is never served again, so no result is old. */
export function createDiagnoser({ clock, signal: stop }: Pick<Runtime, 'clock' | 'signal'>): Diagnoser {
  const running = new Map<ClusterHealth, Promise<ClusterDiagnosis>>();
  const startedAt = new WeakMap<ClusterHealth, number>();
  const inTurn = pLimit(maxAtOnce);

  async function diagnose(cluster: ClusterHealth): Promise<ClusterDiagnosis> {
    await waitForRedial(cluster, () => !isAwaited(cluster), clock, stop);
    const describe = (): Promise<ClusterDiagnosis> =>
      checkAgents(cluster, (link) => describeAgent(link, clock));
    if (cluster.links.all.length === 0) return await describe();
    const restMs = (startedAt.get(cluster) ?? -Infinity) + minGapMs - clock.now();
    if (restMs > 0) await sleep(clock, restMs, stop);
    using queue = new Scope(stop).setDeadline(clock, maxQueueMs, () => 'its turn did not come');
    const turn = inTurn(() => {
      queue.clearDeadline();
      if (queue.signal.aborted) return undefined;
      startedAt.set(cluster, clock.now());
      return checkAgents(cluster, (link) => examineAgent(cluster, link, clock, stop));
    });
    const examined = await abortable(turn, queue.signal).catch((error: unknown) => {
      if (!queue.signal.aborted) throw error;
    });
    return examined ?? (await describe());
  }

  async function diagnoseOwned(cluster: ClusterHealth): Promise<ClusterDiagnosis> {
    const diagnosis = await diagnose(cluster);
    // Its agents were sent away meanwhile, so their silence says nothing about them.
    if (!cluster.isOwned) throw new FedError('Unknown', `${cluster.name} has moved to another replica`);
    return diagnosis;
  }

  return (cluster, signal) => {
    const work = running.get(cluster) ?? diagnoseOwned(cluster).finally(() => running.delete(cluster));
    running.set(cluster, work);
    return abortable(work, signal);
  };
}

/** Whether this replica has just taken the cluster over, and its agents are still on their way from the last owner. */
function isAwaited({ isOwned, isConfirmed, links, status }: ClusterHealth): boolean {
  return isOwned && !isConfirmed && links.all.length === 0 && status.state !== 'Offline';
}

async function checkAgents(
  cluster: ClusterHealth,
  checksOf: (link: AgentLink) => Check[] | Promise<Check[]>,
): Promise<ClusterDiagnosis> {
  const links = cluster.links.all
    .toSorted((a, b) => b.signals.heardAt - a.signals.heardAt)
    .slice(0, maxAgents);
  const nodes = links.map(async (link) => ({ name: link.claims.node, checks: await checksOf(link) }));
  const checked = await Promise.all(nodes);
  return evaluateCluster(cluster.name, cluster.liveStatus, checked);
}

/** Asks the owner of each listed cluster for its diagnosis. The caller has checked the user's rights. */
export async function diagnoseClusters(
  { items, hidden }: LiveClusterList,
  registry: ClusterRegistry,
  signal: AbortSignal,
): Promise<FleetDiagnosis> {
  // In a large fleet not every cluster may get a turn, so those in trouble go first.
  const entries = items
    .toSorted((a, b) => Number(a.status.state === 'Ready') - Number(b.status.state === 'Ready'))
    .flatMap(({ metadata }) => registry.entries.get(metadata.name) ?? []);
  const clusters = await Promise.all(entries.map((entry) => askOwner(entry, signal)));
  return { clusters: clusters.sort((a, b) => (a.name < b.name ? -1 : 1)), hidden };
}

async function askOwner({ member }: ClusterEntry, signal: AbortSignal): Promise<ClusterDiagnosis> {
  try {
    return (await member.ask<{ diagnosis: ClusterDiagnosis }>('diagnose', undefined, signal)).diagnosis;
  } catch (error) {
    if (!hasCode(error, 'Unknown')) throw error;
    return {
      name: member.name,
      state: 'Unknown',
      checks: [failed({ id: 'state', hop: 'hub' }, 'NoOwner', error.message)],
    };
  }
}
