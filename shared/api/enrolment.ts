import { createHash, randomBytes } from 'node:crypto';
import type { RotationRecord } from './rotation.ts';

/**
 * A cluster's Secret on the control plane. The plugin writes the token fields, and the hub drops them in the
 * conditional write that binds the key. A GitOps sync or a restore of the MemberCluster cannot lose it.
 */
export interface Enrolment extends RotationRecord {
  tokenHash?: string;
  /** RFC 3339. */
  tokenExpires?: string;
  /** The agents' public key, in PEM. */
  publicKey?: string;
  /** The UID of the member's kube-system namespace. */
  clusterUID?: string;
}

export function createJoinToken(): string {
  return `fed_${randomBytes(32).toString('base64url')}`;
}

/** The cluster's name is hashed too, so the token opens no other name. */
export function hashJoinToken(cluster: string, token: string): string {
  return createHash('sha256').update(`${cluster}:${token}`).digest('hex');
}
