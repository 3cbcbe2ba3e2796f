/** Anything but a namespace's name becomes a placeholder, because users paste the command into a shell. */
export function namespaceArgument(namespace: string | undefined): string {
  return namespace !== undefined && /^[a-z0-9][-a-z0-9]*$/.test(namespace) ? namespace : 'NAMESPACE';
}

export const whatSecretsOpen = 'every password, key and ServiceAccount token';

/** A hint that would grant Secrets must say what that opens, and keep it to one namespace. */
export function useSecretsHint(namespace: string | undefined): string {
  return (
    `Secrets also need the fleet verb "use", which opens ${whatSecretsOpen} in its scope, ` +
    `so an admin should give it by a Role in one namespace (-n ${namespaceArgument(namespace)}): see docs/security.md`
  );
}

export function grantDebugHint(namespace: string | undefined): string {
  return (
    `an admin can print the RBAC with: kubectl fed grant --debug -n ${namespaceArgument(namespace)} ` +
    "(a debug container can also read that namespace's Secrets)"
  );
}

export function grantEditHint(namespace: string | undefined): string {
  return (
    `an admin can print the RBAC with: kubectl fed grant --edit -n ${namespaceArgument(namespace)} ` +
    "(an editor can also read that namespace's Secrets, through a pod)"
  );
}
