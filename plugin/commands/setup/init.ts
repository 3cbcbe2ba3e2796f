import { isIPv6 } from 'node:net';
import { hub } from '../../../shared/api/names.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { formatSeconds } from '../../../shared/base/time.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { ignoreNotFound, listApiResources } from '../../../shared/kube/resource-client.ts';
import { builtIn } from '../../../shared/kube/resources.ts';
import type { Flags } from '../../cli/command.ts';
import { refuse } from '../../cli/flags.ts';
import { parseWaitLimit } from '../../cli/input.ts';
import type { Outcome } from '../../cli/outcome.ts';
import { print, printLine, report } from '../../cli/terminal.ts';
import { openControlPlane } from '../../client/hub/control-plane.ts';
import { initOptions } from './command.ts';
import { type HubManifests, renderHub } from './hub-manifests.ts';
import { checkInitFlags, findHubSettings, mergeInitSettings } from './hub-settings.ts';
import { applyAll, deleteIfPresent, formatManifests, type Manifest } from './manifests.ts';
import { poll } from './poll.ts';
import { registerHub } from './register-hub.ts';

export async function runInit(flags: Flags<typeof initOptions>): Promise<Outcome> {
  const given = checkInitFlags(flags);
  const timeoutMs = parseWaitLimit(flags.timeout);
  if (flags.offline) {
    if (!flags.dryRun) refuse('--offline only prints, so it needs --dry-run');
    return await printHub(renderHub(mergeInitSettings({}, given)));
  }

  await using controlPlane = await openControlPlane(flags);
  const { client, context } = controlPlane;
  const settings = mergeInitSettings((await findHubSettings(controlPlane)) ?? {}, given);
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

async function waitForAddress(client: ApiClient, service: Manifest, timeoutMs: number): Promise<string> {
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
