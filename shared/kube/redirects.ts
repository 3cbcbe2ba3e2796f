import { FedError } from '../base/errors.ts';
import type { ApiResponse } from './transport.ts';

/** This is kubectl's limit. */
const maxRedirects = 10;

/**
 * Sends a request again wherever the server's own origin redirects it. A redirect to any other scheme, host or port is
 * returned as the answer, since every request carries the credentials. `send` takes a whole path with its query.
 */
export async function followRedirects<R extends ApiResponse>(
  { origin, host }: URL,
  { method, path }: { method: string; path: string },
  send: (redirectedPath?: string) => Promise<R>,
): Promise<R> {
  // The other statuses would turn a write into a GET, whose success would pass for the write's.
  const followed = method === 'GET' ? [301, 302, 303, 307, 308] : [307, 308];
  let address = origin + path;
  let response = await send();
  for (let count = 1; ; count++) {
    const { status, headers, body } = response;
    const next = followed.includes(status) && headers.location ? URL.parse(headers.location, address) : null;
    if (next?.origin !== origin) return response;
    for await (const _ of body);
    if (count === maxRedirects) {
      throw new FedError(
        'UnexpectedAnswer',
        `${host} redirected a request ${count} times; check the proxy in front of the API server`,
      );
    }
    address = next.href;
    response = await send(next.pathname + next.search);
  }
}
