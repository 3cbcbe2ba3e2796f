export interface Connection {
  /** If it has a path, that is the prefix of every request's path. */
  server: URL;
  tlsServerName?: string;
  /** Only the user sets this, in a kubeconfig or with kubectl's flag. */
  insecureSkipTlsVerify?: boolean;
  proxyUrl?: URL;
  /** Only for a user's own login. A redirect must not lead a hub or an agent to a path that nobody authorised. */
  followsRedirects?: boolean;
  /** Requests beyond this many wait for a connection. By default each opens one if none is free. */
  maxConnections?: number;
  /** Called for every request, so that a rotated token or CA file takes effect at once. */
  credentials(): Promise<Credentials>;
  /** Called after a 401, so that a login that was revoked before it expired is renewed. */
  rejected?: () => void;
  /** Called when a connection has closed. An HTTP proxy hides that. */
  disconnected?: () => void;
  /** Ends a login program that is still running, unless another connection waits for it. */
  close?: () => void;
}

export interface Credentials {
  /** PEM. Without it, the system's CAs are trusted. */
  ca?: string;
  cert?: string;
  key?: string;
  /** `Authorization` and `Impersonate-*`. An array is sent as a repeated header. */
  headers: Record<string, string | string[]>;
}

/** A URL's host as sockets and certificates take it: an IPv6 address has no brackets. */
export function bareHost(url: URL): string {
  return url.hostname.replaceAll(/[[\]]/g, '');
}

const defaultPorts: Record<string, string> = { 'http:': '80', 'https:': '443', 'socks5:': '1080' };

export function portOf(url: URL): number {
  return Number(url.port || defaultPorts[url.protocol]);
}
