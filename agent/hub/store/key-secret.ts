import { randomBytes } from 'node:crypto';
import { hub } from '../../../shared/api/names.ts';
import { ignoring } from '../../../shared/base/errors.ts';
import { outcomeLogger, type Runtime } from '../../../shared/base/runtime.ts';
import { WorkQueue } from '../../../shared/base/work-queue.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { startInformer } from '../../../shared/kube/informer.ts';
import { builtIn, type Secret } from '../../../shared/kube/objects.ts';
import { decodeSecret, encodeSecret } from '../../../shared/kube/secrets.ts';
import { type Key, keyBytes, type Keyring, toKey } from './keyring.ts';

const keyPattern = new RegExp(`^[0-9a-f]{${keyBytes * 2}}$`, 'i');

/** An entry that is no key is left alone, and the files that needed it show as being under an unknown key. */
function keysIn(secret: Secret | undefined): Buffer[] {
  const values = Object.values(secret ? decodeSecret(secret) : {}).map((value) => value.trim());
  return values.filter((value) => keyPattern.test(value)).map((value) => Buffer.from(value, 'hex'));
}

/**
 * Keeps the keyring and the key Secret equal, by only ever adding to both. So a key that is restored is used at once,
 * and one that is deleted or replaced is put back by the replicas that hold it. A new key is used only once it has been
 * read from the Secret, so replicas that race all get the winner's.
 */
export async function keepKeys(keyring: Keyring, api: ApiClient, runtime: Runtime): Promise<void> {
  const { clock, log, signal } = runtime;
  const secrets = api.resource(builtIn.secrets, hub.namespace);
  const logOutcome = outcomeLogger(log, "saving the store's key");
  let seen: Secret | undefined;

  function lackingIn(secret: Secret | undefined): Key[] {
    if (keyring.keys.size === 0) return [toKey(randomBytes(keyBytes))];
    const stored = keysIn(secret);
    return [...keyring.keys.values()].filter((key) => !stored.some((each) => each.equals(key.secret)));
  }

  async function reconcile(): Promise<void> {
    if (lackingIn(seen).length > 0) {
      const secret = await secrets.find(hub.storeKey, { signal });
      keyring.add(keysIn(secret));
      const lacking = lackingIn(secret);
      const added = Object.fromEntries(lacking.map((key) => [`key-${key.id}`, key.secret.toString('hex')]));
      const data = { ...secret?.data, ...encodeSecret(added) };
      if (lacking.length > 0) {
        const isFirst = keyring.keys.size === 0;
        const saving = secrets.save({ metadata: { name: hub.storeKey }, ...secret, data }, { signal });
        const saved = await saving.catch(ignoring('Conflict'));
        if (!saved) return reconcile();
        if (!isFirst) log.warn(`put a missing key back into the Secret ${hub.storeKey}`);
        keyring.add(keysIn(saved));
      }
    }
    keyring.fault = undefined;
    logOutcome();
  }

  const queue = new WorkQueue(reconcile, {
    clock,
    signal,
    workers: 1,
    backoff: { initialMs: 500, maxMs: 10_000 },
    onError(error) {
      keyring.fault = `cannot save the key in the Secret ${hub.namespace}/${hub.storeKey}: ${error.message}`;
      logOutcome(error);
    },
  });
  function see(secret?: Secret): void {
    seen = secret;
    keyring.add(keysIn(secret));
    queue.add(hub.storeKey);
  }
  const fieldSelector = `metadata.name=${hub.storeKey}`;
  await startInformer(secrets, { fieldSelector, changed: see, deleted: () => see() }, runtime);
  queue.add(hub.storeKey);
}
