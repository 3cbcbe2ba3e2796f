/** A URL's host as sockets and certificates take it: an IPv6 address has no brackets. */
export function bareHost(url: URL): string {
  return url.hostname.replaceAll(/[[\]]/g, '');
}
