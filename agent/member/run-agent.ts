import { outcomeLogger } from '../../shared/base/runtime.ts';
import { faultOf, type Report } from '../../shared/tunnel/messages.ts';
import type { AgentContext } from './agent-context.ts';
import { ApiCheck } from './api-check.ts';
import { Heartbeat } from './heartbeat.ts';
import { TunnelHolder } from './tunnel-holder.ts';

/** Holds the tunnel and sends heartbeats beside it, until the signal aborts. Neither waits for the other. */
export async function runAgent(
  parts: Omit<AgentContext, 'report'>,
  onHolder: (holder: TunnelHolder) => void,
): Promise<void> {
  const context: AgentContext = { ...parts, report };
  const check = new ApiCheck(context);
  const holder = new TunnelHolder(context);
  onHolder(holder);
  const heartbeat = new Heartbeat(context, () => holder.hurry());
  const tests = [holder, heartbeat, check].map(({ newConnections }) => newConnections);

  function report(): Report {
    const blocked = tests.find((test) => test.blocked)?.blocked;
    return {
      check: check.latest,
      blocked: blocked && faultOf(blocked),
      dial: holder.error && faultOf(holder.error),
      kubernetesVersion: check.kubernetesVersion,
    };
  }

  const observing = context.observer.run(outcomeLogger(context.log, 'observing the API server'));
  // If it fails, the test of new connections asks again.
  await check.readVersion().catch(() => {});
  const { clock, timers, signal } = context;
  await Promise.all([
    observing,
    heartbeat.run(check),
    holder.run(heartbeat),
    ...tests.map((test) => test.run(clock, timers, () => heartbeat.testEveryMs, signal)),
  ]);
}
