import { promisify } from 'node:util';
import { gzip, gzipSync } from 'node:zlib';
import { gunzipWithin } from '../base/byte-streams.ts';
import { FedError, hasCode } from '../base/errors.ts';
import { parseJson, stringifyJson } from '../base/json.ts';
import type { KubeObject } from '../kube/objects.ts';
import type { ListEvent } from './member.ts';

export interface Column {
  name: string;
  type: string;
  format?: string;
  /** Above 0, the column is for `-o wide`. */
  priority?: number;
}

export interface Row {
  /** The cells as the member printed them, if a table was asked for. */
  cells?: unknown[];
  object: KubeObject;
  /** In a filtered page, what the filter found in the object. */
  found?: unknown[];
}

export const changeTypes = ['ADDED', 'MODIFIED', 'DELETED'] as const;

/** A row of a watch. */
export interface Change extends Row {
  change: (typeof changeTypes)[number];
}

/** A part of a list, or of a watch. It travels gzipped from the member, and the hub passes it on unopened. */
export interface Page<R extends Row = Row> {
  columns?: Column[];
  rows: R[];
  /** It is set only in a filtered page, to the number of objects that the filter saw. */
  examined?: number;
  /** It is set only in a page of one of the request's `more` lists, to that list's index. */
  more?: number;
}

/** The most JSON in one page: half of the longest string that Node.js can hold. */
export const maxPageBytes = 256 << 20;

const compress = promisify(gzip);
const packing = { level: 3 };
/**
 * A page below this size is packed synchronously, in under a millisecond. Each page that waits for the thread pool
 * holds 256 KiB, and a fleet has thousands.
 */
const smallPageLength = 64 << 10;

/** This function is not `async`, as that would keep the page's objects alive until it is packed. */
export function packPage(page: Page): Promise<Buffer> {
  const json = Buffer.from(stringifyJson(page));
  return json.length < smallPageLength ? Promise.resolve(gzipSync(json, packing)) : compress(json, packing);
}

/** Reads the unpacked size from gzip's last four bytes. It is good for an estimate, but not for a limit. */
export function unpackedBytes(packed: Uint8Array): number {
  return packed.length < 4 ? 0 : Buffer.from(packed.subarray(-4)).readUInt32LE();
}

/** A chunk counts as progress, and one of this size arrives every half second even on a 256 kbit/s link. */
const chunkBytes = 15 << 10;

export function* pageEvents(
  packed: Buffer,
  items: number,
  resourceVersion: string | undefined,
): Generator<ListEvent> {
  for (let offset = 0; offset < packed.length; offset += chunkBytes) {
    yield { type: 'chunk', bytes: packed.subarray(offset, offset + chunkBytes) };
  }
  yield { type: 'page', items, resourceVersion };
}

export function unpackPage<R extends Row = Row>(bytes: Uint8Array, maxOutputLength = maxPageBytes): Page<R> {
  return parsePage(inflatePage(bytes, maxOutputLength));
}

export function inflatePage(bytes: Uint8Array, maxOutputLength = maxPageBytes): Buffer {
  return orUnreadable(() => gunzipWithin(bytes, maxOutputLength, 'one page'));
}

export function parsePage<R extends Row = Row>(json: Buffer): Page<R> {
  return orUnreadable(() => parseJson(json.toString()) as Page<R>);
}

function orUnreadable<T>(read: () => T): T {
  try {
    return read();
  } catch (cause) {
    if (hasCode(cause, 'TooLarge')) throw cause;
    throw new FedError('ProtocolError', 'its agent sent a page that cannot be read', { cause });
  }
}

/** Pages travel unopened, so whoever opens one is the first to check what a member sent. */
export function checkPage<R extends Row>(page: Page<R>): Page<R> {
  const { rows, columns = [] } = page ?? {};
  const isWhole =
    Array.isArray(rows) &&
    rows.every((row) => row?.object?.metadata instanceof Object && Array.isArray(row.cells ?? [])) &&
    Array.isArray(columns) &&
    columns.every((column) => typeof column?.name === 'string');
  if (!isWhole) throw new FedError('ProtocolError', 'its agent sent a page that is not a list of objects');
  return page;
}
