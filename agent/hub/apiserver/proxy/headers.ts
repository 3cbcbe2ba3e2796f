/** Only listed headers cross the hub, so no login, identity or cookie does, under whatever name. */
import type { IncomingMessage } from 'node:http';
import { FedError } from '../../../../shared/base/errors.ts';
import type { RawHeaders, RawResponse } from '../../../../shared/kube/raw-request.ts';

const bodyHeaders = ['content-type', 'content-encoding'];
const upgradeHeaders = ['upgrade', 'x-stream-protocol-version'];

const toMember = [...bodyHeaders, 'accept', 'accept-encoding', 'if-none-match', 'user-agent'];
const upgradeToMember = [...upgradeHeaders, 'sec-websocket-key', 'sec-websocket-version'];
/** `content-length` is left out, as the hub frames the answer itself, on a connection that other users share. */
const toClient = [
  ...bodyHeaders,
  'cache-control',
  'etag',
  'retry-after',
  'vary',
  'warning',
  'x-accepted-stream-protocol-versions',
];
const upgradeToClient = [...upgradeHeaders, 'sec-websocket-accept', 'sec-websocket-protocol'];

/** Browsers send their token as a websocket subprotocol. */
const bearerProtocol = 'base64url.bearer.authorization.k8s.io.';

export function requestHeaders({ headers, headersDistinct }: IncomingMessage): RawHeaders {
  const plain = pick(headers, toMember);
  if (!headers.upgrade || !/\bupgrade\b/i.test(headers.connection ?? '')) return plain;
  // Another protocol, such as h2c, could carry requests that the hub never saw.
  if (!/^(websocket|spdy\/3\.1)$/i.test(headers.upgrade))
    throw new FedError('BadRequest', 'only upgrades to WebSocket and SPDY/3.1 are served');
  const protocols = (headers['sec-websocket-protocol'] ?? '')
    .split(',')
    .map((protocol) => protocol.trim())
    .filter((protocol) => protocol && !protocol.startsWith(bearerProtocol));
  return {
    ...plain,
    ...pick(headersDistinct, upgradeToMember),
    ...(protocols.length > 0 && { 'sec-websocket-protocol': protocols.join(', ') }),
  };
}

export function responseHeaders({ status, headers }: RawResponse): RawHeaders {
  if (status === 101) return { connection: 'Upgrade', ...pick(headers, upgradeToClient) };
  // A member's page must not run as the control plane's in a browser.
  return { ...pick(headers, toClient), 'content-security-policy': 'sandbox' };
}

function pick(headers: Partial<RawHeaders>, names: string[]): RawHeaders {
  return Object.fromEntries(names.flatMap((name) => (headers[name] ? [[name, headers[name]]] : [])));
}

/** The fleet contexts send about ten warnings at most, and many proxies allow only 4 KiB of headers. */
const maxWarningLength = 360;

/** A `Warning` header's value. Members write part of the text, and kubectl drops one with a control character. */
export function warningHeader(text: string): string {
  const quoted = text.replaceAll(/[^ -~]+/g, ' ').replaceAll(/["\\]/g, '\\$&');
  if (quoted.length <= maxWarningLength) return `299 - "${quoted}"`;
  return `299 - "${quoted.slice(0, maxWarningLength).replace(/\\+$/, '')}..."`;
}
