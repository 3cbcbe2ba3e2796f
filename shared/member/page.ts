import { promisify } from 'node:util';
import { gunzipSync, gzip } from 'node:zlib';
import { FedError } from '../fed-error.ts';
import { parseJson, stringifyJson } from '../json.ts';
import type { KubeObject } from '../kube/objects.ts';

export interface Column {
  name: string;
  type: string;
  format?: string;
  /** Above 0, the column is for `-o wide`. */
  priority?: number;
}

export interface Row {
  /** As the member printed them, when a table was asked for. */
  cells?: unknown[];
  /** Trimmed to the request's `detail`. */
  object: KubeObject;
}

/** A part of a list. It travels gzipped from the member to the plugin, and the hub does not look inside. */
export interface Page {
  columns?: Column[];
  rows: Row[];
}

/** The most JSON in one page: half of the longest string that Node.js can hold. */
export const maxPageBytes = 256 << 20;

const compress = promisify(gzip);

export function packPage(page: Page): Promise<Buffer> {
  return compress(stringifyJson(page), { level: 3 });
}

export function unpackPage(bytes: Buffer): Page {
  try {
    return parseJson(gunzipSync(bytes, { maxOutputLength: maxPageBytes }).toString()) as Page;
  } catch (cause) {
    throw new FedError('ProtocolError', 'its agent sent a page that cannot be read', { cause });
  }
}
