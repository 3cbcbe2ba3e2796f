import type { Check } from '../../../shared/api/checks.ts';
import { agent } from '../../../shared/api/names.ts';
import { type CheckOptions, failed, runCheck, warned } from '../../../shared/diagnose/check.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { placeNames } from '../election/place.ts';

interface Right {
  verb: string;
  resource: string;
  name?: string;
}

/** One right from each of the two roles that `join` binds, and the watch that last-known data needs. */
const readRights: Right[] = [
  { verb: 'list', resource: 'pods' },
  { verb: 'watch', resource: 'pods' },
  { verb: 'list', resource: 'nodes' },
];

const leases = { group: 'coordination.k8s.io', resource: 'leases', namespace: agent.namespace };
const leaseRights: Right[] = [
  ...['list', 'watch', 'create'].map((verb) => ({ ...leases, verb })),
  ...placeNames.map((name) => ({ ...leases, verb: 'update', name })),
];

/** The rights of both accounts. Reads go on without the Leases, so their lack is only a warning. */
export function checkRights(access: ApiClient, own: ApiClient, patience: CheckOptions): Promise<Check> {
  const subject = { id: 'rbac', hop: 'api-server' } as const;
  return runCheck(subject, 'an access review', patience, async (signal) => {
    const [toRead, toElect] = await Promise.all([
      lacking(access, readRights, signal),
      lacking(own, leaseRights, signal),
    ]);
    if (toRead) return failed(subject, 'Forbidden', `${agent.accessAccount} may not ${toRead}`);
    if (toElect)
      return warned(subject, 'Forbidden', `the agent may not ${toElect}, so a lost pod may not be replaced`);
    return `${agent.accessAccount} may read pods and nodes, and the agent may keep its Leases`;
  });
}

async function lacking(api: ApiClient, rights: Right[], signal: AbortSignal): Promise<string> {
  const reviews = rights.map(async (resourceAttributes) => {
    const { status } = await api.json<{ status: { allowed: boolean } }>({
      method: 'POST',
      path: '/apis/authorization.k8s.io/v1/selfsubjectaccessreviews',
      body: { spec: { resourceAttributes } },
      signal,
    });
    return status.allowed ? [] : `${resourceAttributes.verb} ${resourceAttributes.resource}`;
  });
  return [...new Set((await Promise.all(reviews)).flat())].join(', or ');
}
