import { isIPv6 } from 'node:net';
import { apiServiceName } from '../../../shared/api/endpoints.ts';
import { hub } from '../../../shared/api/names.ts';
import { formatSeconds } from '../../../shared/base/duration.ts';
import { FedError, ignoreNotFound } from '../../../shared/base/errors.ts';
import { poll } from '../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import {
  type APIService,
  builtIn,
  type Deployment,
  findCondition,
  type Pod,
} from '../../../shared/kube/objects.ts';
import { listApiResources } from '../../../shared/kube/resource-client.ts';
import type { Flags } from '../../cli/command.ts';
import { parseWaitLimit, refuse } from '../../cli/input.ts';
import { type Outcome, print, printLine, report } from '../../cli/results.ts';
import { openControlPlane } from '../../client/hub/control-plane.ts';
import type { initOptions } from './command.ts';
import { baseSettings } from './default-image.ts';
import { type HubManifests, renderHub } from './hub-manifests.ts';
import { checkInitFlags, findHubSettings, mergeInitSettings } from './hub-settings.ts';
import {
  applyAll,
  deleteIfPresent,
  findStored,
  formatManifests,
  hubLabel,
  type SetupObject,
} from './manifests.ts';

const removeByHand = `kubectl delete apiservice ${apiServiceName}`;
const interrupts = ['SIGINT', 'SIGTERM', 'SIGHUP'];

export async function runInit(flags: Flags<typeof initOptions>): Promise<Outcome> {
  const given = checkInitFlags(flags);
  const timeoutMs = parseWaitLimit(flags.timeout);
  if (flags.offline) {
    if (!flags.dryRun) refuse('--offline only prints, so it needs --dry-run');
    return await printHub(renderHub(mergeInitSettings(await baseSettings(undefined, given), given)));
  }

  await using controlPlane = await openControlPlane(flags);
  const { client, context } = controlPlane;
  const stored = await findHubSettings(controlPlane);
  const settings = mergeInitSettings(await baseSettings(stored, given, client), given);
  const placements = await servesPolicies(client);
  if (!placements)
    report('note: Placements are left out, as they need Kubernetes 1.30; repeat init after an upgrade');
  const manifests = renderHub(settings, placements);
  if (flags.dryRun) return await printHub(manifests);

  const { base, apiService, deployment, agentsService, budget } = manifests;
  await applyAll(client, base);
  if (settings.externalHub) {
    await applyAll(client, [apiService]);
    for (const unused of [deployment, agentsService, budget]) await deleteIfPresent(client, unused);
    await printLine(`Context "${context}" now points at the hub at ${settings.externalHub}.`);
    report(`Keep "fed-agent hub" running there, as the ServiceAccount ${hub.namespace}/${hub.name}.`);
  } else {
    if (settings.expose && !settings.hubUrl) {
      settings.hubUrl = await waitForAddress(client, agentsService, timeoutMs);
      await applyAll(client, renderHub(settings, placements).base);
    }
    await registerHub(client, apiService, timeoutMs);
    await printLine(`The hub serves in context "${context}".`);
  }
  report(
    settings.hubUrl
      ? `Agents reach it at ${settings.hubUrl}. Next: kubectl fed join NAME --member-context CONTEXT`
      : 'Agents have no address for it yet. Next: kubectl fed init --hub-url URL',
  );
  return { coverage: 'none' };
}

async function printHub({ base, apiService }: HubManifests): Promise<Outcome> {
  await print(formatManifests([...base, apiService]));
  return { coverage: 'none' };
}

async function servesPolicies(client: ApiClient): Promise<boolean> {
  const policies = builtIn.validatingAdmissionPolicies;
  const served = await ignoreNotFound(listApiResources(client, policies));
  return served?.some(({ name }) => name === policies.plural) ?? false;
}

async function waitForAddress(client: ApiClient, service: SetupObject, timeoutMs: number): Promise<string> {
  report("Waiting for the load balancer's address.");
  async function readHost(): Promise<string | undefined> {
    const { status } = await client.resource(builtIn.services, hub.namespace).get(service.metadata.name);
    const [ingress] = status?.loadBalancer?.ingress ?? [];
    return ingress?.hostname || ingress?.ip;
  }
  const host = await poll(readHost, Boolean, timeoutMs);
  if (host) return `https://${isIPv6(host) ? `[${host}]` : host}`;
  throw new FedError(
    'Timeout',
    `the Service ${hub.namespace}/${service.metadata.name} got no load balancer in ${formatSeconds(timeoutMs)}; repeat init once it has one, or give --hub-url`,
  );
}

/**
 * Applies the APIService and waits for the hub to serve. If the wait fails in any way, a new APIService is
 * deleted again, because a dead APIService stalls namespace deletion in the whole control plane.
 */
async function registerHub(client: ApiClient, apiService: SetupObject, timeoutMs: number): Promise<void> {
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

async function takeBack(client: ApiClient, apiService: SetupObject): Promise<string> {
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
