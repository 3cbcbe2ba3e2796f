import pLimit from 'p-limit';
import type { LiveClusterList } from '../../../shared/api/member-cluster.ts';
import { sleep } from '../../../shared/base/clock.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import type { Runtime } from '../../../shared/base/runtime.ts';
import { abortable, Scope } from '../../../shared/base/scope.ts';
import { failed } from '../../../shared/diagnose/check.ts';
import type { ClusterDiagnosis, FleetDiagnosis } from '../../../shared/diagnose/diagnosis.ts';
import type { ClusterEntry } from '../clusters/entry.ts';
import type { ClusterRegistry } from '../clusters/registry.ts';
import type { ClusterHealth } from '../health/cluster-health.ts';
import type { AgentLink } from '../links/agent-link.ts';
import { evaluateCluster } from './evaluate.ts';
import { examineAgent, recallAgent, redialWaitMs } from './examine-agent.ts';

/** Between the starts of two examinations of one cluster, however many users ask. */
const minGapMs = 2000;
/** For the whole hub. Each costs it two TLS handshakes and a payload for each agent. */
const maxAtOnce = 64;
/** A cluster whose turn does not come in this time is judged by what the hub knows already. */
const maxQueueMs = 5000;
/** Two are active, and two more during a rollout. */
const maxAgents = 4;

/** Provides the owner's side of `diagnoseClusters`. */
export function provideDiagnoses(registry: ClusterRegistry, runtime: Runtime): void {
  const diagnose = createDiagnoser(runtime);
  registry.provide('diagnose', async function* ({ health }, _, signal) {
    yield { type: 'diagnosis', diagnosis: await diagnose(health, signal) };
  });
}

/** The hub's whole part in diagnosing one cluster. It checks no rights, and its result is plain JSON. */
export type Diagnoser = (cluster: ClusterHealth, signal: AbortSignal) => Promise<ClusterDiagnosis>;

/** Callers share an examination that is under way. A finished one is never served again, so no result is old. */
export function createDiagnoser({ clock, signal: stop }: Pick<Runtime, 'clock' | 'signal'>): Diagnoser {
  const running = new Map<ClusterHealth, Promise<ClusterDiagnosis>>();
  const startedAt = new WeakMap<ClusterHealth, number>();
  const inTurn = pLimit(maxAtOnce);

  async function examine(cluster: ClusterHealth): Promise<ClusterDiagnosis> {
    startedAt.set(cluster, clock.now());
    const nodes = await Promise.all(
      activeLinks(cluster).map(async (link) => ({
        name: link.claims.node,
        checks: await examineAgent(cluster, link, clock, stop),
      })),
    );
    return evaluateCluster(cluster.name, cluster.liveStatus, nodes);
  }

  function recall(cluster: ClusterHealth): ClusterDiagnosis {
    const nodes = activeLinks(cluster).map((link) => ({
      name: link.claims.node,
      checks: recallAgent(link, clock),
    }));
    return evaluateCluster(cluster.name, cluster.liveStatus, nodes);
  }

  async function diagnose(cluster: ClusterHealth): Promise<ClusterDiagnosis> {
    if (isAwaited(cluster)) {
      using wait = new Scope(stop);
      cluster.changes.listen(() => isAwaited(cluster) || wait.abort(), wait.signal);
      await sleep(clock, redialWaitMs, wait.signal);
    }
    if (cluster.links.all.length === 0) return recall(cluster);
    const restMs = (startedAt.get(cluster) ?? -Infinity) + minGapMs - clock.now();
    if (restMs > 0) await sleep(clock, restMs, stop);
    using queue = new Scope(stop).setDeadline(clock, maxQueueMs, () => 'its turn did not come');
    const turn = inTurn(() => {
      queue.clearDeadline();
      return queue.signal.aborted ? undefined : examine(cluster);
    });
    const examined = await abortable(turn, queue.signal).catch((error: unknown) => {
      if (!queue.signal.aborted) throw error;
    });
    return examined ?? recall(cluster);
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

/** This replica has just taken it over, and its agents are on their way from the last one. */
function isAwaited({ isOwned, isConfirmed, links, status }: ClusterHealth): boolean {
  return isOwned && !isConfirmed && links.all.length === 0 && status.state !== 'Offline';
}

function activeLinks({ links }: ClusterHealth): AgentLink[] {
  return links.all.toSorted((a, b) => b.signals.heardAt - a.signals.heardAt).slice(0, maxAgents);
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
