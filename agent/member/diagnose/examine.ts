import type { Check } from '../../../shared/api/checks.ts';
import type { Runtime } from '../../../shared/base/runtime.ts';
import { type CheckOptions, runCheck, skipped } from '../../../shared/diagnose/check.ts';
import { evaluateClock } from '../../../shared/diagnose/common-checks.ts';
import { agentCheckTimeoutMs } from '../../../shared/diagnose/diagnosis.ts';
import { agentPaths } from '../../../shared/tunnel/messages.ts';
import type { AgentContext } from '../agent-context.ts';
import { HubClient } from '../hub-client.ts';
import { checkApiServer } from './check-api-server.ts';
import { checkDial } from './check-dial.ts';

export type Examinee = Pick<AgentContext, keyof Runtime | 'api' | 'own' | 'identity' | 'timers' | 'route'>;

/** The member's side of a diagnosis. To the hub it uses only the test paths, so it changes no cluster's state. */
export async function examine(agent: Examinee, signal: AbortSignal): Promise<Check[]> {
  const patience = { clock: agent.clock, timeoutMs: agentCheckTimeoutMs(agent.timers), signal };
  const checks = await Promise.all([
    checkDial(agent, patience),
    checkHeartbeatRoute(agent, patience),
    checkApiServer(agent, patience),
  ]);
  const skewMs = agent.identity.clockSkewMs;
  const clock =
    skewMs === undefined
      ? skipped({ id: 'clock', hop: 'agent' }, 'the hub has not told its time')
      : evaluateClock('agent', skewMs, "the agent's", "the hub's");
  return [...checks.flat(), clock];
}

async function checkHeartbeatRoute(agent: Examinee, patience: CheckOptions): Promise<Check> {
  using hub = new HubClient(agent.route(), agent.identity, agent);
  const { host } = hub.route.hubUrl;
  return await runCheck(
    { id: 'heartbeat', hop: 'heartbeat' },
    `a heartbeat to ${host}`,
    patience,
    async () => {
      await hub.post(agentPaths.testHeartbeat, () => ({}), patience.timeoutMs);
      return `the hub at ${host} accepts a heartbeat on a new connection`;
    },
  );
}
