import type { Check } from '../../../shared/api/checks.ts';
import { agent } from '../../../shared/api/names.ts';
import type { Runtime } from '../../../shared/base/runtime.ts';
import {
  type CheckOptions,
  checkWatch,
  evaluateClock,
  failed,
  runCheck,
  skipped,
  warned,
} from '../../../shared/diagnose/checks.ts';
import { agentCheckTimeoutMs } from '../../../shared/diagnose/diagnosis.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { builtIn, type ResourceAttributes } from '../../../shared/kube/objects.ts';
import { agentPaths } from '../../../shared/tunnel/messages.ts';
import type { AgentContext } from '../connection/context.ts';
import { HubClient } from '../connection/hub-client.ts';
import { slotNames } from '../election/policy.ts';
import { checkDial } from './check-dial.ts';

type CheckedAgent = Pick<
  AgentContext,
  keyof Runtime | 'deadlines' | 'api' | 'own' | 'identity' | 'timers' | 'route'
>;

/** Runs the member's side of a diagnosis. It uses only the hub's test paths, so it changes no cluster's state. */
export async function runAgentChecks(context: CheckedAgent, signal: AbortSignal): Promise<Check[]> {
  const options = { clock: context.deadlines, timeoutMs: agentCheckTimeoutMs(context.timers), signal };
  const checks = await Promise.all([
    checkDial({ ...context, signal }, options.timeoutMs),
    checkHeartbeatRoute(context, options),
    checkApiServer(context, options),
  ]);
  const skewMs = context.identity.clockSkewMs;
  const clock =
    skewMs === undefined
      ? skipped({ id: 'clock', hop: 'agent' }, 'the hub has not sent its time')
      : evaluateClock('agent', skewMs, "the agent's", "the hub's");
  return [...checks.flat(), clock];
}

async function checkHeartbeatRoute(context: CheckedAgent, options: CheckOptions): Promise<Check> {
  using hub = new HubClient(context);
  const { host } = hub.route.hubUrl;
  const subject = { id: 'heartbeat', hop: 'heartbeat' } as const;
  return await runCheck(subject, `a heartbeat to ${host}`, options, async () => {
    await hub.post(agentPaths.testHeartbeat, () => ({}), options.timeoutMs);
    return `the hub at ${host} accepts a heartbeat on a new connection`;
  });
}

/** Checks the member's API server, as the account that tunnelled requests use. */
async function checkApiServer({ api, own }: CheckedAgent, options: CheckOptions): Promise<Check[]> {
  const { timeoutMs } = options;
  const { host } = api.checks.connection.server;
  const hop = 'api-server';
  const read = await runCheck({ id: 'api-read', hop }, `a read at ${host}`, options, async () => {
    const error = await api.check(api.checks, timeoutMs);
    if (error) throw error;
    return `${host} answers a real read`;
  });
  if (read.status === 'fail') {
    const ids = ['api-watch', 'rbac', 'new-connection'] as const;
    return [read, ...ids.map((id) => skipped({ id, hop }, 'the read failed'))];
  }
  // The other checks get what the read has left of the timeout, but at least a quarter of it.
  const rest = { ...options, timeoutMs: Math.max(timeoutMs - read.durationMs, timeoutMs / 4) };
  const others = await Promise.all([
    checkWatch(api.watches, rest),
    checkRights(api.reads, own, rest),
    runCheck({ id: 'new-connection', hop }, `a new connection to ${host}`, rest, async () => {
      await api.versionOnNewConnection(timeoutMs);
      return `${host} accepts a new connection`;
    }),
  ]);
  return [read, ...others];
}

/** One right from each of the two roles that `join` binds, and the watch that last-known data needs. */
const readRights: ResourceAttributes[] = [
  { verb: 'list', resource: 'pods' },
  { verb: 'watch', resource: 'pods' },
  { verb: 'list', resource: 'nodes' },
];

const leases = { group: 'coordination.k8s.io', resource: 'leases', namespace: agent.namespace };
const leaseRights: ResourceAttributes[] = [
  ...['list', 'watch', 'create'].map((verb) => ({ ...leases, verb })),
  ...slotNames.map((name) => ({ ...leases, verb: 'update', name })),
];

/** Checks the rights of both accounts. Reads work without the Leases, so a missing right to those is only a warning. */
export function checkRights(access: ApiClient, own: ApiClient, options: CheckOptions): Promise<Check> {
  const subject = { id: 'rbac', hop: 'api-server' } as const;
  return runCheck(subject, 'an access review', options, async (signal) => {
    const [toRead, toElect] = await Promise.all([
      deniedRights(access, readRights, signal),
      deniedRights(own, leaseRights, signal),
    ]);
    if (toRead) return failed(subject, 'Forbidden', `${agent.accessAccount} may not ${toRead}`);
    if (toElect)
      return warned(subject, 'Forbidden', `the agent may not ${toElect}, so a lost pod may not be replaced`);
    return `${agent.accessAccount} may read pods and nodes, and the agent may keep its Leases`;
  });
}

async function deniedRights(
  api: ApiClient,
  rights: ResourceAttributes[],
  signal: AbortSignal,
): Promise<string> {
  const reviews = rights.map(async (resourceAttributes) => {
    const { status } = await api
      .resource(builtIn.selfSubjectAccessReviews)
      .create({ spec: { resourceAttributes } }, { signal });
    return status?.allowed ? [] : `${resourceAttributes.verb} ${resourceAttributes.resource}`;
  });
  return [...new Set((await Promise.all(reviews)).flat())].join(', or ');
}
