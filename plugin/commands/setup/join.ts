import { type MemberClusterSpec, memberClusterType } from '../../../shared/api/member-cluster.ts';
import { agent, fieldManager, hub } from '../../../shared/api/names.ts';
import type { HubSettings } from '../../../shared/api/settings.ts';
import { parseDuration } from '../../../shared/base/duration.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { poll } from '../../../shared/base/runtime.ts';
import { builtIn } from '../../../shared/kube/objects.ts';
import type { Flags } from '../../cli/command.ts';
import { checkName, refuse } from '../../cli/input.ts';
import { type Outcome, print, printLine, report } from '../../cli/results.ts';
import { type ControlPlane, openControlPlane } from '../../client/hub/control-plane.ts';
import type { joinOptions } from './command.ts';
import { defaultTokenTtl } from './command.ts';
import { requireHubSettings } from './hub-settings.ts';
import { checkSpec, declare, extractCertificates, type JoinChanges, readJoinFlags } from './join-flags.ts';
import { checkMember, confirmDropped, holdsKey } from './join-preflight.ts';
import { agentSecret, applyAll, formatManifests } from './manifests.ts';
import {
  findEditNamespaces,
  type Leftovers,
  type MemberPlan,
  pruneCommands,
  pruneMember,
  renderMember,
} from './member-manifests.ts';
import { deleteEnrolment, findCluster, mintToken, readEnrolment } from './registration.ts';

/** Long enough for a hub that has just started to publish its CA. A shorter --request-timeout shortens it. */
const caWaitMs = 10_000;

/** Every check comes before the first write, and a join that fails halfway is completed by repeating it. */
export async function runJoin(flags: Flags<typeof joinOptions>, [name = '']: string[]): Promise<Outcome> {
  checkName(name, 'cluster');
  const changes = await readJoinFlags(flags);
  const { kubeconfig, requestTimeout, memberContext, replace = false } = flags;
  await using controlPlane = await openControlPlane(flags);
  // The other connection flags are the control plane's: its token must never reach a member.
  await using member = memberContext
    ? await openControlPlane({ kubeconfig, requestTimeout, context: memberContext })
    : undefined;
  const { client } = controlPlane;

  const settings = await requireHubSettings(controlPlane);
  const stored = await findCluster(client, name);
  const cluster = declare(name, stored, changes);
  const spec = checkSpec(cluster.spec ?? {});
  const had = stored?.spec?.editNamespaces ?? [];
  if (flags.dryRun) await confirmDropped(controlPlane, cluster, had, flags);
  if (flags.for === 'control-plane') {
    await print(formatManifests([{ ...cluster, spec }]));
    return { coverage: 'none' };
  }

  const plan = await planMember(controlPlane, name, spec, settings);
  const binding = (stored && !replace && (await readEnrolment(client, name))) || {};
  if (member) await checkMember(client, member, plan, binding, replace);
  const leftovers: Leftovers = {
    editExcept: plan.editNamespaces ?? [],
    proxyLogin: flags.httpsProxy !== undefined && !changes.proxyLogin,
  };
  const leftToUser = stored && (flags.dryRun || !member) ? leftovers : undefined;
  if (flags.dryRun) {
    await print(formatManifests(renderMember(plan)));
    reportDryRun(name, changes);
    reportPlan(plan, leftToUser);
    return { coverage: 'none' };
  }

  const isBound = binding.publicKey && (!member || (await holdsKey(member.client, binding.publicKey)));
  // A dry run finds missing rights in the member early. Namespaced objects cannot be tried before their namespace exists.
  const clusterWide = renderMember(plan).filter(({ metadata }) => !metadata.namespace);
  if (member) await applyAll(member.client, clusterWide, 'All');
  // The member may have bindings that the MemberCluster no longer lists, and those go too.
  const pruned = stored && member ? await findEditNamespaces(member.client, leftovers.editExcept) : [];
  await confirmDropped(controlPlane, cluster, [...had, ...pruned], flags);

  const clusters = client.resource(memberClusterType);
  if (stored) {
    // Only the changes are patched in, so that what others set on the cluster stays.
    const patch = { metadata: { labels: changes.labels }, spec: changes.spec };
    await clusters.patch(name, patch, { fieldManager });
  } else {
    // An earlier cluster of this name may have had its finalizer removed by hand. Its key must not come back.
    await deleteEnrolment(client, name);
    await clusters.create(cluster);
  }
  const ttlMs = parseDuration(defaultTokenTtl, '--ttl');
  const token = isBound ? undefined : await mintToken(client, name, ttlMs, replace ? 'drop' : 'keep');
  const proxySecret = changes.proxyLogin && agentSecret(agent.proxySecret, changes.proxyLogin);
  const secrets = [token?.secret, proxySecret].filter((secret) => secret !== undefined);
  const manifests = renderMember(plan, secrets);

  if (member) {
    await pruneMember(member.client, leftovers);
    await applyAll(member.client, manifests);
    await printLine(
      `Cluster ${name} is set up in context "${member.context}". For its state: kubectl fed clusters`,
    );
  } else {
    await print(formatManifests(manifests));
    report(
      token
        ? `Apply this in the member before ${token.expires}. It holds a one-time token, so keep it out of Git.`
        : `Apply this in the member. It holds no token, as ${name} has a key; for a rebuilt cluster, add --replace.`,
    );
  }
  if (replace && plan.httpsProxy && flags.httpsProxy === undefined) {
    report("Only the member kept the proxy's password. If it needs one, repeat join with --https-proxy.");
  }
  reportPlan(plan, leftToUser);
  return { coverage: 'none' };
}

/** Fills in what a cluster inherits. That is never stored in its spec, so that it follows the next `init`. */
async function planMember(
  { client, timeoutMs }: ControlPlane,
  name: string,
  spec: MemberClusterSpec,
  settings: HubSettings,
): Promise<MemberPlan> {
  const hubUrl = spec.hubUrl || settings.hubUrl;
  if (!hubUrl) refuse('the agent needs an address for the hub; give --hub-url URL here, or once to init');
  const configMaps = client.resource(builtIn.configMaps, hub.namespace);
  const source = `ConfigMap ${hub.namespace}/${hub.ca}`;
  const readCa = async (): Promise<string | undefined> => (await configMaps.find(hub.ca))?.data?.['ca.crt'];
  const ca = await poll(readCa, (found) => found !== undefined, Math.min(caWaitMs, timeoutMs));
  if (!ca) {
    throw new FedError(
      'HubDown',
      `the hub has never started, so its CA (${source}) is missing; start the hub, or see: kubectl -n ${hub.namespace} describe pods`,
    );
  }
  return { ...spec, name, hubUrl, image: spec.image || settings.image, ca: extractCertificates(ca, source) };
}

function reportDryRun(name: string, { proxyLogin }: JoinChanges): void {
  report("This is the member's manifest, without Secrets. For the MemberCluster, add: --for control-plane");
  report(`Once both are applied: kubectl fed token ${name} | kubectl --context MEMBER apply -f -`);
  if (!proxyLogin) return;
  report(
    `For the proxy: kubectl --context MEMBER -n ${agent.namespace} create secret generic ${agent.proxySecret} --from-literal=username=USER --from-literal=password=PASSWORD`,
  );
}

function reportPlan({ image }: MemberPlan, leftovers: Leftovers | undefined): void {
  for (const command of leftovers ? pruneCommands(leftovers) : []) {
    report(`Applying deletes nothing. To take away what an earlier join gave: ${command}`);
  }
  if (image) return;
  report(
    `No image is set, so the DaemonSet is left out. Run "fed-agent member" yourself, as the ServiceAccount ${agent.namespace}/fed-member, or give --image.`,
  );
}
