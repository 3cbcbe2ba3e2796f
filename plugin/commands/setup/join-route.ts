/**
 * The check of a new route to the hub. An agent's pod is ready without the hub, so a wrong URL, CA or proxy passes the
 * rollout. Only the hub can tell whether the new pods have reached it.
 */
import { type MemberCluster, memberClusterType } from '../../../shared/api/member-cluster.ts';
import { agent, fieldManager } from '../../../shared/api/names.ts';
import { intervalMsOf } from '../../../shared/api/settings.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { systemClock } from '../../../shared/base/runtime.ts';
import type { ControlPlane } from '../../client/hub/control-plane.ts';
import { findWorking } from './agent-rollout.ts';
import type { JoinChanges } from './join-flags.ts';
import type { JoinMember } from './join-preflight.ts';
import { type AgentProbe, probeAgent, waitForAgent } from './join-wait.ts';
import { agentSecret } from './manifests.ts';
import { type MemberPlan, openings, renderMember } from './member-manifests.ts';
import { saveObjects } from './rollout.ts';
import { undoOnFailure } from './undo.ts';

const routeSettings = ['hubUrl', 'tunnelUrl', 'httpsProxy', 'ca.crt'] as const;
/** Rights are not rolled back, so the MemberCluster goes on listing the new ones. */
const rights = ['readGroups', ...openings];

interface RouteChange {
  member: JoinMember | undefined;
  stored: MemberCluster | undefined;
  plan: MemberPlan;
  changes: JoinChanges;
  flags: { replace?: boolean; httpsProxy?: string };
}

/**
 * Call this before a join's first write. If the join changes the route of a cluster that is Ready, it returns the check
 * to run after the rollout, which puts the old settings back unless the cluster is Ready again.
 */
export async function prepareRouteCheck(
  plane: ControlPlane,
  { member, stored, plan, changes, flags }: RouteChange,
  timeoutMs: number,
): Promise<(() => Promise<void>) | undefined> {
  if (!member || !stored || flags.replace) return undefined;
  const manifests = renderMember(plan).filter(({ kind }) => kind === 'ConfigMap' || kind === 'DaemonSet');
  const isSame = routeSettings.every((key) => manifests[0]?.data?.[key] === member.installed[key]);
  if ((isSame && flags.httpsProxy === undefined) || !(await findWorking(member.client, manifests)))
    return undefined;
  const probe = probeAgent(plane, plan.name, member.client);
  // A hub that is down cannot judge the new route, which may be the very repair.
  if ((await probe.status().catch(() => undefined))?.state !== 'Ready') return undefined;

  const proxyLogin = flags.httpsProxy === undefined ? [] : [agentSecret(agent.proxySecret, {})];
  const restoreMember = await saveObjects(member.client, [...proxyLogin, ...manifests]);
  const before: Record<string, unknown> = { ...stored.spec };
  const changed = Object.keys(changes.spec).filter((key) => !rights.includes(key));
  const spec = Object.fromEntries(changed.map((key) => [key, before[key] ?? null]));

  async function check(): Promise<void> {
    const { problem } = await waitForAgent(withNewHeartbeat(probe), {
      timeoutMs: timeoutMs + intervalMsOf(plan.interval),
      minVersion: undefined,
      ifBehind: '',
    });
    if (!problem) return;
    const cause = `${problem.reason}: ${problem.message}`;
    throw new FedError('Timeout', `the agent did not reach the hub by its new route (${cause})`);
  }
  const rollBack = (): Promise<string> =>
    Promise.all([
      restoreMember(),
      plane.client.resource(memberClusterType).patch(plan.name, { spec }, { fieldManager }),
    ]).then(
      () => 'it was rolled back, and is returning to the old one',
      (error: unknown) => `it could not be rolled back (${FedError.from(error).message})`,
    );
  return () => undoOnFailure(check, rollBack, 'check the URLs, the CA and the proxy, and repeat join');
}

/** A cluster stays Ready for some seconds on an old pod's last heartbeat. The status is first read once those are gone. */
function withNewHeartbeat(probe: AgentProbe): AgentProbe {
  let since: number | undefined;
  return {
    ...probe,
    async status() {
      since ??= systemClock.now();
      const waitedMs = systemClock.now() - since;
      const status = await probe.status();
      if (status?.state !== 'Ready' || (status.heartbeatAgeMs ?? Infinity) < waitedMs) return status;
      return { ...status, state: 'Unknown', message: 'no new pod has sent a heartbeat' };
    },
  };
}
