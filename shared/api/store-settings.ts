/** The store's part of `HubSettings`, as `init` checks it and the hub reads it. */

import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { parseDuration } from '../base/duration.ts';
import { FedError } from '../base/errors.ts';
import { hub } from './names.ts';
import { type HubSettings, parseSize } from './settings.ts';

export const defaultHistory = '24h';
export const defaultStoreSize = '1Gi';
/** Less is a forgotten unit, and to meet it the hub would delete the last state of every dark cluster. */
export const minStoreBytes = 2 ** 20;
/** The value of `--store` that goes back from a bucket. */
export const directoryStore = 'directory';

export interface BucketSettings {
  bucket: string;
  /** Empty, or ending in a slash, so that a file's key is `prefix + name`. */
  prefix: string;
  endpoint?: string;
  region?: string;
  /** The name of the Secret that `readStoreCredentials` reads. */
  secret?: string;
}

export interface StoreCredentials {
  accessKeyId: string;
  secretAccessKey: string;
  sessionToken?: string;
}

function refuse(message: string): never {
  throw new FedError('Usage', message);
}

/** In milliseconds. With 0, only the last state is kept. */
export function parseHistory(text: string): number {
  return parseDuration(text, '--history');
}

/** In bytes. */
export function parseStoreSize(text: string): number {
  const bytes = parseSize(text) ?? 0;
  if (bytes >= minStoreBytes) return bytes;
  if (bytes > 0) refuse(`--store-size: "${text}" is less than the minimum of 1Mi; give a unit, as in 1Gi`);
  refuse(`--store-size: "${text}" is not a size above zero in Ki, Mi or Gi; write it like 1Gi`);
}

/** Undefined for the directory. No message repeats the text, which may hold a key. */
export function parseStore(text: string): Pick<BucketSettings, 'bucket' | 'prefix'> | undefined {
  if (text === '' || text === directoryStore) return undefined;
  const [, bucket, path = ''] = /^s3:\/\/([^/]*)(?:\/(.*))?$/s.exec(text) ?? [];
  if (bucket === undefined) refuse(`--store takes s3://BUCKET/PREFIX, or ${directoryStore}`);
  if (text.includes('@'))
    refuse('--store takes no credentials; put them in a Secret, and name it with --store-secret');
  if (!/^[a-z0-9][-\w.]{1,253}[a-z0-9]$/i.test(bucket))
    refuse("--store needs a bucket's name after s3://; a server's address goes in --store-endpoint");
  const folders = path.replace(/\/+$/, '');
  if (folders && !folders.split('/').every((folder) => /^(?!\.\.?$)[-\w.=]+$/.test(folder)))
    refuse('--store takes a prefix of letters, digits and - _ . = between single slashes, like fed/prod');
  return { bucket, prefix: folders && `${folders}/` };
}

/** Returns the URL without a trailing slash. */
export function parseStoreEndpoint(text: string): string {
  const url = URL.parse(text);
  if (url?.protocol !== 'https:' && url?.protocol !== 'http:')
    refuse('--store-endpoint must be an http or https URL, like https://s3.example.com:9000');
  if (url.username || url.password || url.search || url.hash)
    refuse('--store-endpoint takes no user, password, query or fragment; credentials go in --store-secret');
  return url.origin + url.pathname.replace(/\/+$/, '');
}

export function parseStoreRegion(text: string): string {
  if (/^[a-z0-9][-\w]{0,62}$/i.test(text)) return text;
  refuse(`--store-region: "${text}" is not a region; write it like eu-west-1`);
}

/** Undefined when the settings choose the directory. */
export function bucketSettingsOf(settings: HubSettings): BucketSettings | undefined {
  const { store = '', storeEndpoint, storeRegion, storeSecret } = settings;
  const location = parseStore(store);
  if (!location) return undefined;
  return {
    ...location,
    ...(storeEndpoint && { endpoint: parseStoreEndpoint(storeEndpoint) }),
    ...(storeRegion && { region: parseStoreRegion(storeRegion) }),
    ...(storeSecret && { secret: storeSecret }),
  };
}

/** `data` is a Secret's, in base64. A value made from a file may have a line ending or a BOM, or be in UTF-16. */
export function readStoreEntry(data: Record<string, string> | undefined, key: string): string {
  return legacyHookDecode(Buffer.from(data?.[key] ?? '', 'base64')).trim();
}

export function readStoreCredentials(name: string, data: Record<string, string> = {}): StoreCredentials {
  function read(key: string): string {
    const value = readStoreEntry(data, key);
    if (/[\r\n]/.test(value))
      refuse(
        `${key} in the Secret ${hub.namespace}/${name} has several lines; it must hold that value alone`,
      );
    return value;
  }
  const need = (key: string): string =>
    read(key) ||
    refuse(
      `the Secret ${hub.namespace}/${name} has no ${key}; it needs AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY`,
    );
  const sessionToken = read('AWS_SESSION_TOKEN');
  return {
    accessKeyId: need('AWS_ACCESS_KEY_ID'),
    secretAccessKey: need('AWS_SECRET_ACCESS_KEY'),
    ...(sessionToken && { sessionToken }),
  };
}
