import type { IncomingMessage } from 'node:http';
import type { TLSSocket } from 'node:tls';
import { FedError } from '../../../../shared/base/errors.ts';
import type { FrontProxy } from '../../controllers/index.ts';

/** Who is calling, in the fields of a SubjectAccessReview. */
export interface Caller {
  user: string;
  uid: string | undefined;
  groups: string[];
  extra: Record<string, string[]>;
}

/** Reads the caller from the identity headers, which it trusts only on a connection with the front proxy's certificate. */
export function callerOf(request: IncomingMessage, proxy: FrontProxy): Caller {
  const socket = request.socket as TLSSocket;
  const commonName: unknown = socket.authorized && socket.getPeerCertificate().subject?.CN;
  const isAllowed = proxy.allowedNames.length === 0 || proxy.allowedNames.some((name) => name === commonName);
  if (!socket.authorized || !isAllowed) {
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
