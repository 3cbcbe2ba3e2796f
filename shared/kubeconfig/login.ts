import { FedError } from '../fed-error.ts';

/** What proves who the user is: an Authorization header, a client certificate, or both. */
export interface Identity {
  authorization?: string;
  cert?: string;
  key?: string;
}

export interface Login {
  /** `ca` is the cluster's, which a login program may ask for. */
  identity(ca: string | undefined): Promise<Identity>;
  rejected?: () => void;
}

export function bearer(token: string, source: string): string {
  const trimmed = token.trim();
  if (/^[ -~]+$/.test(trimmed)) return `Bearer ${trimmed}`;
  const problem = trimmed ? 'holds a line break or a character outside ASCII' : 'is empty';
  throw new FedError('LoginFailed', `the token from ${source} ${problem}; get a new one`);
}
