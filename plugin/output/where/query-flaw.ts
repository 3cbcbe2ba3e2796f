import { namespaceOf } from '../../../shared/fleet/absence.ts';
import type { ClusterAnswer } from '../../../shared/fleet/answer.ts';
import type { FleetQuery } from '../../../shared/fleet/query.ts';
import { splitFieldSelector } from '../../../shared/kube/selectors.ts';
import type { ApiResource } from '../../../shared/member/member.ts';
import { qualifiedName } from '../../../shared/member/resolve-resource.ts';
import { knownFieldValues, suggestValue } from './known-values.ts';

/** Says why the query may not be the one that the user meant. It must have had `verify`. */
export function findFlaw(fresh: ClusterAnswer[], query: FleetQuery, isEmpty: boolean): string | undefined {
  if (fresh.length === 0) return 'only fresh rows count, and there are none';
  const [ambiguous] = fresh.flatMap(({ gaps }) => gaps.ambiguous ?? []);
  if (ambiguous) return `"${ambiguous.typed}" means more than one kind`;
  const resources = fresh.flatMap(({ parts }) => parts.map(({ resource }) => resource));
  const mistake = isEmpty && reviewFieldSelector(query, resources);
  if (mistake) return mistake;
  const namespace = namespaceOf(query);
  const asked = fresh.filter(({ parts }) => parts.some(({ resource }) => resource.namespaced));
  if (namespace === undefined || asked.length === 0) return undefined;
  if (asked.some(({ gaps }) => gaps.hasNamespace)) return undefined;
  return asked.every(({ gaps }) => gaps.hasNamespace === false)
    ? `the namespace "${namespace}" exists in no cluster that answered`
    : `nothing shows that the namespace "${namespace}" exists; that takes the right to get it, and a current hub`;
}

/** Says why a field selector can match no object, if it cannot. An API server answers one with an empty list. */
function reviewFieldSelector(
  { fieldSelector, namespace }: FleetQuery,
  resources: ApiResource[],
): string | undefined {
  const terms = splitFieldSelector(fieldSelector).terms.filter(({ equal }) => equal);
  for (const { field, value } of terms) {
    for (const resource of resources) {
      const known = knownFieldValues[`${qualifiedName(resource)} ${field}`];
      if (known && !known.includes(value))
        return `${field} is never "${value}"; ${suggestValue(value, known)}`;
    }
  }
  const values = new Map<string, string | undefined>([['metadata.namespace', namespace]]);
  for (const { field, value } of terms) {
    const earlier = values.get(field) ?? value;
    if (earlier !== value)
      return `${field} cannot be both "${earlier}" and "${value}"; run one gate for each`;
    values.set(field, value);
  }
  return undefined;
}
