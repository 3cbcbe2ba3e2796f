import { faultOf, type ProbeAnswer } from '../../shared/tunnel/messages.ts';
import type { AgentContext } from './agent-context.ts';

/** One real read, on the connections that the hub's own reads use. */
export async function answerProbe({ api, clock, timers }: AgentContext): Promise<ProbeAnswer> {
  const startedAt = clock.now();
  const error = await api.check(api.reads, timers.checkTimeoutMs);
  return { readMs: clock.now() - startedAt, fault: error && faultOf(error) };
}
