import type { MemberCluster } from '../../shared/api/member-cluster.ts';
import { agent } from '../../shared/api/names.ts';
import type { ListRequest } from '../../shared/member/member.ts';
import { qualifiedName } from '../../shared/member/resolve-resource.ts';

/** What to say when a member refuses a read: the command that would raise its ceiling. */
export function ceilingRemedy(
  { metadata, spec }: MemberCluster,
  { resource, namespace }: ListRequest,
): string {
  const name = qualifiedName(resource);
  const refusal = `the member does not let the fleet read ${name}`;
  // Built-in groups hold resources that are as good as credentials, so only the one asked for is offered.
  if (resource.group.includes('.') && !resource.group.endsWith('.k8s.io')) {
    const groups = [...new Set([...(spec?.readGroups ?? []), resource.group])].join();
    return `${refusal}; to allow it: kubectl fed join ${metadata.name} --read-groups ${groups} --member-context CONTEXT`;
  }
  // Any other text is no namespace, and must not reach a shell.
  const local = resource.namespaced && /^[-a-z0-9]+$/.test(namespace ?? '');
  const [role, create] = local
    ? ['role', `kubectl -n ${namespace} create`]
    : ['clusterrole', 'kubectl create'];
  const account = `${agent.namespace}:${agent.accessAccount}`;
  return (
    `${refusal}; to allow it, run against the member: ${create} ${role} fed-read-${name} --verb=get,list,watch --resource=${name}` +
    ` && ${create} ${role}binding fed-read-${name} --${role}=fed-read-${name} --serviceaccount=${account}`
  );
}
