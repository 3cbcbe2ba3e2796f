import { ceilingRefusal, type MemberCluster } from '../../../shared/api/member-cluster.ts';
import { agent, debugSubresources, protectedNamespaces } from '../../../shared/api/names.ts';
import { namespaceArgument, whatSecretsOpen } from '../../../shared/api/secrets-hints.ts';
import type { ResourceInfo } from '../../../shared/kube/request-info.ts';
import type { ApiResource } from '../../../shared/member/member.ts';
import { qualifiedName } from '../../../shared/member/resolve-resource.ts';

interface Read {
  resource: Pick<ApiResource, 'plural' | 'group' | 'namespaced'>;
  namespace?: string;
}

export function attemptRemedy(cluster: MemberCluster, attempt: ResourceInfo): string {
  const { verb, group, resource: plural, subresource, namespace } = attempt;
  const name = [qualifiedName({ plural, group }), subresource].filter(Boolean).join('/');
  const refusal = `${ceilingRefusal} ${verb} ${name}`;
  // Text from a URL must not reach a shell.
  if (!/^[-./a-z0-9]+$/.test(name + (namespace ?? ''))) return refusal;
  const namespaced = namespace !== undefined && name !== 'namespaces';
  if (!subresource && ['get', 'list', 'watch'].includes(verb))
    return ceilingRemedy(cluster, { resource: { plural, group, namespaced }, namespace });
  // Reading these is no reason to open a namespace to writes.
  const isPlainRead = verb === 'get' && ['status', 'scale', 'resize'].includes(subresource ?? '');
  if (!namespaced || isPlainRead)
    return `${refusal}; only a role for ${agent.namespace}:${agent.accessAccount} in the member can allow it`;
  // A shell is offered without the other writes. The role "edit" has exec, but no ephemeral containers.
  const isDebug = group === '' && plural === 'pods' && debugSubresources.includes(subresource ?? '');
  const [flag, opened = []] = isDebug
    ? (['--debug-namespaces', cluster.spec?.debugNamespaces] as const)
    : (['--edit-namespaces', cluster.spec?.editNamespaces] as const);
  const where = `${refusal} in namespace "${namespace}"`;
  if (protectedNamespaces.includes(namespace)) return `${where}, which ${flag} never opens`;
  const join = `kubectl fed join ${cluster.metadata.name}`;
  if (opened.includes(namespace) && isDebug)
    return `${where}, though ${flag} has it; to restore the binding: ${join} --member-context CONTEXT`;
  if (opened.includes(namespace))
    return `${where}; the role "edit", which the fleet has there, does not cover it`;
  const all = [...opened, namespace].join();
  const opens = 'which also opens the Secrets and ServiceAccounts of that namespace to the fleet';
  return `${where}; to allow it, ${opens}: ${join} ${flag} ${all} --member-context CONTEXT`;
}

/** Describes a member's refusal of a read, with the command that would raise its ceiling. */
export function ceilingRemedy({ metadata, spec }: MemberCluster, { resource, namespace }: Read): string {
  const name = qualifiedName(resource);
  const refusal = `${ceilingRefusal} read ${name}`;
  // Built-in groups hold resources that are as good as credentials, so only the one asked for is offered.
  if (resource.group.includes('.') && !resource.group.endsWith('.k8s.io')) {
    const groups = [...new Set([...(spec?.readGroups ?? []), resource.group])].join();
    return `${refusal}; to allow it: kubectl fed join ${metadata.name} --read-groups ${groups} --member-context CONTEXT`;
  }
  if (name === 'secrets') return `${refusal}; ${secretsRemedy(namespace)}`;
  // Text that is not a valid namespace must not reach a shell.
  const isLocal = resource.namespaced && namespaceArgument(namespace) === namespace;
  return `${refusal}; to allow it, run against the member: ${readRoleCommands(name, isLocal ? namespace : undefined)}`;
}

/** Never offers a ClusterRole or a protected namespace: a token there can lead to the whole cluster. */
function secretsRemedy(namespace: string | undefined): string {
  if (namespace !== undefined && protectedNamespaces.includes(namespace))
    return `those in ${namespace} can give control of the whole cluster, so read them in the member directly`;
  const commands = readRoleCommands('secrets', namespaceArgument(namespace));
  return `allow it in one namespace only, as that opens ${whatSecretsOpen} there to the hub; run against the member: ${commands}`;
}

function readRoleCommands(name: string, namespace: string | undefined): string {
  const [role, create] = namespace
    ? ['role', `kubectl -n ${namespace} create`]
    : ['clusterrole', 'kubectl create'];
  const account = `${agent.namespace}:${agent.accessAccount}`;
  return (
    `${create} ${role} fed-read-${name} --verb=get,list,watch --resource=${name}` +
    ` && ${create} ${role}binding fed-read-${name} --${role}=fed-read-${name} --serviceaccount=${account}`
  );
}
