import { FedError } from '../base/errors.ts';
import type { Connection } from '../kube/connection.ts';

/** What proves who the user is: an Authorization header, a client certificate, or both. */
export interface Identity {
  authorization?: string;
  cert?: string;
  key?: string;
}

export interface Login extends Pick<Connection, 'rejected' | 'close'> {
  /** `ca` is the cluster's, which a login program may ask for. */
  identity(ca: string | undefined): Promise<Identity>;
}

export function basic(username: string, password = ''): string {
  return `Basic ${Buffer.from(`${username}:${password}`).toString('base64')}`;
}

export function bearer(token: string, source: string): string {
  const trimmed = token.trim();
  if (/^[ -~]+$/.test(trimmed)) return `Bearer ${trimmed}`;
  const problem = trimmed ? 'holds a line break or a character outside ASCII' : 'is empty';
  throw new FedError('LoginFailed', `the token from ${source} ${problem}; get a new one`);
}
