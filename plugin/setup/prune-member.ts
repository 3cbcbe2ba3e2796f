import { agent } from '../../shared/api/names.ts';
import type { ApiClient } from '../../shared/kube/api-client.ts';
import { dataPath, type KubeList, type KubeObject } from '../../shared/kube/objects.ts';
import { editBinding } from './render-member.ts';
import { deleteIfPresent } from './write-objects.ts';

/** What a member may hold from an earlier `join`, and which applying the new manifest would not take away. */
export interface Leftovers {
  /** Edit bindings are left over in every namespace but these. */
  editExcept: string[];
  proxyLogin: boolean;
}

const rbacPath = '/apis/rbac.authorization.k8s.io/v1';

export async function pruneMember(client: ApiClient, { editExcept, proxyLogin }: Leftovers): Promise<void> {
  if (proxyLogin) await deleteIfPresent(client, dataPath('secrets', agent.namespace, agent.proxySecret));
  const { name } = editBinding('').metadata;
  for (const namespace of await findEditNamespaces(client, editExcept))
    await deleteIfPresent(client, `${rbacPath}/namespaces/${namespace}/rolebindings/${name}`);
}

/** Where the member has an edit binding, whatever its MemberCluster says. */
export async function findEditNamespaces(client: ApiClient, except: string[]): Promise<string[]> {
  const query = { fieldSelector: staleBindings(except) };
  const { items } = await client.json<KubeList<KubeObject>>({ path: `${rbacPath}/rolebindings`, query });
  return items.map(({ metadata }) => metadata.namespace ?? '');
}

/** What `pruneMember` does, for the user to run. */
export function pruneCommands({ editExcept, proxyLogin }: Leftovers): string[] {
  const targets = [`rolebindings -A --field-selector '${staleBindings(editExcept)}'`];
  if (proxyLogin) targets.push(`secret ${agent.proxySecret} -n ${agent.namespace} --ignore-not-found`);
  return targets.map((target) => `kubectl --context MEMBER delete ${target}`);
}

function staleBindings(except: string[]): string {
  const elsewhere = except.map((namespace) => `metadata.namespace!=${namespace}`);
  return [`metadata.name=${editBinding('').metadata.name}`, ...elsewhere].join(',');
}
