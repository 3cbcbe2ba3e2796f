/**
 * The store: encrypted files that never change, by cluster, in a directory or in an S3 bucket.
 *
 * A read returns exactly what was written under that name, or fails. The store does not know what a file holds or
 * how long it is needed, and does not copy files between replicas.
 */
export { type Bucket, type BucketFile, checkName } from './bucket.ts';
export { Keyring } from './keyring.ts';
export { openStore, readStoreSettings, type StoreFlags } from './open-store.ts';
export { Store, type StoredFile, type StoreLimits } from './store.ts';
