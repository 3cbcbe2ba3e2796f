import { createPublicKey, type KeyObject } from 'node:crypto';
import { agent } from '../../../shared/api/names.ts';
import { wordsOf } from '../../../shared/api/rotation.ts';
import { certificatesIn, fingerprintOf } from '../../../shared/base/pem.ts';
import { Notifier } from '../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { builtIn, type Secret } from '../../../shared/kube/objects.ts';
import type { ResourceClient } from '../../../shared/kube/resource-client.ts';
import { decodeSecret, encodeSecret } from '../../../shared/kube/secrets.ts';
import { parseKey, type Route } from './settings.ts';

/** The agent's own Secret, which all its pods share. GitOps reverts the ConfigMap, so what the hub sends goes here. */
export interface StoredKeys {
  'key.pem'?: string;
  /** It is stored before the hub hears of it, and used only once the hub accepts it. */
  'next-key.pem'?: string;
  nextKeyMadeFor?: string;
  /** The hub's roots, as of `trustId`. */
  'roots.crt'?: string;
  trustId?: string;
  /** The fingerprints of retired roots. None is ever taken off, whatever a hub says later. */
  retired?: string;
}

/** The certificates to verify the hub with. Those of an ingress are among `configured`, and no rotation concerns them. */
export function trustedCa(configured: string, stored: StoredKeys): string {
  if (!stored.retired && !stored['roots.crt']) return configured;
  const retired = new Set(wordsOf(stored.retired));
  const all = new Set([configured, stored['roots.crt']].flatMap(certificatesIn));
  // With an empty text, Node.js would trust every public CA.
  return [...all].filter((pem) => !retired.has(fingerprintOf(pem))).join('') || '\n';
}

export function publicKeyOf(key: KeyObject): string {
  return createPublicKey(key).export({ type: 'spki', format: 'pem' }).toString();
}

/** This pod's copy of the Secret. */
export class Keyring {
  readonly changes = new Notifier();
  key: KeyObject;
  stored: StoredKeys = {};
  readonly #secrets: ResourceClient<Secret>;
  #route: { configured: Route; trusted: Route } | undefined;
  /** Reads are numbered, so that a slow one cannot bring back what a later one has replaced. */
  #started = 0;
  #adopted = 0;

  constructor(own: ApiClient, key: KeyObject) {
    this.#secrets = own.resource(builtIn.secrets, agent.namespace);
    this.key = key;
  }

  /** Returns the same object until the settings or the trusted roots change. */
  routeOf(configured: Route): Route {
    if (this.#route?.configured !== configured)
      this.#route = { configured, trusted: { ...configured, ca: trustedCa(configured.ca, this.stored) } };
    return this.#route.trusted;
  }

  /** If the Secret has been deleted, the pod goes on with what it has. */
  async read(): Promise<Secret | undefined> {
    const number = ++this.#started;
    const secret = await this.#secrets.find(agent.keySecret);
    if (!secret || number < this.#adopted) return secret;
    this.#adopted = number;
    const [before, stored]: [StoredKeys, StoredKeys] = [this.stored, decodeSecret(secret)];
    const isNew = (field: keyof StoredKeys): boolean => stored[field] !== before[field];
    const hasNewRoots = isNew('roots.crt') || isNew('retired');
    if (isNew('key.pem')) this.key = parseKey(stored['key.pem'] ?? '');
    if (hasNewRoots) this.#route = undefined;
    this.stored = stored;
    if (hasNewRoots || isNew('key.pem')) this.changes.notify();
    return secret;
  }

  /** Fails with `Conflict` if another pod has written since `secret` was read. An undefined field is removed. */
  async write(secret: Secret, changes: StoredKeys): Promise<void> {
    await this.#secrets.update({ ...secret, data: encodeSecret({ ...decodeSecret(secret), ...changes }) });
  }
}
