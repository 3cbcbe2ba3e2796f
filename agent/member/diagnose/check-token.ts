import type { Check } from '../../../shared/api/checks.ts';
import { agent } from '../../../shared/api/names.ts';
import { tokenIdOf } from '../../../shared/api/reusable-token.ts';
import { hasCode } from '../../../shared/base/errors.ts';
import { failedWith } from '../../../shared/diagnose/checks.ts';
import { agentCheckTimeoutMs } from '../../../shared/diagnose/diagnosis.ts';
import { agentPaths } from '../../../shared/tunnel/messages.ts';
import type { AgentContext } from '../connection/context.ts';
import { HubClient } from '../connection/hub-client.ts';
import { readJoinToken } from '../local/settings.ts';

type Caller = Pick<AgentContext, 'own' | 'route' | 'identity' | 'deadlines' | 'timers' | 'signal'>;

/**
 * Explains a rejected key by asking the hub about the member's reusable token, which spends no use. A cluster that such
 * a token fails to enrol has no status on the control plane, so only the member can show the cause.
 */
export async function explainByToken(caller: Caller, rejection: Check): Promise<Check> {
  const token = await readJoinToken(caller.own).catch(() => undefined);
  const id = token && tokenIdOf(token);
  if (!id) return rejection;
  using hub = new HubClient(caller);
  const body = (): object => ({ token, publicKey: caller.identity.publicKey });
  try {
    await hub.post(agentPaths.testJoin, body, agentCheckTimeoutMs(caller.timers));
    return {
      ...rejection,
      message: `the hub would accept reusable token ${id}, but no agent has joined with it yet`,
      remedy: `see the agent's log: kubectl logs -n ${agent.namespace} ds/fed-agent`,
    };
  } catch (error) {
    // The other checks report a route that fails.
    if (!hasCode(error, 'TokenRejected', 'NameTaken', 'AlreadyJoined')) return rejection;
    const check = failedWith(rejection, error);
    const [, message = check.message, remedy = check.remedy] = /^(.*?); (.*)$/s.exec(error.message) ?? [];
    return { ...check, message, remedy, durationMs: rejection.durationMs };
  }
}
