import { createSecureContext, type SecureContext } from 'node:tls';
import { LRUCache } from 'lru-cache';
import type { Credentials } from './connection.ts';

/** A hub or an agent has a few logins, and each rotation leaves an old one to drop out. */
const contexts = new LRUCache<string, SecureContext>({ max: 16 });

/** Making one for each connection costs a millisecond, and native memory that is slow to be collected. */
export function secureContextOf({ ca, cert, key }: Omit<Credentials, 'headers'>): SecureContext {
  const id = JSON.stringify([ca, cert, key]);
  // kubectl trusts a cluster's CA also where that is no root.
  const context =
    contexts.get(id) ?? createSecureContext({ ca, cert, key, allowPartialTrustChain: ca !== undefined });
  contexts.set(id, context);
  return context;
}
