import { createHash } from 'node:crypto';
import { parse } from 'yaml';
import accessYaml from '../../../manifests/member/access.yaml?raw';
import daemonSetYaml from '../../../manifests/member/daemonset.yaml?raw';
import debugBindingYaml from '../../../manifests/member/debug-binding.yaml?raw';
import editBindingYaml from '../../../manifests/member/edit-binding.yaml?raw';
import namespaceYaml from '../../../manifests/member/namespace.yaml?raw';
import rbacYaml from '../../../manifests/member/rbac.yaml?raw';
import settingsYaml from '../../../manifests/member/settings.yaml?raw';
import type { MemberClusterSpec } from '../../../shared/api/member-cluster.ts';
import { agent, group } from '../../../shared/api/names.ts';
import type { AgentSettings } from '../../../shared/api/settings.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { builtIn } from '../../../shared/kube/objects.ts';
import {
  agentSecret,
  deleteIfPresent,
  parseManifests,
  readVerbs,
  settingsData,
  type SetupObject,
  withImage,
  type Workload,
} from './manifests.ts';

/** A cluster's spec, with what it inherits from the hub filled in. */
export interface MemberPlan extends MemberClusterSpec {
  name: string;
  hubUrl: string;
  ca: string;
}

/** The settings that open namespaces, each with the RoleBinding that `join` puts there. */
const bindingYamls = { editNamespaces: editBindingYaml, debugNamespaces: debugBindingYaml };
type Opening = keyof typeof bindingYamls;
type Opened = Pick<MemberClusterSpec, Opening>;
export const openings = Object.keys(bindingYamls) as Opening[];

/** The objects come in the order to apply them: rights are narrowed first, and the agent finds its Secrets when it starts. */
export function renderMember(plan: MemberPlan, secrets: SetupObject[] = []): SetupObject[] {
  const { name, hubUrl, tunnelUrl, httpsProxy, interval, readGroups = [] } = plan;
  const ca = plan.ca + (plan.hubCA ?? '');
  const settings: AgentSettings = { name, hubUrl, tunnelUrl, httpsProxy, interval, 'ca.crt': ca };
  const data = settingsData(settings);

  const access = parseManifests(accessYaml);
  const role = access.find(({ kind }) => kind === 'ClusterRole');
  // `rules` is replaced whole by every kind of apply, so a shorter list narrows it.
  if (readGroups.length > 0) role?.rules?.push({ apiGroups: readGroups, resources: ['*'], verbs: readVerbs });
  return [
    ...[namespaceYaml, rbacYaml].flatMap(parseManifests),
    ...access,
    ...openings.flatMap((key) => (plan[key] ?? []).map((namespace) => bindingOf(key, namespace))),
    ...secrets,
    { ...(parse(settingsYaml) as SetupObject), data },
    ...daemonSet(plan, data),
  ];
}

function bindingOf(key: Opening, namespace: string): SetupObject {
  const binding = parse(bindingYamls[key]) as SetupObject;
  binding.metadata.namespace = namespace;
  return binding;
}

function daemonSet({ image, imagePullSecret }: MemberPlan, settings: Record<string, string>): SetupObject[] {
  if (!image) return [];
  const workload = withImage(parse(daemonSetYaml) as Workload, image);
  const { metadata, spec } = workload.spec.template;
  // The hash makes the DaemonSet replace its pods when their settings change.
  const hash = createHash('sha256').update(JSON.stringify(settings)).digest('hex');
  metadata.annotations = { [`${group}/settings-hash`]: hash };
  if (imagePullSecret) spec.imagePullSecrets = [{ name: imagePullSecret }];
  return [workload];
}

/** What a member may hold from an earlier `join`, and which applying the new manifest would not take away. */
export interface Leftovers {
  /** Bindings are left over in every namespace but these. */
  kept: Opened;
  proxyLogin: boolean;
}

export async function pruneMember(client: ApiClient, { kept, proxyLogin }: Leftovers): Promise<void> {
  if (proxyLogin) await deleteIfPresent(client, agentSecret(agent.proxySecret, {}));
  for (const key of openings) {
    for (const namespace of await findLeftBindings(client, key, kept))
      await deleteIfPresent(client, bindingOf(key, namespace));
  }
}

/** The other namespaces in which the member has that binding, whatever its MemberCluster says. */
export async function findLeftBindings(client: ApiClient, key: Opening, kept: Opened): Promise<string[]> {
  const { items } = await client
    .resource(builtIn.roleBindings)
    .list({ fieldSelector: staleBindings(key, kept) });
  return items.map(({ metadata }) => metadata.namespace ?? '');
}

/** What `pruneMember` does, for the user to run. */
export function pruneCommands({ kept, proxyLogin }: Leftovers): string[] {
  const targets = openings.map((key) => `rolebindings -A --field-selector '${staleBindings(key, kept)}'`);
  if (proxyLogin) targets.push(`secret ${agent.proxySecret} -n ${agent.namespace} --ignore-not-found`);
  return targets.map((target) => `kubectl --context MEMBER delete ${target}`);
}

function staleBindings(key: Opening, kept: Opened): string {
  const elsewhere = (kept[key] ?? []).map((namespace) => `metadata.namespace!=${namespace}`);
  return [`metadata.name=${bindingOf(key, '').metadata.name}`, ...elsewhere].join(',');
}
