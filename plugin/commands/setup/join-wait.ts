/**
 * Waits until a member runs the agent that `join` has applied. The hub's `Ready` alone proves nothing, since an old pod
 * keeps a cluster Ready while the new ones fail. So every old pod must have stopped first, and then a request must pass
 * through the tunnel.
 */
import { clusterProxyPath } from '../../../shared/api/endpoints.ts';
import type { LiveClusterList, LiveStatus } from '../../../shared/api/member-cluster.ts';
import { agent } from '../../../shared/api/names.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { Semaphore } from '../../../shared/base/limiters.ts';
import { type Clock, sleep, systemClock } from '../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { findCondition } from '../../../shared/kube/objects.ts';
import { isOlder } from '../../client/agent-versions.ts';
import { askHub, type ControlPlane } from '../../client/hub/control-plane.ts';
import { HubTransport } from '../../client/hub/transport.ts';
import { evaluateUpgrade, hashLabel, readRollout, type Rollout } from './agent-rollout.ts';
import { agentLabel } from './manifests.ts';

const pollMs = 2000;
/** The hub may go on naming the version of a pod that has just left, for about as long as it takes to notice a death. */
const versionSettleMs = 15_000;
/** The requests that all the waits together have open at the hub. */
const hubSlots = new Semaphore(8, 1000);

export interface Problem {
  reason: string;
  message: string;
}

export type AgentState = { agentVersion: string | undefined; problem?: Problem };

/** Where a wait gets its facts. */
export interface AgentProbe {
  /** What keeps the DaemonSet from having only new pods. */
  rollout(): Promise<string | undefined>;
  status(): Promise<LiveStatus | undefined>;
  /** Fails unless an agent answers through its tunnel. */
  ping(): Promise<unknown>;
}

interface WaitOptions {
  timeoutMs: number;
  /** An agent that is older than this is not the one that is wanted. */
  minVersion: string | undefined;
  /** The next step for such an agent. */
  ifBehind: string;
  clock?: Clock;
  signal?: AbortSignal;
}

export async function waitForAgent(probe: AgentProbe, options: WaitOptions): Promise<AgentState> {
  const { timeoutMs, clock = systemClock, signal } = options;
  const deadline = clock.now() + timeoutMs;
  let behindUntil = Infinity;
  for (;;) {
    const state = await checkAgent(probe, options).catch(asState);
    const reason = state.problem?.reason;
    behindUntil = reason === 'Behind' ? Math.min(behindUntil, clock.now() + versionSettleMs) : Infinity;
    const leftMs = Math.min(deadline, behindUntil) - clock.now();
    if (!reason || reason === 'Forbidden' || leftMs <= 0) return state;
    await sleep(clock, Math.min(pollMs, leftMs), signal);
    signal?.throwIfAborted();
  }
}

async function checkAgent(probe: AgentProbe, { minVersion, ifBehind }: WaitOptions): Promise<AgentState> {
  const rollout = await probe.rollout();
  if (rollout) return { agentVersion: undefined, problem: { reason: 'NotRolledOut', message: rollout } };
  const {
    state = 'Pending',
    message = 'the hub does not know it yet',
    agentVersion,
  } = (await probe.status()) ?? {};
  if (state !== 'Ready') return { agentVersion, problem: { reason: state, message } };
  await probe.ping();
  if (!minVersion || !isOlder(agentVersion, minVersion)) return { agentVersion };
  const behind = `its agent is ${agentVersion}, and the hub ${minVersion}; ${ifBehind}`;
  return { agentVersion, problem: { reason: 'Behind', message: behind } };
}

/** A failed request may work again before the time is up. */
function asState(error: unknown): AgentState {
  if (!(error instanceof FedError) || error.code === 'Internal') throw error;
  return { agentVersion: undefined, problem: { reason: error.code, message: error.message } };
}

/** Without `member`, the agents run by hand, and there is no rollout to follow. */
export function probeAgent(plane: ControlPlane, name: string, member: ApiClient | undefined): AgentProbe {
  async function inTurn<T>(ask: () => Promise<T>): Promise<T> {
    using _slot = await hubSlots.acquire(systemClock);
    return await ask();
  }
  const query = { selection: JSON.stringify({ include: [name] }), brief: true };
  return {
    rollout: async () => member && (await findRolloutProblem(member)),
    status: () =>
      inTurn(async () => (await askHub<LiveClusterList>(plane, '/clusters', query)).items[0]?.status),
    ping: () => inTurn(() => new HubTransport(plane).json({ path: `${clusterProxyPath(name)}/version` })),
  };
}

async function findRolloutProblem(client: ApiClient): Promise<string | undefined> {
  const problem = evaluateRollout(await readRollout(client, agentLabel.value));
  return problem && `${problem}; see in that context: kubectl -n ${agent.namespace} describe daemonset,pods`;
}

export function evaluateRollout([daemonSet, revisions, pods]: Rollout): string | undefined {
  const { problem } = evaluateUpgrade(daemonSet, revisions, pods, false);
  if (problem) return problem;
  // An old pod that is stopping still holds its tunnel. One on a node that is down is not Ready.
  const running = pods.filter((pod) => findCondition(pod, 'Ready')?.status === 'True');
  const hashes = new Set(running.map(({ metadata }) => metadata.labels?.[hashLabel]));
  return hashes.size > 1 ? 'an old pod still runs' : undefined;
}
