import { clusterNamePattern } from '../../../shared/api/names.ts';

/** Splits `NAME@CLUSTER` at the last `@`. A name like `ann@example.com` is bare, as no cluster has such a name. */
export function splitName(typed: string): { name: string; cluster?: string } {
  const at = typed.lastIndexOf('@');
  const cluster = typed.slice(at + 1);
  return at > 0 && clusterNamePattern.test(cluster) ? { name: typed.slice(0, at), cluster } : { name: typed };
}

/** The next step for what only one cluster's own API can answer. */
export function useOwnContext(typed: string): string {
  const { name, cluster = 'CLUSTER' } = splitName(typed);
  return `use --context ${cluster} and the name "${name}" (kubectl fed kubeconfig prints that context)`;
}
