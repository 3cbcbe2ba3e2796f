import { apiServiceName } from '../../../shared/api/endpoints.ts';
import { hub } from '../../../shared/api/names.ts';
import { formatSeconds } from '../../../shared/base/duration.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { poll } from '../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import {
  type APIService,
  builtIn,
  type Deployment,
  findCondition,
  type Pod,
} from '../../../shared/kube/objects.ts';
import { report } from '../../cli/results.ts';
import type { HubManifests } from './hub-manifests.ts';
import { applyAll, deleteIfPresent, findStored, hubLabel, type SetupObject } from './manifests.ts';
import { applyKeepingNodes, describeCause, isReady, podProblem, saveObjects } from './rollout.ts';
import { catchInterrupts, undoOnFailure } from './undo.ts';

const removeByHand = `kubectl delete apiservice ${apiServiceName}`;

/**
 * Replaces the pods of a hub that works, and rolls back if the new ones do not. The settings and the Services are left
 * for afterwards, so that agents never inherit a bad image, and no load balancer is lost to a failure. With no working
 * hub, this does nothing.
 */
export async function upgradeHub(
  client: ApiClient,
  { base }: HubManifests,
  timeoutMs: number,
): Promise<void> {
  const apiService = await client.resource(builtIn.apiServices).find(apiServiceName);
  if (!apiService) return;
  const wasAvailable = findCondition(apiService, 'Available')?.status === 'True';
  const oldPods = (await listPods(client)).filter(isReady).map(({ metadata }) => metadata.uid);
  if (!wasAvailable && oldPods.length === 0) return;

  const isLate = ({ kind }: SetupObject): boolean => kind === 'ConfigMap' || kind === 'Service';
  await applyAll(client, base.filter(isLate), 'All');
  // The namespace's labels say whether a pod may use the host's network.
  const revertible = base.filter(({ kind }) => kind === 'Namespace' || kind === 'Deployment');
  const restore = await saveObjects(client, revertible);

  async function rollOut(signal: AbortSignal): Promise<void> {
    const early = base.filter((manifest) => !isLate(manifest));
    await applyKeepingNodes(client, early);
    report('Waiting for the hub to roll out.');
    const check = (): Promise<string | undefined> => findProblem(client, signal, wasAvailable);
    const problem = await poll(check, (found) => !found, timeoutMs, signal);
    if (problem)
      throw new FedError('Timeout', `the hub did not roll out in ${formatSeconds(timeoutMs)}: ${problem}`);
  }
  async function rollBack(): Promise<string> {
    try {
      await restore();
      const pods = (await listPods(client)).filter(isReady);
      // An external hub has no pods.
      const serves = oldPods.length === 0 || pods.some(({ metadata }) => oldPods.includes(metadata.uid));
      return `it was rolled back, the settings are unchanged, and the old replicas ${serves ? 'still serve' : 'are starting again'}`;
    } catch (error) {
      return `it could not be rolled back (${FedError.from(error).message}), but the settings are unchanged, so init with no flags returns to them`;
    }
  }
  const advice = 'fix the cause and repeat init, with a longer --timeout if it was only slow';
  await catchInterrupts((signal) => undoOnFailure(() => rollOut(signal), rollBack, advice));
}

/**
 * Applies the APIService and waits for the hub to serve. If the wait fails in any way, a new APIService is
 * deleted again, because a dead APIService stalls namespace deletion in the whole control plane.
 */
export async function registerHub(
  client: ApiClient,
  apiService: SetupObject,
  timeoutMs: number,
): Promise<void> {
  const isNew = (await findStored(client, apiService)) === undefined;
  async function register(signal: AbortSignal): Promise<void> {
    await applyAll(client, [apiService]);
    report('Waiting for the hub to serve.');
    const check = (): Promise<string | undefined> => findProblem(client, signal, true);
    const problem = await poll(check, (found) => !found, timeoutMs, signal);
    if (problem)
      throw new FedError(
        'HubDown',
        `the hub did not become Available in ${formatSeconds(timeoutMs)}: ${problem}`,
      );
  }
  async function takeBack(): Promise<string> {
    if (!isNew) return `the APIService was there before and stays (to remove it: ${removeByHand})`;
    try {
      await deleteIfPresent(client, apiService);
      return 'the APIService was taken back';
    } catch (error) {
      return `the APIService could not be taken back (${FedError.from(error).message}), so run: ${removeByHand}`;
    }
  }
  await catchInterrupts((signal) =>
    undoOnFailure(() => register(signal), takeBack, 'fix the cause and repeat init'),
  );
}

async function listPods(client: ApiClient, signal?: AbortSignal): Promise<Pod[]> {
  const labelSelector = `${hubLabel.key}=${hubLabel.value}`;
  return (await client.resource(builtIn.pods, hub.namespace).list({ labelSelector, signal })).items;
}

async function findProblem(
  client: ApiClient,
  signal: AbortSignal,
  mustServe: boolean,
): Promise<string | undefined> {
  const [deployment, pods, apiService] = await Promise.all([
    client.resource(builtIn.deployments, hub.namespace).get(hub.name, { signal }),
    listPods(client, signal),
    mustServe ? client.resource(builtIn.apiServices).get(apiServiceName, { signal }) : undefined,
  ]);
  return evaluateInstall(deployment, pods, apiService);
}

/**
 * What keeps the hub from serving, with the root cause first, or undefined when nothing does. The rollout counts
 * too, because during an upgrade the old pod keeps the APIService Available. With no APIService, only the rollout counts.
 */
export function evaluateInstall(
  deployment: Deployment,
  pods: Pod[],
  apiService?: APIService,
): string | undefined {
  if (!isRolledOut(deployment)) {
    const failure = findCondition(deployment, 'ReplicaFailure');
    if (failure?.status === 'True') return `its pod cannot be created (${describeCause(failure)})`;
    return pods.map(podProblem).find(Boolean) ?? 'its Deployment has not rolled out';
  }
  const available = apiService && findCondition(apiService, 'Available');
  if (!apiService || available?.status === 'True') return undefined;
  return `the API server cannot use it (${available ? describeCause(available) : 'not checked yet'})`;
}

function isRolledOut({ metadata: { generation = 1 }, spec, status = {} }: Deployment): boolean {
  const { observedGeneration = 0, replicas, updatedReplicas, readyReplicas } = status;
  const counts = [replicas, updatedReplicas, readyReplicas];
  // A pod that a quota refuses is in none of the counts.
  return observedGeneration >= generation && counts.every((count) => count === (spec?.replicas ?? 1));
}
