import { isDeepStrictEqual } from 'node:util';
import { hub } from '../../../shared/api/names.ts';
import type { HubSettings } from '../../../shared/api/settings.ts';
import {
  type BucketSettings,
  bucketSettingsOf,
  defaultHistory,
  defaultStoreSize,
  parseHistory,
  parseStoreEndpoint,
  parseStoreRegion,
  parseStoreSize,
  readStoreCredentials,
  readStoreEntry,
} from '../../../shared/api/store-settings.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { type Runtime, Scope } from '../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { startInformer } from '../../../shared/kube/informer.ts';
import { builtIn } from '../../../shared/kube/objects.ts';
import type { Config } from '../config/index.ts';
import type { Bucket } from './bucket.ts';
import { openDirectory } from './directory.ts';
import { keepKeys } from './key-secret.ts';
import { Keyring } from './keyring.ts';
import { S3Bucket } from './s3.ts';
import { Store, type StoreLimits } from './store.ts';

export interface StoreFlags extends Pick<
  HubSettings,
  'history' | 'storeSize' | 'store' | 'storeEndpoint' | 'storeRegion' | 'storeSecret'
> {
  dataDir?: string;
}

/** The hub's own flags win over what `init` stored. An invalid value throws. */
export function readStoreSettings(
  flags: StoreFlags,
  stored: HubSettings = {},
): { limits: StoreLimits; bucket: BucketSettings | undefined } {
  const of = (name: keyof StoreFlags & keyof HubSettings): string | undefined => flags[name] || stored[name];
  // These are checked even with no bucket, which the stored settings may name later.
  if (flags.storeEndpoint) parseStoreEndpoint(flags.storeEndpoint);
  if (flags.storeRegion) parseStoreRegion(flags.storeRegion);
  return {
    limits: {
      historyMs: parseHistory(of('history') || defaultHistory),
      maxBytes: parseStoreSize(of('storeSize') || defaultStoreSize),
    },
    bucket: bucketSettingsOf({
      store: of('store'),
      storeEndpoint: of('storeEndpoint'),
      storeRegion: of('storeRegion'),
      storeSecret: of('storeSecret'),
    }),
  };
}

/** `changed` is called when the Secret with the credentials changes. */
function openBucket(settings: BucketSettings, api: ApiClient, changed: () => void, runtime: Runtime): Bucket {
  const { secret: name } = settings;
  if (!name) return new S3Bucket(settings, { read: async () => ({}) });
  const scope = new Scope(runtime.signal);
  const following = startInformer(
    api.resource(builtIn.secrets, hub.namespace),
    { fieldSelector: `metadata.name=${name}`, changed, deleted: changed },
    { ...runtime, signal: scope.signal },
  ).catch(() => undefined);
  return new S3Bucket(settings, {
    async read() {
      const secret = (await following)?.get(name, hub.namespace);
      if (!secret) throw new FedError('BadConfig', `the Secret ${hub.namespace}/${name} does not exist`);
      const ca = readStoreEntry(secret.data, 'ca.crt') || undefined;
      return { credentials: readStoreCredentials(name, secret.data), ca };
    },
    close: () => scope.abort(),
  });
}

/** The hub's store. Its calls wait until `start`, which needs the settings to be loaded, and waits for nothing. */
export function openStore(
  flags: StoreFlags,
  settings: Config,
  api: ApiClient,
  runtime: Runtime,
): { store: Store; start: () => void } {
  const { log, signal } = runtime;
  const directory = openDirectory(flags.dataDir);
  const keyring = new Keyring();
  const store = new Store(directory, keyring, readStoreSettings(flags).limits, runtime);

  function apply({ limits, bucket }: ReturnType<typeof readStoreSettings>): void {
    if (!isDeepStrictEqual(bucket, store.health.settings))
      store.moveTo(bucket ? openBucket(bucket, api, () => store.checkNow(), runtime) : directory, bucket);
    if (isDeepStrictEqual(limits, store.limits)) return;
    store.limits = limits;
    store.changes.notify();
  }

  function configure(): void {
    try {
      apply(readStoreSettings(flags, settings.current));
      store.report('settings', undefined);
    } catch (error) {
      const message = `the stored settings are ignored: ${FedError.from(error).message}`;
      store.report('settings', { reason: 'BadConfig', message });
      log.error(message);
    }
  }

  function start(): void {
    configure();
    // The defaults would move the files, and delete what is beyond their limits.
    settings.changes.listen(() => settings.isAbsent || configure(), signal);
    // It fails only when the hub stops.
    keepKeys(keyring, api, runtime).catch(() => {});
    void store.run();
  }
  return { store, start };
}
