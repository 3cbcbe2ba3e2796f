import { agent } from '../../../shared/api/names.ts';
import { wordsOf } from '../../../shared/api/rotation.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { certificatesIn, fingerprintOf } from '../../../shared/base/pem.ts';
import { type Backoff, backoffMs } from '../../../shared/base/retry.ts';
import { outcomeLogger } from '../../../shared/base/runtime.ts';
import { decodeSecret } from '../../../shared/kube/secrets.ts';
import { agentPaths, parseMessage } from '../../../shared/tunnel/messages.ts';
import {
  type KeyringOrder,
  keyringOrderSchema,
  type KeyringReport,
} from '../../../shared/tunnel/rotation.ts';
import { publicKeyOf, type StoredKeys } from '../local/keyring.ts';
import { generateKeyPem, parseKey } from '../local/settings.ts';
import type { AgentContext } from './context.ts';
import { HubClient } from './hub-client.ts';

/** The hub asks until the whole cluster has caught up, which may take a visit. Each try costs a TLS handshake. */
const retryBackoff: Backoff = { initialMs: 1000, maxMs: 60_000 };
/** A new key takes three rounds. The rest allows for a second request, and for writes that another pod wins. */
const maxRounds = 8;

/** Catches up with a rotation of the hub's CA or of the cluster's key, beside the heartbeats that announce it. */
export class Rotation {
  readonly #context: AgentContext;
  readonly #logOutcome: (error?: FedError) => void;
  #isRunning = false;
  /** The tries that the hub's present announcement has caused. */
  #tries: { cause: string; count: number; nextAt: number } | undefined;

  constructor(context: AgentContext) {
    this.#context = context;
    this.#logOutcome = outcomeLogger(context.log, 'catching up with a rotation');
  }

  /** Takes a heartbeat's reply. The roots may differ though the hub asks nothing, as after a restore of the Secret. */
  async onReply({ rotate, trustId }: { rotate?: string; trustId?: string }): Promise<void> {
    const { clock, keyring, signal } = this.#context;
    if (this.#isRunning || (rotate === undefined && trustId === keyring.stored.trustId)) return;
    const cause = `${rotate} ${trustId}`;
    if (this.#tries?.cause !== cause) this.#tries = { cause, count: 0, nextAt: -Infinity };
    const tries = this.#tries;
    if (clock.now() < tries.nextAt) return;
    this.#isRunning = true;
    const error = await this.#catchUp().then(
      () => undefined,
      (failure: unknown) => FedError.from(failure),
    );
    if (!signal.aborted) this.#logOutcome(error);
    tries.nextAt = clock.now() + backoffMs(retryBackoff, tries.count++);
    this.#isRunning = false;
  }

  async #catchUp(): Promise<void> {
    const { identity, keyring, log, timers } = this.#context;
    using hub = new HubClient(this.#context);
    const exchange = async (report: KeyringReport): Promise<KeyringOrder> =>
      parseMessage(keyringOrderSchema, await hub.post(agentPaths.rotate, () => report, timers.dialTimeoutMs));

    for (let round = 0; round < maxRounds; round++) {
      const secret = await keyring.read();
      if (!secret) {
        const message = `Secret ${agent.namespace}/${agent.keySecret} is gone; restart the agent, and repeat "kubectl fed join"`;
        throw new FedError('BadConfig', message);
      }
      const stored: StoredKeys = decodeSecret(secret);
      const next = stored['next-key.pem'] === undefined ? undefined : parseKey(stored['next-key.pem']);
      const nextKey = next && {
        publicKey: publicKeyOf(next),
        proof: await identity.proofBy(next),
        madeFor: stored.nextKeyMadeFor ?? '',
      };
      const report = { trustId: stored.trustId, nextKey };
      const changes = planChanges(stored, await exchange(report));
      if (Object.keys(changes).length === 0) return;
      try {
        await keyring.write(secret, changes);
        if ('trustId' in changes) log.info("stored the hub's roots");
        if ('key.pem' in changes) log.info("replaced the cluster's key");
      } catch (error) {
        if (hasCode(error, 'Forbidden')) await exchange({ ...report, isForbidden: true });
        if (!hasCode(error, 'Conflict')) throw error;
      }
    }
  }
}

/** What to store for an order of the hub. A next key is never replaced, since the hub may already accept it. */
export function planChanges(
  stored: StoredKeys,
  { trust, keyRequested, acceptsNextKey }: KeyringOrder,
): StoredKeys {
  const changes: StoredKeys = {};
  if (trust?.id !== stored.trustId) {
    const retired = new Set([...wordsOf(stored.retired), ...(trust?.retired ?? [])]);
    if (trust && certificatesIn(trust.roots).every((pem) => retired.has(fingerprintOf(pem)))) {
      const message = 'the hub has only retired roots, as after a restore; run: kubectl fed rotate ca';
      throw new FedError('BadConfig', message);
    }
    changes.trustId = trust?.id;
    changes['roots.crt'] = trust?.roots;
    changes.retired = [...retired].join(' ') || undefined;
  }
  const next = stored['next-key.pem'];
  if (next !== undefined && acceptsNextKey)
    return { ...changes, 'key.pem': next, 'next-key.pem': undefined, nextKeyMadeFor: undefined };
  if (next === undefined && keyRequested !== undefined)
    return { ...changes, 'next-key.pem': generateKeyPem(), nextKeyMadeFor: keyRequested };
  return changes;
}
