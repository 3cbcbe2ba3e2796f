import { createHash } from 'node:crypto';

/** A user's account in the memory budgets of hubs and agents. It is a hash, as an agent needs no user's name. */
export function accountOf(user: string): string {
  return createHash('sha256').update(user).digest('base64url').slice(0, 16);
}

/**
 * The account for what the hub reads on a user's behalf: streams and last-known pages. An answer that is being put
 * together waits for those, so they must not wait in the same account for the answer's bytes.
 */
export function sourceAccount(account = ''): string {
  return `${account} sources`;
}
