import { formatAge } from '../base/duration.ts';
import { FedError } from '../base/errors.ts';
import { parseJson } from '../base/json.ts';
import { apiVersionOf, type KubeObject } from '../kube/objects.ts';
import type { ListRequest } from './member.ts';
import type { Column, Page } from './page.ts';

export interface Body {
  kind?: string;
  metadata?: { name?: string; continue?: string; resourceVersion?: string };
  items?: KubeObject[] | null;
  columnDefinitions?: Column[];
  rows?: { cells: unknown[]; object?: KubeObject | null }[] | null;
}

/** What kubectl prints for an API that has no tables. */
const plainColumns: Column[] = [
  { name: 'Name', type: 'string', format: 'name' },
  { name: 'Age', type: 'string' },
];

/** Turns a member's Table, list or object into a page that holds no more than the request needs. */
export function toPage(body: Body, request: ListRequest): Page {
  if (request.table && body.kind === 'Table' && body.columnDefinitions) {
    const columns = body.columnDefinitions.map(({ name, type, format, priority }) => ({
      name,
      type,
      format,
      priority,
    }));
    const rows = (body.rows ?? []).map(({ cells, object }) => ({
      cells,
      object: trim(object ?? { metadata: { name: String(cells[0]) } }, request),
    }));
    return { columns, rows };
  }
  const objects = objectsOf(body, request);
  if (!request.table) return { rows: objects.map((object) => ({ object: trim(object, request) })) };
  const rows = objects.map((object) => ({
    cells: [object.metadata.name, ageOf(object)],
    object: trim(object, request),
  }));
  return { columns: plainColumns, rows };
}

export function parseBody(text: string): Body {
  try {
    return (parseJson(text) as Body | null) ?? {};
  } catch (cause) {
    throw new FedError('APIError', 'its API server sent an answer that is cut short or not JSON', { cause });
  }
}

function ageOf({ metadata: { creationTimestamp } }: KubeObject): string {
  return creationTimestamp ? formatAge(Date.now() - Date.parse(creationTimestamp)) : '<unknown>';
}

function objectsOf(body: Body, { name, resource }: ListRequest): KubeObject[] {
  if (name !== undefined && body.metadata?.name !== undefined) return [body as KubeObject];
  if (name === undefined && body.items !== undefined) return body.items ?? [];
  // An answer of the wrong shape must not pass for an empty list.
  throw new FedError(
    'APIError',
    `its API server sent ${body.kind ?? 'something else'} in place of ${resource.plural}`,
  );
}

/** Drops what the request's `detail` does not need. It may modify the object. */
export function trim(
  object: KubeObject,
  { detail, resource }: Pick<ListRequest, 'detail' | 'resource'>,
): KubeObject {
  const { name, namespace, labels, uid, resourceVersion, creationTimestamp } = object.metadata;
  if (detail === 'identity') return { metadata: { name, namespace } };
  if (detail === 'metadata')
    return { metadata: { name, namespace, labels, uid, resourceVersion, creationTimestamp } };
  if (detail === 'object') object.metadata.managedFields = undefined;
  // Items of the built-in lists have no apiVersion and no kind.
  return { apiVersion: apiVersionOf(resource), kind: resource.kind, ...object };
}

/** Inside a string these quotes would be escaped, so a match is always a key. */
const managedFieldsKey = Buffer.from(',"managedFields":[');
/** This value replaces each array that is cut out. It is random, so that no API server sends it. */
const placeholder = Math.random();
const placeholderField = Buffer.from(`,"managedFields":${placeholder}`);

const quote = 0x22;
const openArray = 0x5b;
const backslash = 0x5c;
const closeArray = 0x5d;

/**
 * A faster `parseBody` for a caller that drops `metadata.managedFields`. They are half of the bytes, so they are cut
 * out before parsing. If a cut turns out to lie anywhere else, the original bytes are parsed.
 */
export function parseLeanBody(bytes: Buffer): Body {
  const kept: Buffer[] = [];
  let from = 0;
  for (
    let at;
    (at = bytes.indexOf(managedFieldsKey, from)) >= 0;
    from = endOfArray(bytes, at + managedFieldsKey.length)
  ) {
    kept.push(bytes.subarray(from, at), placeholderField);
  }
  const body = parseBody(Buffer.concat([...kept, bytes.subarray(from)]).toString());
  const objects = body.rows?.map(({ object }) => object) ?? body.items ?? [];
  const cuts = objects.filter(
    (object) => (object?.metadata?.managedFields as unknown) === placeholder,
  ).length;
  return cuts === kept.length / 2 ? body : parseBody(bytes.toString());
}

/** `at` is where the array's first element starts. */
function endOfArray(bytes: Buffer, at: number): number {
  const { length } = bytes;
  for (let depth = 1; depth > 0 && at < length;) {
    const byte = bytes[at++];
    if (byte === quote) {
      for (let inner; at < length && (inner = bytes[at++]) !== quote;) if (inner === backslash) at++;
    } else if (byte === openArray) depth++;
    else if (byte === closeArray) depth--;
  }
  return at;
}
