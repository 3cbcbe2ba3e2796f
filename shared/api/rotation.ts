/**
 * What the control plane stores of the rotation of the hub's CA and of the agents' keys. The plugin writes requests,
 * and the hub writes all else. Each step is one conditional write, so a crash leaves a state that works.
 */

/**
 * - `Distributing`: the old root signs, and all parts learn to trust the new one too.
 * - `Switching`: the new root signs, and the old one is trusted until every replica has followed.
 * - `Retiring`: all parts learn to distrust the old root.
 * - `Done`: all of them have said that they do.
 */
export type Phase = 'Distributing' | 'Switching' | 'Retiring' | 'Done';

/** The hub's CA Secret. Until the first rotation it has only the first two fields. Certificates and keys are in PEM. */
export interface Authority {
  /** The root that signs. */
  'tls.crt': string;
  'tls.key': string;
  /** The root that is going to. */
  'next.crt'?: string;
  'next.key'?: string;
  /** Roots that have signed, and are still trusted. */
  'previous.crt'?: string;
  /** Each root as signed by the one before it, newest first, so that an agent which is behind can still verify the hub. */
  'cross.crt'?: string;
  /** The fingerprints of the roots that nothing may trust again, separated by spaces. */
  retired?: string;
  /** Changes whenever the trusted or the retired roots do. Agents acknowledge it. */
  trustId?: string;
  phase?: Phase;
  /** The ID of the last request, and of the last one that the hub has begun. */
  requested?: string;
  begun?: string;
  /** `hold` waits for the user, and `now` waits for no cluster. */
  retire?: 'acknowledged' | 'hold' | 'now';
}

/** The fields of a cluster's `Enrolment` that only a rotation sets. */
export interface RotationRecord {
  /** The `trustId` that is stored in the member, and that all its active agents have loaded. */
  trustId?: string;
  /** Until then: a `trustId` and the agents that have loaded it, separated by spaces. */
  loadedBy?: string;
  /** The ID of the last request for a new key, and of the one for which `publicKey` was made. */
  keyRequested?: string;
  keyMadeFor?: string;
  /** Is accepted beside `publicKey`, and replaces it once an agent has used it. */
  nextPublicKey?: string;
  nextKeyMadeFor?: string;
  /** Why the cluster cannot catch up until `join` is repeated. */
  needsJoin?: 'OldAgent' | 'MissingRights';
}

/** Takes the decoded data of the Secret. */
export function authorityOf(data: Record<string, string>): Authority {
  return { 'tls.crt': '', 'tls.key': '', ...data };
}

/** Whether a request for a new root waits for the hub to begin it. */
export function hasRequest({ requested, begun }: Authority): boolean {
  return requested !== begun;
}

/** Whether the hub has begun a rotation, and has not finished it. */
export function isRotating({ phase = 'Done' }: Authority): boolean {
  return phase !== 'Done';
}

export function trustedRoots(authority: Authority): string {
  const roots = [authority['previous.crt'], authority['tls.crt'], authority['next.crt']];
  // A file that was restored by hand may lack its last newline.
  return roots.map((pem) => (pem ? `${pem.trimEnd()}\n` : '')).join('');
}

export function wordsOf(text: string | undefined): string[] {
  return text?.split(/\s+/).filter(Boolean) ?? [];
}

/** An acknowledgement goes with its key, since the name may next be given to a rebuilt cluster. */
export function lacksTrust(
  record: RotationRecord & { publicKey?: string },
  trustId: string | undefined,
): boolean {
  return trustId !== undefined && (record.trustId !== trustId || record.publicKey === undefined);
}

export function owesKey({ keyRequested, keyMadeFor }: RotationRecord): boolean {
  return keyRequested !== undefined && keyRequested !== keyMadeFor;
}
