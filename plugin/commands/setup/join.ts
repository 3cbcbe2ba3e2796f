import { isDeepStrictEqual } from 'node:util';
import { type MemberCluster, memberClusterType } from '../../../shared/api/member-cluster.ts';
import { agent, fieldManager } from '../../../shared/api/names.ts';
import { parseDuration } from '../../../shared/base/duration.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { flagName, type Flags } from '../../cli/command.ts';
import { checkName, refuse, parseWaitLimit } from '../../cli/input.ts';
import { type Outcome, print, printLine, report } from '../../cli/results.ts';
import { type ControlPlane, openControlPlane } from '../../client/hub/control-plane.ts';
import { applyAgent, type RolloutWait, tryAgent } from './agent-rollout.ts';
import type { joinOptions } from './command.ts';
import { defaultRolloutTimeout, defaultTokenTtl } from './command.ts';
import { refuseIfHelmManages } from './helm.ts';
import { requireHubSettings } from './hub-settings.ts';
import { checkSpec, declare, type JoinChanges, readJoinFlags } from './join-flags.ts';
import { JoinHub } from './join-hub.ts';
import { checkMember, confirmDropped, holdsKey, type JoinMember, readMember } from './join-preflight.ts';
import { prepareRouteCheck } from './join-route.ts';
import { agentSecret, applyAll, formatManifests, type SetupObject } from './manifests.ts';
import {
  findLeftBindings,
  type Leftovers,
  type MemberPlan,
  pruneCommands,
  pruneMember,
  renderMember,
} from './member-manifests.ts';
import { deleteEnrolment, findCluster, mintToken, readEnrolment } from './registration.ts';
import { catchInterrupts } from './undo.ts';

export type JoinFlags = Flags<typeof joinOptions>;

interface JoinRequest {
  name: string;
  /** Without it, the manifest is for the user to apply. */
  member: JoinMember | undefined;
  changes: JoinChanges;
  flags: JoinFlags;
}

/** A request that has been checked against the control plane and the member. Nothing is written yet. */
export interface Join extends JoinRequest {
  stored: MemberCluster | undefined;
  cluster: MemberCluster;
  plan: MemberPlan;
  /** The key that the name stays bound to. */
  publicKey: string | undefined;
  leftovers: Leftovers;
}

/** Every check comes before the first write, and a join that fails halfway is completed by repeating it. */
export async function runJoin(flags: JoinFlags, [name]: string[]): Promise<Outcome> {
  if (name === undefined) refuse('join needs NAME or --contexts; see: kubectl fed join --help');
  checkName(name, 'cluster');
  const changes = await readJoinFlags(flags);
  const timeoutMs = parseWaitLimit(flags.timeout ?? defaultRolloutTimeout);
  if (flags.offline) return await printOffline(name, changes, flags);
  const { kubeconfig, requestTimeout, memberContext } = flags;
  await using controlPlane = await openControlPlane(flags);
  // The other connection flags are the control plane's: its token must never reach a member.
  await using memberPlane = memberContext
    ? await openControlPlane({ kubeconfig, requestTimeout, context: memberContext })
    : undefined;
  const hub = new JoinHub(controlPlane, await requireHubSettings(controlPlane));

  if (flags.for === 'control-plane') {
    const stored = await findCluster(controlPlane.client, name);
    const cluster = declare(name, stored, changes);
    await confirmDropped(controlPlane, cluster, stored?.spec?.editNamespaces ?? [], flags);
    return await printCluster(cluster);
  }

  const member = memberPlane && (await readMember(memberPlane));
  const join = await planJoin(hub, { name, member, changes, flags });
  const { stored, cluster, plan } = join;
  const leftToUser = stored && (flags.dryRun || !member) ? join.leftovers : undefined;
  if (flags.dryRun) {
    await confirmDropped(controlPlane, cluster, stored?.spec?.editNamespaces ?? [], flags);
    return await printDryRun(plan, changes, leftToUser);
  }

  const { needsToken, hadEditIn } = await rehearseJoin(join);
  await confirmDropped(controlPlane, cluster, hadEditIn, flags);
  let isAnnounced = false;
  function onWait(): void {
    if (!isAnnounced) report('Waiting for the agent to roll out.');
    isAnnounced = true;
  }
  const wait = { timeoutMs, onWait };
  // Only the trial is undone by an interrupt. After it the pods are known to run, and repeating the join completes it.
  if (member)
    await catchInterrupts((signal) => tryAgent(member.client, renderMember(plan), { ...wait, signal }));
  const { manifests, expires } = await applyJoin(controlPlane, join, needsToken, wait);
  if (member) {
    await printLine(
      `Cluster ${name} is set up in context "${member.context}". For its state: kubectl fed clusters`,
    );
  } else {
    await print(formatManifests(manifests));
    report(
      expires
        ? `Apply this in the member before ${expires}. It holds a one-time token, so keep it out of Git.`
        : `Apply this in the member. It holds no token, as ${name} has a key; for a rebuilt cluster, add --replace.`,
    );
  }
  if (flags.replace && plan.httpsProxy && flags.httpsProxy === undefined) {
    report("Only the member kept the proxy's password. If it needs one, repeat join with --https-proxy.");
  }
  reportPlan(plan, leftToUser);
  return { coverage: 'none' };
}

export async function planJoin(hub: JoinHub, request: JoinRequest): Promise<Join> {
  const { name, member, changes, flags } = request;
  const { client } = hub.plane;
  const stored = await findCluster(client, name);
  const cluster = declare(name, stored, changes);
  if (!flags.dryRun || flags.contexts) checkNotHelms(request, stored, cluster);
  const binding = (stored && !flags.replace && (await readEnrolment(client, name))) || {};
  const plan = await hub.plan(name, checkSpec(cluster.spec ?? {}), member?.uid ?? binding.clusterUID);
  if (member) await checkMember(hub, member, plan, binding, flags.replace ?? false);
  const leftovers: Leftovers = {
    kept: plan,
    proxyLogin: flags.httpsProxy !== undefined && !changes.proxyLogin,
  };
  return { ...request, stored, cluster, plan, publicKey: binding.publicKey, leftovers };
}

function checkNotHelms(
  { name, member }: JoinRequest,
  stored: MemberCluster | undefined,
  wanted: MemberCluster,
): void {
  if (member?.installedMetadata) {
    const what = `the agent in context "${member.context}"`;
    refuseIfHelmManages({ metadata: member.installedMetadata }, what, 'change its values with helm upgrade');
  }
  if (!isDeepStrictEqual(wanted, declare(name, stored, { labels: {}, spec: {} })))
    refuseIfHelmManages(stored, `the MemberCluster ${name}`, 'change its labels and settings in that chart');
}

/** Asks the member what the join would do there, and changes nothing. */
export async function rehearseJoin(join: Join): Promise<{ needsToken: boolean; hadEditIn: string[] }> {
  const { member, stored, plan, publicKey } = join;
  const isBound = publicKey && (!member || (await holdsKey(member.client, publicKey)));
  // A dry run finds missing rights in the member early. Namespaced objects cannot be tried before their namespace exists.
  const clusterWide = renderMember(plan).filter(({ metadata }) => !metadata.namespace);
  if (member) await applyAll(member.client, clusterWide, 'All');
  // The member may have bindings that the MemberCluster no longer lists, and those go too.
  const pruned = stored && member ? await findLeftBindings(member.client, 'editNamespaces', plan) : [];
  return { needsToken: !isBound, hadEditIn: [...(stored?.spec?.editNamespaces ?? []), ...pruned] };
}

/** Stores the MemberCluster, and applies the manifests if there is a member. `expires` is that of a new token. */
export async function applyJoin(
  plane: ControlPlane,
  join: Join,
  needsToken: boolean,
  wait: RolloutWait,
): Promise<{ manifests: SetupObject[]; expires?: string }> {
  const { name, member, changes, flags, stored, cluster, plan, leftovers } = join;
  const { client } = plane;
  const checkRoute = await prepareRouteCheck(plane, join, wait.timeoutMs);
  const clusters = client.resource(memberClusterType);
  // An older CRD would drop a setting that it does not know, and the next join would take that away.
  const options = { fieldManager, fieldValidation: 'Strict' } as const;
  if (stored) {
    // Only the changes are patched in, so that what others set on the cluster stays.
    const patch = { metadata: { labels: changes.labels }, spec: changes.spec };
    await clusters.patch(name, patch, options).catch(explainOldDefinition);
  } else {
    // An earlier cluster of this name may have had its finalizer removed by hand. Its key must not come back.
    await deleteEnrolment(client, name);
    await clusters.create(cluster, options).catch(explainOldDefinition);
  }
  const ttlMs = parseDuration(defaultTokenTtl, '--ttl');
  const token = needsToken
    ? await mintToken(client, name, ttlMs, flags.replace ? 'drop' : 'keep')
    : undefined;
  const proxySecret = changes.proxyLogin && agentSecret(agent.proxySecret, changes.proxyLogin);
  const secrets = [token?.secret, proxySecret].filter((secret) => secret !== undefined);
  const manifests = renderMember(plan, secrets);
  if (member) {
    await pruneMember(member.client, leftovers);
    await applyAgent(member.client, manifests, wait);
    await checkRoute?.();
  }
  return { manifests, expires: token?.expires };
}

function explainOldDefinition(cause: unknown): never {
  const { code, message } = FedError.from(cause);
  const [, key] = /unknown field \\?"spec\.(\w+)/.exec(message) ?? [];
  if (!key) throw cause;
  throw new FedError(
    code,
    `the control plane's CRD is too old for --${flagName(key)}; upgrade it with: kubectl fed init`,
    { cause },
  );
}

/** A dry run from the flags alone, in which `--hub-ca` has the hub's own CA too. */
function printOffline(name: string, changes: JoinChanges, flags: JoinFlags): Promise<Outcome> {
  const cluster = declare(name, undefined, changes);
  if (flags.for === 'control-plane') return printCluster(cluster);
  const { hubUrl = '', hubCA = '', ...spec } = cluster.spec ?? {};
  return printDryRun({ ...spec, name, hubUrl, ca: hubCA }, changes, undefined);
}

async function printCluster(cluster: MemberCluster): Promise<Outcome> {
  await print(formatManifests([{ ...cluster, spec: checkSpec(cluster.spec ?? {}) }]));
  return { coverage: 'none' };
}

async function printDryRun(
  plan: MemberPlan,
  changes: JoinChanges,
  leftovers: Leftovers | undefined,
): Promise<Outcome> {
  await print(formatManifests(renderMember(plan)));
  reportDryRun(plan.name, changes);
  reportPlan(plan, leftovers);
  return { coverage: 'none' };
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
