import { FedError, hasCode } from '../base/errors.ts';
import { splitFieldSelector } from '../kube/selectors.ts';
import type { ApiResource, Catalogue, ListRequest, Member } from '../member/member.ts';
import type { FleetQuery } from './query.ts';

/** Throws if a name that the catalogue lacks may be in a group whose discovery failed. */
export function proveUnserved(catalogue: Catalogue, typed: string, meaningsElsewhere: ApiResource[]): void {
  const [, ...rest] = typed.toLowerCase().split('.');
  const doubtful = catalogue.failedGroups.filter(
    (group) => group.startsWith(rest.join('.')) || group === rest.slice(1).join('.'),
  );
  // A broken metrics API is common, and says nothing about a CRD that other clusters know by this name.
  const groups = doubtful.filter(
    (group) => meaningsElsewhere.length === 0 || meaningsElsewhere.some((meaning) => meaning.group === group),
  );
  if (groups.length === 0) return;
  throw new FedError(
    'DiscoveryFailed',
    `"${typed}" is in none of its working APIs, and ${groups.join(', ')} did not answer; check the name, or give it as NAME.GROUP`,
  );
}

const namespaces: ApiResource = {
  group: '',
  version: 'v1',
  plural: 'namespaces',
  singular: 'namespace',
  kind: 'Namespace',
  namespaced: false,
  shortNames: [],
  categories: [],
};

/** The one namespace that a query is about, which a field selector can name too. */
export function namespaceOf({ namespace, fieldSelector }: FleetQuery): string | undefined {
  const { terms } = splitFieldSelector(fieldSelector);
  return namespace ?? terms.find(({ field, equal }) => equal && field === 'metadata.namespace')?.value;
}

/**
 * An API server lists a namespace that does not exist as an empty one, so an empty answer proves nothing. The caller
 * must have read `resource` in the namespace. Returns undefined if its existence cannot be established.
 */
export async function proveNamespace(
  member: Member,
  { namespace, resource, timeoutMs }: { namespace: string; resource: ApiResource; timeoutMs: number },
  signal: AbortSignal,
): Promise<boolean | undefined> {
  if (!/^[-a-z0-9]+$/.test(namespace)) return false;

  async function count(
    selection: Pick<ListRequest, 'resource' | 'name' | 'fieldSelector'>,
  ): Promise<number | 'forbidden'> {
    const request = { ...selection, table: false, detail: 'identity', timeoutMs } as const;
    let items = 0;
    try {
      for await (const event of member.list(request, signal)) if (event.type === 'page') items += event.items;
    } catch (error) {
      if (hasCode(error, 'Forbidden')) return 'forbidden';
      throw error;
    }
    return items;
  }

  const found = await count({ resource: namespaces, name: namespace });
  if (found !== 'forbidden') return found > 0;
  // A right that does not hold across the cluster comes from a RoleBinding, which needs its namespace to exist.
  const across = await count({ resource, fieldSelector: `metadata.namespace=${namespace}` });
  return across === 'forbidden' || across > 0 ? true : undefined;
}
