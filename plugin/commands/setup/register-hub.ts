import { apiServiceName, apiServicePath } from '../../../shared/api/endpoints.ts';
import { hub } from '../../../shared/api/names.ts';
import { formatSeconds } from '../../../shared/base/duration.ts';
import { FedError } from '../../../shared/base/errors.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import type { KubeList } from '../../../shared/kube/objects.ts';
import { report } from '../../cli/terminal.ts';
import type { HubManifests } from './hub-manifests.ts';
import { applyAll, deleteIfPresent, pathOf } from './manifests.ts';
import { poll } from './poll.ts';

const removeByHand = `kubectl delete apiservice ${apiServiceName}`;
const interrupts = ['SIGINT', 'SIGTERM', 'SIGHUP'];

/**
 * Applies the APIService and waits for the hub to serve. If the wait fails in any way, a new APIService is
 * deleted again, because a dead APIService stalls namespace deletion in the whole control plane.
 */
export async function registerHub(
  client: ApiClient,
  manifests: HubManifests,
  timeoutMs: number,
): Promise<void> {
  const isNew = (await client.find(apiServicePath)) === undefined;
  const interrupted = new AbortController();
  const interrupt = (): void => interrupted.abort(new FedError('Cancelled', 'interrupted'));
  for (const name of interrupts) process.on(name, interrupt);
  try {
    // An interrupt does not cancel this write, which could otherwise land after the delete.
    await applyAll(client, [manifests.apiService]);
    report('Waiting for the hub to serve.');
    await waitForHub(client, manifests, timeoutMs, interrupted.signal);
  } catch (cause) {
    const { code, message } = FedError.from(cause);
    const outcome = isNew
      ? await takeBack(client)
      : `the APIService was there before and stays (to remove it: ${removeByHand})`;
    if (code === 'Cancelled') report(`Interrupted; ${outcome}.`);
    throw new FedError(code, `${message}; ${outcome}; fix the cause and repeat init`, { cause });
  } finally {
    for (const name of interrupts) process.off(name, interrupt);
  }
}

async function waitForHub(
  client: ApiClient,
  manifests: HubManifests,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<void> {
  let problem: string | undefined;
  async function serves(): Promise<true | undefined> {
    const [deployment, pods, apiService] = await Promise.all([
      client.json<Deployment>({ path: pathOf(manifests.deployment), signal }),
      client.json<KubeList<Pod>>({
        path: `/api/v1/namespaces/${hub.namespace}/pods`,
        query: { labelSelector: `app.kubernetes.io/name=${hub.name}` },
        signal,
      }),
      client.json<Conditioned>({ path: apiServicePath, signal }),
    ]);
    problem = evaluateInstall(deployment, pods.items, apiService);
    return problem === undefined || undefined;
  }
  if (await poll(serves, timeoutMs, signal)) return;
  throw new FedError(
    'HubDown',
    `the hub did not become Available in ${formatSeconds(timeoutMs)}: ${problem}`,
  );
}

async function takeBack(client: ApiClient): Promise<string> {
  try {
    await deleteIfPresent(client, apiServicePath);
    return 'the APIService was taken back';
  } catch (error) {
    return `the APIService could not be taken back (${FedError.from(error).message}), so run: ${removeByHand}`;
  }
}

interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
}

export interface Conditioned {
  status?: { conditions?: Condition[] };
}

export interface Deployment {
  metadata: { generation: number };
  spec: { replicas: number };
  status?: Conditioned['status'] & {
    observedGeneration?: number;
    replicas?: number;
    updatedReplicas?: number;
    readyReplicas?: number;
  };
}

export interface Pod {
  metadata: { name: string };
  status?: Conditioned['status'] & {
    containerStatuses?: { state?: { waiting?: Pick<Condition, 'reason' | 'message'> } }[];
  };
}

/**
 * What keeps the hub from serving, with the root cause first, or undefined when nothing does. The rollout counts
 * too, because during an upgrade the old pod keeps the APIService Available.
 */
export function evaluateInstall(
  deployment: Deployment,
  pods: Pod[],
  apiService: Conditioned,
): string | undefined {
  if (!isRolledOut(deployment)) {
    const failure = condition(deployment, 'ReplicaFailure');
    if (failure?.status === 'True') return `its pod cannot be created (${describe(failure)})`;
    return pods.map(podProblem).find(Boolean) ?? 'its Deployment has not rolled out';
  }
  const available = condition(apiService, 'Available');
  if (available?.status === 'True') return undefined;
  return `the API server cannot use it (${available ? describe(available) : 'not checked yet'})`;
}

function isRolledOut({ metadata, spec, status = {} }: Deployment): boolean {
  const { observedGeneration = 0, replicas, updatedReplicas, readyReplicas } = status;
  const isCurrent = observedGeneration >= metadata.generation;
  // A pod that a quota refuses is in none of the counts.
  return isCurrent && [replicas, updatedReplicas, readyReplicas].every((count) => count === spec.replicas);
}

function podProblem(pod: Pod): string | undefined {
  if (condition(pod, 'Ready')?.status === 'True') return undefined;
  const subject = `pod ${pod.metadata.name}`;
  const waiting = pod.status?.containerStatuses?.find(({ state }) => state?.waiting)?.state?.waiting;
  if (waiting) return `${subject} does not run (${describe(waiting)})`;
  const scheduled = condition(pod, 'PodScheduled');
  if (scheduled?.status === 'True') return `${subject} is not ready`;
  return `${subject} has no node${scheduled ? ` (${describe(scheduled)})` : ''}`;
}

function condition({ status }: Conditioned, type: string): Condition | undefined {
  return status?.conditions?.find((candidate) => candidate.type === type);
}

function describe({ reason, message }: Pick<Condition, 'reason' | 'message'>): string {
  return [reason, message].filter(Boolean).join(': ');
}
