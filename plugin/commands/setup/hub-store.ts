/** The settings of the hub's store: `init`'s flags, and the volume that follows from them. */

import { hub } from '../../../shared/api/names.ts';
import type { HubSettings } from '../../../shared/api/settings.ts';
import {
  bucketSettingsOf,
  parseHistory,
  parseStore,
  parseStoreEndpoint,
  parseStoreRegion,
  parseStoreSize,
  readStoreCredentials,
} from '../../../shared/api/store-settings.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { builtIn } from '../../../shared/kube/objects.ts';
import { dnsNamePattern, refuse } from '../../cli/input.ts';

const bucketFlags = {
  storeEndpoint: '--store-endpoint',
  storeRegion: '--store-region',
  storeSecret: '--store-secret',
} as const;

/** The settings that say where the files are, and how to get at them. */
export type StoreLocation = Pick<HubSettings, 'store' | keyof typeof bucketFlags>;
type StoreSettings = StoreLocation & Pick<HubSettings, 'history' | 'storeSize'>;

export function locationOf({ store, storeEndpoint, storeRegion, storeSecret }: StoreLocation): StoreLocation {
  return { store, storeEndpoint, storeRegion, storeSecret };
}

/** The directory is the empty `store`. */
export function checkStoreFlags(flags: StoreSettings): StoreSettings {
  const { history, storeSize, store, storeEndpoint, storeRegion, storeSecret } = flags;
  if (history) parseHistory(history);
  if (storeSize) parseStoreSize(storeSize);
  // The text is not repeated, as it may be the key itself.
  if (storeSecret && !dnsNamePattern.test(storeSecret))
    refuse(`--store-secret takes the name of a Secret in ${hub.namespace}, like fed-store`);
  return {
    history,
    storeSize,
    store: store && (parseStore(store) ? store.replace(/\/+$/, '') : ''),
    storeEndpoint: storeEndpoint && parseStoreEndpoint(storeEndpoint),
    storeRegion: storeRegion && parseStoreRegion(storeRegion),
    storeSecret,
  };
}

/** Going back to the directory forgets the rest of the bucket's settings. */
export function mergeStoreSettings(stored: StoreSettings, given: StoreSettings): StoreSettings {
  const settings: StoreSettings = {
    history: given.history ?? stored.history,
    storeSize: given.storeSize ?? stored.storeSize,
    store: given.store ?? stored.store,
  };
  const hasBucket = parseStore(settings.store ?? '') !== undefined;
  for (const key of Object.keys(bucketFlags) as (keyof typeof bucketFlags)[]) {
    if (hasBucket) settings[key] = given[key] ?? stored[key];
    else if (given[key]) refuse(`${bucketFlags[key]} is for a bucket; add --store s3://BUCKET/PREFIX`);
  }
  return settings;
}

export async function checkStoreSecret(client: ApiClient, settings: StoreLocation): Promise<void> {
  const name = bucketSettingsOf(settings)?.secret;
  if (!name) return;
  const secret = await client.resource(builtIn.secrets, hub.namespace).find(name);
  if (!secret)
    refuse(
      `there is no Secret ${hub.namespace}/${name} for --store-secret; create it with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, and repeat init`,
    );
  readStoreCredentials(name, secret.data);
}

/** A pod that exceeds its volume's limit is evicted, so this leaves room for files that are being written or moved. */
export function volumeLimitOf(storeSize: string): string {
  return `${Math.ceil((2 * parseStoreSize(storeSize)) / 2 ** 30) + 1}Gi`;
}
