import { apiServiceName } from '../../../shared/api/endpoints.ts';
import { hub } from '../../../shared/api/names.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { formatSeconds } from '../../../shared/base/time.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { findCondition } from '../../../shared/kube/conditions.ts';
import type { APIService, Deployment, Pod } from '../../../shared/kube/objects.ts';
import { builtIn } from '../../../shared/kube/resources.ts';
import { report } from '../../cli/terminal.ts';
import { applyAll, deleteIfPresent, findStored, hubLabel, type Manifest } from './manifests.ts';
import { poll } from './poll.ts';

const removeByHand = `kubectl delete apiservice ${apiServiceName}`;
const interrupts = ['SIGINT', 'SIGTERM', 'SIGHUP'];

/**
 * Applies the APIService and waits for the hub to serve. If the wait fails in any way, a new APIService is
 * deleted again, because a dead APIService stalls namespace deletion in the whole control plane.
 */
export async function registerHub(client: ApiClient, apiService: Manifest, timeoutMs: number): Promise<void> {
  const isNew = (await findStored(client, apiService)) === undefined;
  const interrupted = new AbortController();
  const interrupt = (): void => interrupted.abort(new FedError('Cancelled', 'interrupted'));
  for (const name of interrupts) process.on(name, interrupt);
  try {
    // An interrupt does not cancel this write, which could otherwise land after the delete.
    await applyAll(client, [apiService]);
    report('Waiting for the hub to serve.');
    const { signal } = interrupted;
    const check = (): Promise<string | undefined> => findProblem(client, signal);
    const problem = await poll(check, (found) => !found, timeoutMs, signal);
    if (problem)
      throw new FedError(
        'HubDown',
        `the hub did not become Available in ${formatSeconds(timeoutMs)}: ${problem}`,
      );
  } catch (cause) {
    const { code, message } = FedError.from(cause);
    const outcome = isNew
      ? await takeBack(client, apiService)
      : `the APIService was there before and stays (to remove it: ${removeByHand})`;
    if (code === 'Cancelled') report(`Interrupted; ${outcome}.`);
    throw new FedError(code, `${message}; ${outcome}; fix the cause and repeat init`, { cause });
  } finally {
    for (const name of interrupts) process.off(name, interrupt);
  }
}

async function takeBack(client: ApiClient, apiService: Manifest): Promise<string> {
  try {
    await deleteIfPresent(client, apiService);
    return 'the APIService was taken back';
  } catch (error) {
    return `the APIService could not be taken back (${FedError.from(error).message}), so run: ${removeByHand}`;
  }
}

async function findProblem(client: ApiClient, signal: AbortSignal): Promise<string | undefined> {
  const labelSelector = `${hubLabel.key}=${hubLabel.value}`;
  const [deployment, pods, apiService] = await Promise.all([
    client.resource(builtIn.deployments, hub.namespace).get(hub.name, { signal }),
    client.resource(builtIn.pods, hub.namespace).list({ labelSelector, signal }),
    client.resource(builtIn.apiServices).get(apiServiceName, { signal }),
  ]);
  return evaluateInstall(deployment, pods.items, apiService);
}

/**
 * What keeps the hub from serving, with the root cause first, or undefined when nothing does. The rollout counts
 * too, because during an upgrade the old pod keeps the APIService Available.
 */
export function evaluateInstall(
  deployment: Deployment,
  pods: Pod[],
  apiService: APIService,
): string | undefined {
  if (!isRolledOut(deployment)) {
    const failure = findCondition(deployment, 'ReplicaFailure');
    if (failure?.status === 'True') return `its pod cannot be created (${describe(failure)})`;
    return pods.map(podProblem).find(Boolean) ?? 'its Deployment has not rolled out';
  }
  const available = findCondition(apiService, 'Available');
  if (available?.status === 'True') return undefined;
  return `the API server cannot use it (${available ? describe(available) : 'not checked yet'})`;
}

function isRolledOut({ metadata: { generation = 1 }, spec, status = {} }: Deployment): boolean {
  const { observedGeneration = 0, replicas, updatedReplicas, readyReplicas } = status;
  const counts = [replicas, updatedReplicas, readyReplicas];
  // A pod that a quota refuses is in none of the counts.
  return observedGeneration >= generation && counts.every((count) => count === (spec?.replicas ?? 1));
}

function podProblem(pod: Pod): string | undefined {
  if (findCondition(pod, 'Ready')?.status === 'True') return undefined;
  const subject = `pod ${pod.metadata.name}`;
  const waiting = pod.status?.containerStatuses?.find(({ state }) => state?.waiting)?.state?.waiting;
  if (waiting) return `${subject} does not run (${describe(waiting)})`;
  const scheduled = findCondition(pod, 'PodScheduled');
  if (scheduled?.status === 'True') return `${subject} is not ready`;
  return `${subject} has no node${scheduled ? ` (${describe(scheduled)})` : ''}`;
}

function describe({ reason, message }: { reason?: string; message?: string }): string {
  return [reason, message].filter(Boolean).join(': ');
}
