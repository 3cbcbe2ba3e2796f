import { FedError } from '../../../../shared/base/errors.ts';
import type { Attributes, ResourceInfo } from '../../../../shared/kube/request-info.ts';
import type { ProxyCall } from '../query/request.ts';
import { splitName, useOwnContext } from './subject.ts';

/** Answers a request as that cluster's own context does. */
export type ClusterProxy = (call: ProxyCall, cluster: string) => Promise<void>;

export function isLog({ verb, group, resource, subresource }: Attributes): boolean {
  return verb === 'get' && group === '' && resource === 'pods' && subresource === 'log';
}

export function logNeedsCluster(name: string): string {
  return `a log is read from one cluster; name the pod "${name}@CLUSTER"`;
}

/** Hands the log of `NAME@CLUSTER` to that cluster's context, which checks the rights and ends the stream. */
export function proxyLog(call: ProxyCall, info: ResourceInfo, proxy: ClusterProxy): Promise<void> {
  const { name, cluster } = splitName(info.name ?? '');
  if (cluster === undefined) throw new FedError('BadRequest', logNeedsCluster(name));
  if (info.namespace === undefined) throw new FedError('NotFound', 'pods are in namespaces');
  const { headers } = call.request;
  // Without its links, `kubectl logs deploy/NAME@CLUSTER` may have picked a pod of any cluster.
  if (/^kubectl(\.exe)?\//.test(headers['user-agent'] ?? '') && !headers['kubectl-command']) {
    const message = `logs need kubectl's command headers; unset KUBECTL_COMMAND_HEADERS, or ${useOwnContext()}`;
    throw new FedError('BadRequest', message);
  }
  const segments = ['api', info.version, 'namespaces', info.namespace, 'pods', name, 'log'];
  return proxy({ ...call, path: `/${segments.map(encodeURIComponent).join('/')}` }, cluster);
}
