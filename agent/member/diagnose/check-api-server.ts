import { agent } from '../../../shared/api/names.ts';
import { checkWatch } from '../../../shared/diagnose/check-watch.ts';
import type { Check } from '../../../shared/diagnose/check.ts';
import { attempt, failed, type Patience, skipped } from '../../../shared/diagnose/outcome.ts';
import type { MemberApi } from '../member-api.ts';

/** One right from each of the two roles that `join` binds, and the watch that last-known data needs. */
const expectedRights = [
  { verb: 'list', resource: 'pods' },
  { verb: 'watch', resource: 'pods' },
  { verb: 'list', resource: 'nodes' },
];

/** The member's API server, as the account that tunnelled requests use. */
export async function checkApiServer(api: MemberApi, patience: Patience): Promise<Check[]> {
  const { timeoutMs } = patience;
  const { host } = api.checks.connection.server;
  const hop = 'api-server';
  const read = await attempt({ id: 'api-read', hop }, `a read at ${host}`, patience, async () => {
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
    checkWatch(api.reads, rest),
    checkRights(api, rest),
    attempt({ id: 'new-connection', hop }, `a new connection to ${host}`, rest, async () => {
      await api.versionOnNewConnection(timeoutMs);
      return `${host} accepts a new connection`;
    }),
  ]);
  return [read, ...others];
}

function checkRights({ reads }: MemberApi, patience: Patience): Promise<Check> {
  const subject = { id: 'rbac', hop: 'api-server' } as const;
  return attempt(subject, 'an access review', patience, async (signal) => {
    const reviews = expectedRights.map(async (resourceAttributes) => {
      const { status } = await reads.json<{ status: { allowed: boolean } }>({
        method: 'POST',
        path: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
        body: { spec: { resourceAttributes } },
        signal,
      });
      return status.allowed ? [] : `${resourceAttributes.verb} ${resourceAttributes.resource}`;
    });
    const lacking = (await Promise.all(reviews)).flat();
    if (lacking.length === 0) return `${agent.accessAccount} may read pods and nodes`;
    return failed(subject, 'Forbidden', `${agent.accessAccount} may not ${lacking.join(', or ')}`);
  });
}
