import type { ListRequest } from './member.ts';

type Lookup = Pick<ListRequest, 'namespace' | 'labelSelector' | 'fieldSelector' | 'table'>;

/** Makes a list tell only the member's version. One name that nothing has costs it a single key's lookup. */
export function versionLookup(namespace = 'default'): Lookup {
  return {
    namespace,
    labelSelector: undefined,
    fieldSelector: 'metadata.name=kubectl-fed-no-such-name',
    table: false,
  };
}
