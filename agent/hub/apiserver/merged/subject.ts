import { clusterNamePattern } from '../../../../shared/api/names.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import {
  escapeFieldValue,
  type FieldTerm,
  formatLabelSelector,
  parseLabelSelector,
} from '../../../../shared/kube/selectors.ts';
import type { ApiResource } from '../../../../shared/member/member.ts';
import { parseFieldSelector } from '../../cache/index.ts';
import { clusterLabel, type Links, standardName } from './links.ts';

export interface Subject {
  resource: ApiResource;
  /** Set when a name ended in `@CLUSTER`, or the selector had the cluster label. */
  cluster?: string;
  /** The name without `@CLUSTER`, when one object is asked for in the path or by `metadata.name`. */
  name?: string;
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
}

/** Splits `NAME@CLUSTER` at the last `@`. A name like `ann@example.com` is bare, as no cluster has such a name. */
export function splitName(typed: string): { name: string; cluster?: string } {
  const at = typed.lastIndexOf('@');
  const cluster = typed.slice(at + 1);
  return at > 0 && clusterNamePattern.test(cluster) ? { name: typed.slice(0, at), cluster } : { name: typed };
}

/** An API server has no path for a cluster-scoped resource in a namespace, or for a namespaced object outside one. */
export function requireScope({ plural, namespaced }: ApiResource, name?: string, namespace?: string): void {
  if (namespaced ? name !== undefined && namespace === undefined : namespace !== undefined)
    throw new FedError('NotFound', `${plural} are ${namespaced ? '' : 'not '}in namespaces`);
}

export function useOwnContext(typed = 'NAME'): string {
  const { name, cluster = 'CLUSTER' } = splitName(typed);
  return `use --context ${cluster} and the name "${name}" (kubectl fed kubeconfig prints that context)`;
}

/** These fields hold an object's name, as `spec.nodeName` does. A node's events have its name as their UID too. */
const nameField = /(\.name|Name|^involvedObject\.uid)$/;

/**
 * Returns the selectors as members must get them. No member knows a name with `@CLUSTER`, so a term that must equal one
 * confines the request to that cluster, as the cluster label does. Any other use of either is refused, as it would
 * match nothing and pass for an answer.
 */
export function readSelectors(
  parameters: URLSearchParams,
  { warn, links }: { warn: (lines: string[]) => void; links?: Links },
): Pick<Subject, 'cluster' | 'name' | 'labelSelector' | 'fieldSelector'> {
  function refusal(term: string, value: string): FedError {
    const message = `the selector "${term}" holds "@", which members do not know; ${useOwnContext(value)}`;
    // `kubectl describe` drops the error, and would show an object as if nothing were related to it.
    warn([message]);
    return new FedError('BadRequest', message);
  }

  let cluster: string | undefined;
  function confine(to: string | undefined): void {
    if (cluster !== undefined && (to ?? cluster) !== cluster)
      throw new FedError('BadRequest', `the selectors name two clusters, ${cluster} and ${to}`);
    cluster ??= to;
  }
  function withoutCluster(value: string): string {
    const split = splitName(value);
    confine(split.cluster);
    return split.name;
  }

  let labelSelector =
    parameters
      .get('labelSelector')
      ?.replaceAll(
        /(?<!!)=(\s*)([^\s=!(),]+)/g,
        (_, space: string, value: string) => `=${space}${withoutCluster(value)}`,
      ) || undefined;
  const labelValue = labelSelector?.split(/[\s=!(),]/).find((word) => word.includes('@'));
  if (labelSelector && labelValue) throw refusal(labelSelector, labelValue);
  const { matchExpressions = [] } = parseLabelSelector(labelSelector ?? '');
  for (const { key, operator, values = [] } of matchExpressions) {
    if (key !== clusterLabel) continue;
    if (operator !== 'In' || values.length > 1 || !clusterNamePattern.test(values.join()))
      throw new FedError(
        'BadRequest',
        `select one cluster, like ${clusterLabel}=eu-1, or leave that label out`,
      );
    confine(values[0]);
  }
  const others = matchExpressions.filter(({ key }) => key !== clusterLabel);
  if (others.length < matchExpressions.length)
    labelSelector = formatLabelSelector({ matchExpressions: others }) || undefined;

  let name: string | undefined;
  const terms = termsOf(parameters.get('fieldSelector') ?? '').map(({ field, equal, value }) => {
    const operator = equal ? '=' : '!=';
    const isName = equal && nameField.test(field);
    if (!isName && value.includes('@')) throw refusal(field + operator + value, value);
    const own = isName ? withoutCluster(standardName(value, links)) : value;
    if (equal && field === 'metadata.name') name ??= own;
    return field + operator + escapeFieldValue(own);
  });
  return { cluster, name, labelSelector, fieldSelector: terms.join(',') || undefined };
}

function termsOf(selector: string): FieldTerm[] {
  try {
    return parseFieldSelector(selector);
  } catch (cause) {
    const { message } = FedError.from(cause);
    throw new FedError('BadRequest', `${message}; write it like status.phase=Running`, { cause });
  }
}
