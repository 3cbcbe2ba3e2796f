/**
 * A reusable token's record on the control plane. One Secret holds its hash, its limits, its uses and what it may not
 * enrol, so one conditional write decides between two hub replicas, or between a hub and `unjoin`.
 *
 * A removal is written into the tokens that exist at that moment. No clock says which came first, so a wrong clock or a
 * restored backup cannot let a cluster back in.
 */
import { createHash, randomBytes } from 'node:crypto';
import * as z from 'zod';
import { ignoring } from '../base/errors.ts';
import { tryParseJson } from '../base/json.ts';
import type { ApiClient } from '../kube/client.ts';
import { builtIn, type Secret } from '../kube/objects.ts';
import { decodeSecret, encodeSecret } from '../kube/secrets.ts';
import { group, hub } from './names.ts';

export const reusableTokenType = `${group}/reusable-token`;
/** On a MemberCluster that a reusable token created: `TOKEN_ID/CLUSTER_UID`. */
export const enrolledByAnnotation = `${group}/enrolled-by`;
export const tokenIdPattern = /^[0-9a-f]{10}$/;
/** This is the largest fleet that was measured. */
export const maxTokenUses = 5000;
/** A Secret holds 1 MiB. */
const maxRecordBytes = 1_000_000;

const names = z.array(z.string());

const useSchema = z.object({
  name: z.string(),
  clusterUID: z.string(),
  /** False from the moment that the use is counted until the cluster's key is stored. */
  isDone: z.boolean(),
});

const tokenSchema = z.object({
  id: z.string(),
  hash: z.string(),
  /** RFC 3339. */
  expires: z.string(),
  isRevoked: z.boolean(),
  /** The names and patterns that it may enrol. */
  clusters: names,
  /** These three go into each MemberCluster. */
  labels: z.record(z.string(), z.string()),
  editNamespaces: names,
  debugNamespaces: names.optional(),
  maxUses: z.int(),
  uses: z.array(useSchema),
  /** What was in the fleet when the token was issued, or has left it since. */
  barred: z.object({ names, clusterUIDs: names }),
});

export type ReusableToken = z.infer<typeof tokenSchema>;
export type TokenUse = z.infer<typeof useSchema>;

/** The ID is no secret. It names the token in messages and in `token --list`. */
export function createReusableToken(): { id: string; text: string } {
  const id = randomBytes(5).toString('hex');
  return { id, text: `fed_${id}.${randomBytes(32).toString('base64url')}` };
}

/** Returns nothing for a one-time token, which has no dot. */
export function tokenIdOf(text: string): string | undefined {
  return /^fed_([0-9a-f]{10})\./.exec(text)?.[1];
}

export function hashReusableToken(text: string): string {
  return createHash('sha256').update(text).digest('hex');
}

export const tokenSecretName = (id: string): string => `reusable-token-${id}`;

/** Returns nothing for any other Secret. A damaged record counts as none, so it lets nobody in. */
export function decodeToken(secret: Secret | undefined): ReusableToken | undefined {
  if (secret?.type !== reusableTokenType) return undefined;
  const { data } = tokenSchema.safeParse(tryParseJson(decodeSecret(secret)['token.json'] ?? ''));
  return data && tokenSecretName(data.id) === secret.metadata.name ? data : undefined;
}

/** A token that has no room to remember a removal is revoked, so that it never holds up an `unjoin`. */
function encodeToken(token: ReusableToken): Record<string, string> {
  const json = JSON.stringify(token);
  if (Buffer.byteLength(json) <= maxRecordBytes) return encodeSecret({ 'token.json': json });
  const revoked: ReusableToken = { ...token, isRevoked: true, barred: { names: [], clusterUIDs: [] } };
  return encodeSecret({ 'token.json': JSON.stringify(revoked) });
}

export function isExpired({ expires }: ReusableToken, now: number): boolean {
  return !(Date.parse(expires) > now);
}

export function isBarred({ barred }: ReusableToken, name: string, clusterUID: string): boolean {
  return barred.names.includes(name) || barred.clusterUIDs.includes(clusterUID);
}

/** The stored tokens. Every call asks the control plane. */
export class TokenStore {
  readonly #secrets;

  constructor(api: ApiClient) {
    this.#secrets = api.resource(builtIn.secrets, hub.namespace);
  }

  async list(): Promise<ReusableToken[]> {
    const { items } = await this.#secrets.listAll({ fieldSelector: `type=${reusableTokenType}` });
    return items.flatMap((secret) => decodeToken(secret) ?? []);
  }

  async find(id: string): Promise<ReusableToken | undefined> {
    return decodeToken(await this.#secrets.find(tokenSecretName(id)));
  }

  async create(token: ReusableToken): Promise<void> {
    const metadata = { name: tokenSecretName(token.id) };
    await this.#secrets.create({ metadata, type: reusableTokenType, data: encodeToken(token) });
  }

  async delete(id: string): Promise<void> {
    await this.#secrets.delete(tokenSecretName(id)).catch(ignoring('NotFound'));
  }

  /**
   * Stores what `change` makes of the token, and asks it again if somebody else wrote first. If it returns nothing, the
   * token stays as it is. Resolves with the stored token, or with nothing if there is none.
   */
  async update(
    id: string,
    change: (token: ReusableToken) => ReusableToken | undefined,
  ): Promise<ReusableToken | undefined> {
    for (;;) {
      const secret = await this.#secrets.find(tokenSecretName(id));
      const token = decodeToken(secret);
      const changed = token && change(token);
      if (!secret || !changed) return token;
      const write = this.#secrets.update({ ...secret, data: encodeToken(changed) });
      const stored = await write.catch(ignoring('Conflict', 'NotFound'));
      if (stored) return decodeToken(stored);
    }
  }

  /** Keeps these tokens from enrolling a name or a cluster that leaves. Call it before the cluster's records go. */
  async bar(tokens: ReusableToken[], name: string, clusterUID: string | undefined): Promise<void> {
    const withBar = (token: ReusableToken): ReusableToken | undefined => {
      const { names: barredNames, clusterUIDs } = token.barred;
      const newNames = barredNames.includes(name) ? [] : [name];
      const newUIDs = !clusterUID || clusterUIDs.includes(clusterUID) ? [] : [clusterUID];
      if (token.isRevoked || newNames.length + newUIDs.length === 0) return undefined;
      const barred = { names: [...barredNames, ...newNames], clusterUIDs: [...clusterUIDs, ...newUIDs] };
      return { ...token, barred };
    };
    for (const token of tokens) if (withBar(token)) await this.update(token.id, withBar);
  }
}
