import type { MemberCluster } from '../../shared/api/member-cluster.ts';
import { agent, apiVersion, memberClustersPath } from '../../shared/api/names.ts';
import type { ApiClient } from '../../shared/kube/api-client.ts';
import { parseDuration } from '../../shared/time/duration.ts';
import type { Flags } from '../cli/command.ts';
import { print, printLine, report } from '../cli/terminal.ts';
import { openControlPlane } from '../control-plane.ts';
import { checkName } from './check-input.ts';
import { checkMember, holdsKey } from './check-member.ts';
import { checkSpec } from './check-spec.ts';
import { confirmDropped } from './confirm-dropped.ts';
import { enrolmentPath, mintToken, readEnrolment } from './enrolment-secret.ts';
import { clusterPath, findCluster } from './find-cluster.ts';
import { requireHubSettings } from './hub-settings.ts';
import { agentSecret, formatManifests } from './manifest.ts';
import { defaultTokenTtl, type joinOptions } from './options.ts';
import { planMember } from './plan-member.ts';
import { findEditNamespaces, type Leftovers, pruneCommands, pruneMember } from './prune-member.ts';
import { type JoinChanges, readJoinFlags, withChanges } from './read-join-flags.ts';
import { type MemberPlan, renderMember } from './render-member.ts';
import { applyAll, deleteIfPresent, mergePatch } from './write-objects.ts';

/** Every check comes before the first write, and a join that fails halfway is mended by repeating it. */
export async function runJoin(name: string, flags: Flags<typeof joinOptions>): Promise<void> {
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
  if (flags.for === 'control-plane') return print(formatManifests([{ ...cluster, spec }]));

  const plan = await planMember(controlPlane, name, spec, settings);
  const binding = stored && !replace ? await readEnrolment(client, name) : {};
  if (member) await checkMember(client, member, plan, binding, replace);
  const leftovers: Leftovers = {
    editExcept: plan.editNamespaces ?? [],
    proxyLogin: flags.httpsProxy !== undefined && !changes.proxyLogin,
  };
  const leftToUser = stored && (flags.dryRun || !member) ? leftovers : undefined;
  if (flags.dryRun) {
    await print(formatManifests(renderMember(plan)));
    reportDryRun(name, changes);
    return reportPlan(plan, leftToUser);
  }

  const isBound = binding.publicKey && (!member || (await holdsKey(member.client, binding.publicKey)));
  // Shows a lack of rights in the member now. Namespaced objects cannot be tried before their namespace exists.
  const clusterWide = renderMember(plan).filter(({ metadata }) => !metadata.namespace);
  if (member) await applyAll(member.client, clusterWide, 'All');
  // The member may have bindings that the MemberCluster no longer lists, and those go too.
  const pruned = stored && member ? await findEditNamespaces(member.client, leftovers.editExcept) : [];
  await confirmDropped(controlPlane, cluster, [...had, ...pruned], flags);

  await store(client, cluster, stored && changes);
  const ttlMs = parseDuration(defaultTokenTtl, '--ttl');
  const token = isBound ? undefined : await mintToken(client, name, ttlMs, replace ? 'drop' : 'keep');
  const proxySecret = changes.proxyLogin && agentSecret(agent.proxySecret, changes.proxyLogin);
  const manifests = renderMember(
    plan,
    [token?.secret, proxySecret].filter((secret) => secret !== undefined),
  );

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
}

function declare(name: string, stored: MemberCluster | undefined, changes: JoinChanges): MemberCluster {
  const labels = withChanges(stored?.metadata.labels, changes.labels);
  return {
    apiVersion,
    kind: 'MemberCluster',
    metadata: { name, ...(Object.keys(labels).length > 0 && { labels }) },
    spec: withChanges(stored?.spec, changes.spec),
  };
}

/** Patches in only the changes, if the cluster exists, so that what others set on it stays. */
async function store(
  client: ApiClient,
  cluster: MemberCluster,
  changes: JoinChanges | undefined,
): Promise<void> {
  const { name } = cluster.metadata;
  if (changes) {
    return mergePatch(client, clusterPath(name), {
      metadata: { labels: changes.labels },
      spec: changes.spec,
    });
  }
  // An earlier cluster of this name may have been deleted past its finalizer. Its key must not come back.
  await deleteIfPresent(client, enrolmentPath(name));
  await client.json({ method: 'POST', path: memberClustersPath, body: cluster });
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
