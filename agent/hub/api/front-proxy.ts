import type { IncomingMessage } from 'node:http';
import type { TLSSocket } from 'node:tls';
import { FedError } from '../../../shared/fed-error.ts';
import type { ApiClient } from '../../../shared/kube/api-client.ts';
import { type DataObject, dataPath } from '../../../shared/kube/objects.ts';

/** How the control plane's API server tells an aggregated API who is calling. */
export interface FrontProxy {
  ca: string;
  /** Common names of its client certificate. As in Kubernetes, none means any that the CA signed. */
  allowedNames: string[];
  userHeaders: string[];
  uidHeaders: string[];
  groupHeaders: string[];
  extraPrefixes: string[];
}

/** In the fields of a SubjectAccessReview. */
export interface Caller {
  user: string;
  uid: string | undefined;
  groups: string[];
  extra: Record<string, string[]>;
}

export async function readFrontProxy(api: ApiClient): Promise<FrontProxy> {
  const path = dataPath('configmaps', 'kube-system', 'extension-apiserver-authentication');
  const { data = {} } = await api.json<DataObject>({ path });
  const ca = data['requestheader-client-ca-file'];
  if (!ca) {
    throw new FedError(
      'BadConfig',
      'the API server has no aggregation layer; start it with the --requestheader-* and --proxy-client-* flags',
    );
  }
  const list = (key: string): string[] =>
    (JSON.parse(data[`requestheader-${key}`] ?? 'null') as string[] | null) ?? [];
  const headers = (key: string): string[] => list(key).map((name) => name.toLowerCase());
  return {
    ca,
    allowedNames: list('allowed-names'),
    userHeaders: headers('username-headers'),
    uidHeaders: headers('uid-headers'),
    groupHeaders: headers('group-headers'),
    extraPrefixes: headers('extra-headers-prefix'),
  };
}

/** Believes the identity headers only on a connection with the front proxy's certificate. */
export function callerOf(request: IncomingMessage, proxy: FrontProxy): Caller {
  const socket = request.socket as TLSSocket;
  const commonName: unknown = socket.authorized && socket.getPeerCertificate().subject?.CN;
  if (
    !socket.authorized ||
    (proxy.allowedNames.length > 0 && !proxy.allowedNames.some((name) => name === commonName))
  ) {
    throw new FedError('Unauthorized', "only the control plane's API server may call the hub");
  }
  // Node.js reads header bytes as Latin-1, and names are UTF-8.
  const values = (name: string): string[] =>
    (request.headersDistinct[name] ?? []).map((value) => Buffer.from(value, 'latin1').toString());
  const [user] = proxy.userHeaders.flatMap(values);
  if (!user) throw new FedError('Unauthorized', 'the request names no user');
  const extras = Object.keys(request.headersDistinct).flatMap((name) => {
    const prefix = proxy.extraPrefixes.find((candidate) => name.startsWith(candidate));
    return prefix ? [[decodeURIComponent(name.slice(prefix.length)), values(name)] as const] : [];
  });
  return {
    user,
    uid: proxy.uidHeaders.flatMap(values)[0],
    groups: proxy.groupHeaders.flatMap(values),
    extra: Object.fromEntries(extras),
  };
}
