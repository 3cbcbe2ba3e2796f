import { createPublicKey, type KeyObject } from 'node:crypto';
import { decodeJwt, errors, jwtVerify } from 'jose';
import { LRUCache } from 'lru-cache';
import { FedError } from '../../../shared/base/errors.ts';
import { protocols } from '../../../shared/tunnel/frame.ts';
import {
  agreeProtocol,
  type Claims,
  claimsSchema,
  isTicket,
  offerSchema,
  parseMessage,
  ticketOf,
  tokenAlgorithm,
  tokenAudience,
  tokenLifeSeconds,
} from '../../../shared/tunnel/messages.ts';

/** The agent reads our clock from an answer, which may have been slow to arrive. */
const clockToleranceSeconds = 90;

interface VerifiedToken {
  claims: Claims;
  publicKey: string;
  protocol: number;
}

type KeyOf = (cluster: string) => string | undefined;

/** The verified tokens, by their tickets. The limit is in bytes, as anybody can sign a long join token. */
const verified = new LRUCache<string, VerifiedToken & { expiresAt: number }>({ maxSize: 16 << 20 });

/** Reading a key takes longer than checking a signature with it. */
const keys = new LRUCache<string, KeyObject>({ max: 4096, memoMethod: (pem) => createPublicKey(pem) });

/** An unknown name and a wrong key get the same error, so that an outsider learns no names. */
export function keyRejected(): FedError {
  return new FedError(
    'KeyRejected',
    'the hub does not know this key for this cluster; it has not joined, or was unjoined',
  );
}

function tokenOf(authorization: string | undefined): string {
  return authorization?.replace(/^Bearer /, '') ?? '';
}

/** Returns the unverified cluster name, which is good only for routing. It is empty if the token is malformed. */
export function claimedCluster(authorization: string | undefined): string {
  try {
    return decodeJwt(tokenOf(authorization)).sub ?? '';
  } catch {
    return '';
  }
}

function recall(ticket: string, keyOf: KeyOf): VerifiedToken | undefined {
  const known = verified.get(ticket);
  return known && known.expiresAt > Date.now() && known.publicKey === keyOf(known.claims.sub)
    ? known
    : undefined;
}

/** As `verifyToken`, but the ticket of a token that this replica has verified will do too. */
export async function verifyTokenOrTicket(
  authorization: string | undefined,
  keyOf: KeyOf,
): Promise<VerifiedToken> {
  const known = isTicket(authorization)
    ? recall(authorization, keyOf)
    : await verifyToken(authorization, keyOf);
  if (!known) throw keyRejected();
  return known;
}

/**
 * Checks an agent's `Authorization` header against the key that `keyOf` gives for the cluster that it claims.
 * `VersionMismatch` is thrown only for a token with a valid signature.
 */
export async function verifyToken(authorization: string | undefined, keyOf: KeyOf): Promise<VerifiedToken> {
  const token = tokenOf(authorization);
  const ticket = ticketOf(authorization ?? '');
  const known = recall(ticket, keyOf);
  if (known) return known;
  try {
    const publicKey = keyOf(decodeJwt(token).sub ?? '');
    if (!publicKey) throw keyRejected();
    const { payload } = await jwtVerify(token, keys.memo(publicKey), {
      algorithms: [tokenAlgorithm],
      audience: tokenAudience,
      requiredClaims: ['exp'],
      maxTokenAge: tokenLifeSeconds,
      clockTolerance: clockToleranceSeconds,
    });
    const protocol = agreeProtocol(protocols, parseMessage(offerSchema, payload).protocols);
    const entry = {
      publicKey,
      protocol,
      claims: parseMessage(claimsSchema, payload),
      expiresAt: Math.min(payload.exp ?? 0, (payload.iat ?? 0) + tokenLifeSeconds) * 1000,
    };
    verified.set(ticket, entry, { size: token.length + publicKey.length });
    return entry;
  } catch (error) {
    if (error instanceof FedError) throw error;
    const mistimed =
      error instanceof errors.JWTExpired ||
      (error instanceof errors.JWTClaimValidationFailed && error.claim === 'iat');
    throw mistimed ? new FedError('ClockSkew', "the token is not valid at the hub's time") : keyRejected();
  }
}
