import { type FieldTerm, splitFieldSelector } from '../../shared/kube/field-terms.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import type { ApiResource } from '../../shared/member/catalogue.ts';
import { qualifiedName } from '../../shared/member/resolve-resource.ts';
import { knownFieldValues } from './where/known-values.ts';
import { choose } from './where/spelling.ts';

/** Says why a field selector can match no object, if it cannot. An API server answers one with an empty list. */
export function reviewFieldSelector(
  { fieldSelector, namespace }: FleetQuery,
  resources: ApiResource[],
): string | undefined {
  const terms = splitFieldSelector(fieldSelector).terms.filter(({ equal }) => equal);
  for (const { field, value } of terms) {
    for (const resource of resources) {
      const known = knownFieldValues[`${qualifiedName(resource)} ${field}`];
      if (known && !known.includes(value)) return `${field} is never "${value}"; ${choose(value, known)}`;
    }
  }
  const implied: FieldTerm[] =
    namespace === undefined ? [] : [{ field: 'metadata.namespace', equal: true, value: namespace }];
  const values = new Map<string, string>();
  for (const { field, value } of [...implied, ...terms]) {
    const earlier = values.get(field) ?? value;
    if (earlier !== value)
      return `${field} cannot be both "${earlier}" and "${value}"; run one gate for each`;
    values.set(field, value);
  }
  return undefined;
}
