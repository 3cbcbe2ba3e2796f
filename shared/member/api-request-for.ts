import { FedError } from '../base/errors.ts';
import type { ApiRequest } from '../kube/transport.ts';
import { groupVersionPath } from './discover.ts';
import type { ListRequest } from './member.ts';

/** The GET for a read. `listQuery` is added unless one object is named. */
export function apiRequestFor(request: ListRequest, listQuery: ApiRequest['query']): ApiRequest {
  const { resource, namespace, name, table, detail, labelSelector, fieldSelector } = request;
  if (resource.namespaced && name !== undefined && namespace === undefined) {
    throw new FedError(
      'BadRequest',
      'a resource cannot be retrieved by name across all namespaces; use --field-selector metadata.name=NAME',
    );
  }
  const segments = [
    ...(resource.namespaced && namespace !== undefined ? ['namespaces', namespace] : []),
    resource.plural,
    ...(name === undefined ? [] : [name]),
  ];
  const whole = detail === 'object' || detail === 'full';
  return {
    path: [groupVersionPath(resource), ...segments.map(encodeURIComponent)].join('/'),
    query: {
      ...(name === undefined && { labelSelector, fieldSelector, ...listQuery }),
      ...(table && { includeObject: whole ? 'Object' : 'Metadata' }),
    },
    headers: table ? { accept: 'application/json;as=Table;v=v1;g=meta.k8s.io,application/json' } : {},
  };
}
