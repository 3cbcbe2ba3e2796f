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
import { type ClusterDiagnosis, type FleetDiagnosis, inOrder } from '../../../shared/diagnose/diagnosis.ts';
import type { ClusterEntry, ClusterRegistry } from '../clusters/index.ts';
import { type ClusterHealth, isSilent } from '../health/index.ts';
import { addressOf, type AgentView, type LinkHost, type Route, type TunnelAddress } from '../links/index.ts';
import { firstRecord, type Peers } from '../peers/index.ts';
import { checkCeiling } from './check-ceiling.ts';
import { checkTunnel } from './check-tunnel.ts';
import { blameOurselves, blameRoute, evaluateCluster, hasSilentAgent, hasUnseenTunnel } from './evaluate.ts';
import { describeAgent, examineAgent, type Examiner, waitForRedial } from './examine-agent.ts';

/** Two examinations of one cluster start at least this far apart, however many users ask. */
const minGapMs = 2000;
/** Each examination costs the hub two TLS handshakes and a payload per agent, so only this many run at once. */
const maxAtOnce = 64;
/** A cluster whose turn does not come in this time is reported from the signals that the hub already has. */
const maxQueueMs = 5000;
/** A cluster has two active agents, and two more during a rollout. */
const maxAgents = 4;

type Diagnoser = (entry: ClusterEntry, signal: AbortSignal) => Promise<ClusterDiagnosis>;

export function provideDiagnoses(
  registry: ClusterRegistry,
  peers: Peers,
  host: LinkHost,
  runtime: Runtime,
): void {
  const { clock, signal: stop } = runtime;
  peers.provide('check-tunnel', async function* ({ input }, signal) {
    yield { type: 'checks', checks: await checkTunnel(host.tunnelAt(input as TunnelAddress), clock, signal) };
  });
  async function checkRoute({ links }: ClusterHealth, route: Route | undefined): Promise<[Check, Check]> {
    try {
      if (route) {
        const call = { service: 'check-tunnel', cluster: links.key, input: addressOf(links.key, route) };
        const answer = peers.call(route.holder?.replica ?? peers.membership.self, call, stop);
        return (await firstRecord<{ checks: [Check, Check] }>(answer)).checks;
      }
    } catch (error) {
      if (!hasCode(error, 'Unknown', 'TunnelDown')) throw error;
    }
    return await checkTunnel(undefined, clock, stop);
  }
  const diagnose = createDiagnoser({ host, clock, signal: stop, checkRoute });
  peers.provide('diagnose', async function* ({ cluster = '' }, signal) {
    const entry = registry.entries.get(cluster);
    if (!entry) throw new FedError('Unknown', `hub replica ${peers.membership.self.name} does not know it`);
    yield { type: 'diagnosis', diagnosis: await diagnose(entry, signal) };
  });
}

/** Callers share an examination that is under way. A finished one is never served again, so no result is old. */
function createDiagnoser(examiner: Examiner): Diagnoser {
  const { clock, signal: stop } = examiner;
  const running = new Map<ClusterHealth, Promise<ClusterDiagnosis>>();
  const startedAt = new WeakMap<ClusterHealth, number>();
  const inTurn = pLimit(maxAtOnce);

  async function diagnose(entry: ClusterEntry): Promise<ClusterDiagnosis> {
    const cluster = entry.health;
    await waitForRedial(cluster, () => !isAwaited(cluster), examiner);
    const describe = (): Promise<ClusterDiagnosis> =>
      checkAgents(cluster, (view) => describeAgent(view, clock));
    if (cluster.links.agents.length === 0) return await describe();
    const restMs = (startedAt.get(cluster) ?? -Infinity) + minGapMs - clock.now();
    if (restMs > 0) await sleep(clock, restMs, stop);
    using queue = new Scope(stop).setDeadline(clock, maxQueueMs, () => 'its turn did not come');
    const turn = inTurn(async () => {
      queue.clearDeadline();
      if (queue.signal.aborted) return undefined;
      startedAt.set(cluster, clock.now());
      const [diagnosis, ceiling] = await Promise.all([
        checkAgents(cluster, (view) => examineAgent(cluster, view, examiner)),
        checkCeiling(entry, examiner),
      ]);
      return { ...diagnosis, checks: inOrder([...diagnosis.checks, ...ceiling]) };
    });
    const examined = await abortable(turn, queue.signal).catch((error: unknown) => {
      if (!queue.signal.aborted) throw error;
    });
    return examined ?? (await describe());
  }

  return (entry, signal) => {
    const cluster = entry.health;
    const work = running.get(cluster) ?? diagnose(entry).finally(() => running.delete(cluster));
    running.set(cluster, work);
    return abortable(work, signal);
  };
}

/** Whether the cluster's agents may still be on their way from a replica that has stopped. */
function isAwaited({ isConfirmed, links, status }: ClusterHealth): boolean {
  return !isConfirmed && links.agents.length === 0 && status.state !== 'Offline';
}

async function checkAgents(
  cluster: ClusterHealth,
  checksOf: (view: AgentView) => Check[] | Promise<Check[]>,
): Promise<ClusterDiagnosis> {
  const agents = cluster.links.agents.toSorted((a, b) => b.heardAt - a.heardAt).slice(0, maxAgents);
  const nodes = agents.map(async (view) => ({ name: view.claims.node, checks: await checksOf(view) }));
  const checked = await Promise.all(nodes);
  const diagnosis = evaluateCluster(cluster.name, cluster.liveStatus, checked);
  // An agent that was heard until lately may be talking to a replica that this one does not hear.
  const isNewSilence = !isSilent(cluster.status) && hasSilentAgent(diagnosis);
  const cause =
    cluster.overload ?? (isNewSilence || hasUnseenTunnel(diagnosis) ? cluster.unheardCause : undefined);
  return cause ? blameOurselves(diagnosis, cause) : diagnosis;
}

/** Asks the owner of each listed cluster for its diagnosis. The caller has checked the user's rights. */
export async function diagnoseClusters(
  { items, hidden }: LiveClusterList,
  registry: ClusterRegistry,
  peers: Peers,
  signal: AbortSignal,
): Promise<FleetDiagnosis> {
  // In a large fleet not every cluster may get a turn, so those in trouble go first.
  const worstFirst = items.toSorted(
    (a, b) => Number(a.status.state === 'Ready') - Number(b.status.state === 'Ready'),
  );
  const clusters = await Promise.all(
    worstFirst.map(async ({ metadata: { name } }) =>
      blameRoute(await askOwner(name, peers, signal), registry.entries.get(name)?.health.unheardCause),
    ),
  );
  return { clusters: clusters.sort((a, b) => (a.name < b.name ? -1 : 1)), hidden };
}

/** The owner examines a cluster, so that the limits hold across replicas. If it does not answer, the next one does. */
async function askOwner(name: string, peers: Peers, signal: AbortSignal): Promise<ClusterDiagnosis> {
  let message = '';
  for (const replica of peers.answering(name)) {
    try {
      const answer = peers.call(replica, { service: 'diagnose', cluster: name }, signal);
      return (await firstRecord<{ diagnosis: ClusterDiagnosis }>(answer)).diagnosis;
    } catch (error) {
      if (!hasCode(error, 'Unknown')) throw error;
      ({ message } = error);
    }
  }
  return { name, state: 'Unknown', checks: [failed({ id: 'state', hop: 'hub' }, 'NoOwner', message)] };
}
