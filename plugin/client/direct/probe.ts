import { json } from 'node:stream/consumers';
import { apiVersion } from '../../../shared/api/names.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { Scope } from '../../../shared/base/runtime.ts';
import { reasonOf } from '../../../shared/fleet/coverage.ts';
import { getWithRetry, type Reader } from '../../../shared/member/reader.ts';
import { type ClusterList, type ClusterStatus, statesOfContexts } from '../fleet/selected-fleet.ts';
import { type Duplicates, kubeSystemPath } from './duplicates.ts';
import { contextFailure, type ContextMember } from './member.ts';

export async function probeContexts(duplicates: Duplicates, timeoutMs: number): Promise<ClusterList> {
  duplicates.prepare(duplicates.contexts, timeoutMs);
  const probed = await Promise.all(
    duplicates.contexts.map(async (context) => ({ context, status: await probeContext(context, timeoutMs) })),
  );
  const ready = probed.filter(({ status }) => status.state === 'Ready').map(({ context }) => context);
  await duplicates.compare(ready, timeoutMs);
  const items: ClusterList['items'] = [];
  for (const { context, status } of probed) {
    if (duplicates.isRepeat(context)) continue;
    duplicates.warnOfAliases(context);
    duplicates.warnOfDoubt(context);
    items.push({ apiVersion, kind: 'MemberCluster', metadata: { name: context.name }, status });
  }
  return { items, hidden: 0 };
}

async function probeContext(context: ContextMember, timeoutMs: number): Promise<ClusterStatus> {
  const late = (waited: string): string => `no answer in ${waited}; --request-timeout waits longer`;
  using scope = new Scope().setDeadline(context.clock, timeoutMs, late);
  let kubernetesVersion: string | undefined;
  try {
    const reader = context.reader(0, scope.signal);
    // This comes first so that the round trip has no handshake in it.
    const { gitVersion } = await get(reader, '/version');
    if (typeof gitVersion !== 'string') throw notKubernetes();
    kubernetesVersion = gitVersion;
    return { ...(await timedRead(reader)), kubernetesVersion };
  } catch (failure) {
    const error = contextFailure(failure);
    const reason = reasonOf(error);
    return {
      state: statesOfContexts[reason] ?? 'Unknown',
      reason,
      message: error.message,
      kubernetesVersion,
    };
  }
}

async function timedRead(reader: Reader): Promise<ClusterStatus> {
  async function time(path: string, kind: string): Promise<number> {
    const startedAt = reader.clock.now();
    if ((await get(reader, path)).kind !== kind) throw notKubernetes();
    return reader.clock.now() - startedAt;
  }
  try {
    // Unlike `/version` and `/readyz`, this is read from etcd.
    const roundTripMs = await time(kubeSystemPath, 'Namespace');
    return { state: 'Ready', reason: '', message: '', roundTripMs };
  } catch (error) {
    if (!hasCode(error, 'Forbidden')) throw error;
    // Whoever is logged in may read this, so it tells a user with few rights from an anonymous one.
    const roundTripMs = await time('/api', 'APIVersions');
    const message = 'the login works, but may not read the namespace kube-system, which would test etcd too';
    return { state: 'Ready', reason: 'StorageNotChecked', message, roundTripMs };
  }
}

async function get(reader: Reader, path: string): Promise<{ kind?: unknown; gitVersion?: unknown }> {
  const { body } = await getWithRetry(reader, { path });
  try {
    return (await json(body)) ?? {};
  } catch (error) {
    throw error instanceof FedError ? error : notKubernetes();
  }
}

function notKubernetes(): FedError {
  return new FedError(
    'BadConfig',
    'what answers is not a Kubernetes API server; check its server in the kubeconfig',
  );
}
