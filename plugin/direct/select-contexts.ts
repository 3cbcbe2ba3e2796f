import { FedError } from '../../shared/base/errors.ts';
import type { Selection } from '../../shared/fleet/query.ts';
import { isPattern, matchesPattern } from '../../shared/fleet/select-clusters.ts';
import { nothingChosen } from '../../shared/kube/kubeconfig/context.ts';
import type { Kubeconfig } from '../../shared/kube/kubeconfig/load.ts';
import { shortNames } from '../client/clusters.ts';

const listThem = 'see their names with: kubectl config get-contexts';

/** The chosen contexts, sorted, unknown exact names included. Matching none is an error. */
export function selectContexts(kubeconfig: Kubeconfig, { include = [], exclude = [] }: Selection): string[] {
  if (kubeconfig.contextNames.length === 0) throw nothingChosen(kubeconfig);
  const exact = include.filter((pattern) => !isPattern(pattern));
  const included = [...kubeconfig.contextNames.filter((name) => matchesAny(include, name)), ...exact];
  if (included.length === 0)
    throw new FedError('Usage', `--contexts matches no context; ${advice(kubeconfig, include)}`);
  // What is to be left out is often copied from a table.
  const kept = [...shortNames(included)].filter((names) => !names.some((name) => matchesAny(exclude, name)));
  if (kept.length > 0) return kept.map(([name]) => name).sort();
  throw new FedError('Usage', `--exclude-clusters leaves none of the contexts; ${listThem}`);
}

export function unknownContext(kubeconfig: Kubeconfig, name: string): FedError {
  return new FedError('UnknownCluster', `the kubeconfig has no such context; ${advice(kubeconfig, [name])}`);
}

function advice({ contextNames }: Kubeconfig, patterns: string[]): string {
  const [full] = [...shortNames(contextNames)].find(([, short]) => matchesAny(patterns, short)) ?? [];
  return full ? `give full names such as "${full}", or begin the pattern with *` : listThem;
}

function matchesAny(patterns: string[], name: string): boolean {
  return patterns.some((pattern) => matchesPattern(pattern, name));
}
