import { hub } from '../../../shared/api/names.ts';
import { ignoreNotFound } from '../../../shared/base/errors.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { builtIn } from '../../../shared/kube/objects.ts';
import { listApiResources } from '../../../shared/kube/resource-client.ts';
import type { Flags } from '../../cli/command.ts';
import { parseWaitLimit, refuse } from '../../cli/input.ts';
import { type Outcome, print, printLine, report } from '../../cli/results.ts';
import { openControlPlane } from '../../client/hub/control-plane.ts';
import type { initOptions } from './command.ts';
import { baseSettings } from './default-image.ts';
import { refuseIfHelmManages } from './helm.ts';
import { type HubManifests, renderHub } from './hub-manifests.ts';
import { registerHub, upgradeHub } from './hub-rollout.ts';
import { checkInitFlags, findHubSettings, mergeInitSettings } from './hub-settings.ts';
import { checkStoreSecret } from './hub-store.ts';
import { waitForAddress } from './load-balancer.ts';
import { applyAll, deleteIfPresent, findStored, formatManifests } from './manifests.ts';
import { applyKeepingNodes } from './rollout.ts';
import { verifyStore } from './store-rollout.ts';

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
  refuseIfHelmManages(await findStored(client, deployment), 'the hub', 'change its values with helm upgrade');
  await checkStoreSecret(client, settings);
  if (!settings.externalHub) await upgradeHub(client, manifests, timeoutMs);
  await applyKeepingNodes(client, base);
  if (settings.externalHub) {
    await applyAll(client, [apiService]);
    for (const unused of [deployment, agentsService, budget]) await deleteIfPresent(client, unused);
  } else {
    if (settings.expose && !settings.hubUrl) {
      settings.hubUrl = await waitForAddress(client, agentsService, timeoutMs);
      await applyKeepingNodes(client, renderHub(settings, placements).base);
    }
    await registerHub(client, apiService, timeoutMs);
  }
  const findings = await verifyStore(controlPlane, stored ?? {}, settings, timeoutMs);
  if (settings.externalHub) {
    await printLine(`Context "${context}" now points at the hub at ${settings.externalHub}.`);
    report(`Keep "fed-agent hub" running there, as the ServiceAccount ${hub.namespace}/${hub.name}.`);
  } else await printLine(`The hub serves in context "${context}".`);
  if (stored?.hubUrl && settings.hubUrl && stored.hubUrl !== settings.hubUrl)
    report(`note: members that have joined dial ${stored.hubUrl} until you repeat their join`);
  report(
    settings.hubUrl
      ? `Agents reach it at ${settings.hubUrl}. Next: kubectl fed join NAME --member-context CONTEXT`
      : 'Agents have no address for it yet. Next: kubectl fed init --hub-url URL',
  );
  return { coverage: 'none', findings };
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
