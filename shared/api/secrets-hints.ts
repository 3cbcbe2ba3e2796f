/** The parts of hints that would grant Secrets. Each says what the step opens, and keeps it to one namespace. */

/** For a command to paste: anything but a namespace's name gives way to a placeholder. */
export function namespaceArgument(namespace: string | undefined): string {
  return namespace !== undefined && /^[a-z0-9][-a-z0-9]*$/.test(namespace) ? namespace : 'NAMESPACE';
}

export const whatSecretsOpen = 'every password, key and ServiceAccount token';

/** For a user who may not read Secrets. */
export function useSecretsHint(namespace: string | undefined): string {
  return (
    `Secrets also need the fleet verb "use", which opens ${whatSecretsOpen} in its scope, ` +
    `so an admin should give it by a Role in one namespace (-n ${namespaceArgument(namespace)}): see docs/security.md`
  );
}

/** For a user who may not write or exec. */
export function grantEditHint(namespace: string | undefined): string {
  return (
    `an admin can print the RBAC with: kubectl fed grant --edit -n ${namespaceArgument(namespace)} ` +
    "(an editor can also read that namespace's Secrets, through a pod)"
  );
}
