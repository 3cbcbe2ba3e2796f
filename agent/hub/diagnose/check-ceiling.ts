import pLimit from 'p-limit';
import type { Check } from '../../../shared/api/checks.ts';
import { type MemberCluster, servesData } from '../../../shared/api/member-cluster.ts';
import { agent } from '../../../shared/api/names.ts';
import type { Runtime } from '../../../shared/base/runtime.ts';
import { runCheck, skipped, warned } from '../../../shared/diagnose/checks.ts';
import { builtIn } from '../../../shared/kube/objects.ts';
import { ResourceClient } from '../../../shared/kube/resource-client.ts';
import { rawTransport } from '../../../shared/kube/transport.ts';
import type { ClusterEntry } from '../clusters/index.ts';

const subject = { id: 'ceiling', hop: 'api-server' } as const;
/** This is within the time that the agent's own checks may take, beside which it runs. */
const timeoutMs = 4000;
const concurrentReviews = 8;
const maxAnswerBytes = 64 << 10;

/** One right of each role, which the other role lacks. */
const telltales = {
  edit: { verb: 'delete', resource: 'pods' },
  debug: { verb: 'patch', resource: 'pods', subresource: 'ephemeralcontainers' },
};

function declaredIn({ spec }: MemberCluster): { role: keyof typeof telltales; namespace: string }[] {
  return [
    ...(spec?.editNamespaces ?? []).map((namespace) => ({ role: 'edit' as const, namespace })),
    ...(spec?.debugNamespaces ?? []).map((namespace) => ({ role: 'debug' as const, namespace })),
  ];
}

/**
 * Checks that the member still opens its edit and debug namespaces: a namespace that is made anew has lost its binding.
 * Reads work without them, so it only warns, and it leaves the faults of the route to the other checks.
 */
export async function checkCeiling(
  { object, member, health }: ClusterEntry,
  { clock, signal }: Pick<Runtime, 'clock' | 'signal'>,
): Promise<Check[]> {
  const declared = declaredIn(object);
  if (declared.length === 0 || !servesData(health.status.state)) return [];
  const check = await runCheck(subject, 'an access review', { clock, timeoutMs, signal }, async (stop) => {
    const options = { clock, timeoutMs, maxAnswerBytes, signal: stop };
    const transport = rawTransport((request, until) => member.request(request, until), options);
    const reviews = new ResourceClient(transport, builtIn.selfSubjectAccessReviews);
    const answers = await pLimit(concurrentReviews).map(declared, async ({ role, namespace }) => {
      const { status } = await reviews.create({
        spec: { resourceAttributes: { ...telltales[role], namespace } },
      });
      return status?.allowed ? [] : [`${role} in ${namespace}`];
    });
    const closed = answers.flat();
    if (closed.length === 0) return `${agent.accessAccount} has its rights in each edit and debug namespace`;
    return warned(
      subject,
      'Forbidden',
      `despite the MemberCluster, ${agent.accessAccount} may not ${closed.join(', ')}`,
    );
  });
  return [check.status === 'fail' ? skipped(subject, check.message) : check];
}
