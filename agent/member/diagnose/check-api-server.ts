import type { Check } from '../../../shared/api/checks.ts';
import { type CheckOptions, runCheck, skipped } from '../../../shared/diagnose/check.ts';
import { checkWatch } from '../../../shared/diagnose/common-checks.ts';
import type { AgentContext } from '../agent-context.ts';
import { checkRights } from './check-rights.ts';

/** The member's API server, as the account that tunnelled requests use. */
export async function checkApiServer(
  { api, own }: Pick<AgentContext, 'api' | 'own'>,
  patience: CheckOptions,
): Promise<Check[]> {
  const { timeoutMs } = patience;
  const { host } = api.checks.connection.server;
  const hop = 'api-server';
  const read = await runCheck({ id: 'api-read', hop }, `a read at ${host}`, patience, async () => {
    const error = await api.check(api.checks, timeoutMs);
    if (error) throw error;
    return `${host} answers a real read`;
  });
  if (read.status === 'fail') {
    const ids = ['api-watch', 'rbac', 'new-connection'] as const;
    return [read, ...ids.map((id) => skipped({ id, hop }, 'the read failed'))];
  }
  // All of these together have one time limit.
  const rest = { ...patience, timeoutMs: Math.max(timeoutMs - read.durationMs, timeoutMs / 4) };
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
