/**
 * Tells whether two contexts reach one cluster. No single sign proves it: one address can front many clusters, by path
 * or by login, and a restored copy has every UID of its original.
 */
import { text } from 'node:stream/consumers';
import { Scope } from '../../../shared/base/scope.ts';
import type { ApiRequest } from '../../../shared/kube/transport.ts';
import type { ContextMember } from './member.ts';

export interface Identity {
  /** The server with its path, proxy and TLS name. */
  address: string;
  /** False if it gave no usable answer, so that asking again may tell more. */
  hasAnswered: boolean;
  /** That of the namespace kube-system, if the user may read it. */
  uid?: string;
  /** An API server sends this even with a refusal. It differs between clusters, but also between classes of users. */
  flowSchemaUid?: string;
}

/** `related` is one cluster, or a cluster and a restored copy of it. */
export type Relation = 'same' | 'related' | 'distinct';

interface Reply {
  status: number;
  flowSchemaUid?: string;
  body?: { metadata?: { uid?: string }; items?: { spec?: { renewTime?: string } }[] } | null;
}

export async function askIdentity(
  context: ContextMember,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<Identity> {
  const reply = await get(context, { path: '/api/v1/namespaces/kube-system' }, timeoutMs, signal);
  const { server, proxyUrl, tlsServerName } = context.connection ?? {};
  return {
    address: server
      ? [server.href.replace(/\/+$/, ''), proxyUrl?.href, tlsServerName].join(' ')
      : context.name,
    hasAnswered: reply !== undefined && [200, 403, 404].includes(reply.status),
    uid: reply?.body?.metadata?.uid,
    // Under a path, the header may be that of a cluster in front.
    flowSchemaUid: reply?.flowSchemaUid && `${reply.flowSchemaUid} ${server?.pathname.replace(/\/+$/, '')}`,
  };
}

export function relate(a: Identity, b: Identity): Relation {
  const hasUids = a.uid !== undefined && b.uid !== undefined;
  if (hasUids && a.uid !== b.uid) return 'distinct';
  const sharesData = hasUids || (a.flowSchemaUid !== undefined && a.flowSchemaUid === b.flowSchemaUid);
  const sharesAddress = a.address === b.address;
  if (sharesData && sharesAddress) return 'same';
  return sharesData || sharesAddress ? 'related' : 'distinct';
}

/**
 * When the cluster's API servers last renewed their Leases, if the user may list those. Each does so at its start and
 * every 10 s, with a time in microseconds, so a restored copy never agrees with its original. The holders' names would
 * not do: a server keeps the name that it finds in the Lease for its host.
 */
export async function askRenewals(
  context: ContextMember,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<string | undefined> {
  const request = {
    path: '/apis/coordination.k8s.io/v1/namespaces/kube-system/leases',
    query: { labelSelector: 'apiserver.kubernetes.io/identity=kube-apiserver' },
  };
  const items = (await get(context, request, timeoutMs, signal))?.body?.items;
  if (!Array.isArray(items)) return undefined;
  return (
    items
      .flatMap((lease) => lease?.spec?.renewTime ?? [])
      .sort()
      .join() || undefined
  );
}

/** A failure only leaves the question open. The read beside it reports whatever is wrong with the context. */
async function get(
  context: ContextMember,
  request: ApiRequest,
  timeoutMs: number,
  signal: AbortSignal,
): Promise<Reply | undefined> {
  using scope = new Scope(signal).setDeadline(context.clock, timeoutMs, () => 'no answer');
  try {
    const { api } = context.reader(timeoutMs, scope.signal);
    const { status, headers, body } = await api.request({ ...request, signal: scope.signal });
    const json = await text(body);
    return {
      status,
      flowSchemaUid: headers['x-kubernetes-pf-flowschema-uid']?.toString(),
      body: status === 200 ? (JSON.parse(json) as Reply['body']) : undefined,
    };
  } catch {
    return undefined;
  }
}
