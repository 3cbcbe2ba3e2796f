/**
 * One cluster's API as it was at a moment, for the kubectl that `describe` runs. It serves discovery, gets and lists
 * with the caller's rights, and nothing else.
 *
 * The path names the moment, so live, last-known and past answers never mix. No kubeconfig leads here, because a client that
 * ignores warnings would take last-known objects for live ones.
 */
import { parsePathMoment, readOnlyPrefix } from '../../../../shared/api/read-only-path.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { parseRequestInfo } from '../../../../shared/kube/request-info.ts';
import { sendJson } from '../../links/index.ts';
import { authorize } from '../proxy/access.ts';
import type { ProxyCall } from '../query/request.ts';
import { serveLastKnown } from './last-known.ts';

/** Splits what follows a cluster's `proxy` into a moment, if this is the read-only path, and the path of the request. */
export function splitMoment(path: string): { moment?: string; path: string } {
  if (!path.startsWith(readOnlyPrefix)) return { path };
  const [moment = '', ...segments] = path.slice(readOnlyPrefix.length).split('/');
  return { moment, path: `/${segments.join('/')}` };
}

/** `serveLive` is the cluster's own context, which checks the caller's rights itself. */
export async function serveReadOnly(
  call: ProxyCall,
  cluster: string,
  segment: string,
  serveLive: (call: ProxyCall, cluster: string) => Promise<void>,
): Promise<void> {
  const { request, response, parameters } = call;
  const info = parseRequestInfo(request.method ?? '', call.path, parameters);
  // A GET of a subresource can do more than read, as `proxy` does.
  const isRead = ['get', 'list'].includes(info.verb) && !(info.type === 'resource' && info.subresource);
  if (request.method !== 'GET' || request.headers.upgrade || parameters.has('watch') || !isRead) {
    const message =
      "this path only gets and lists objects; use the cluster's context from: kubectl fed kubeconfig";
    const status = { kind: 'Status', apiVersion: 'v1', status: 'Failure', reason: 'MethodNotAllowed' };
    return sendJson(response, 405, { ...status, code: 405, message }, { allow: 'GET' });
  }
  const moment = parsePathMoment(segment);
  if (moment === 'now') return await serveLive(call, cluster);
  if (moment === undefined)
    throw new FedError(
      'BadRequest',
      "the hub knows no such moment; its version may differ from the plugin's",
    );
  await authorize(call, cluster, info);
  await serveLastKnown(call, cluster, info, moment === 'last-known' ? undefined : moment);
}
