import { FedError, hasCode } from '../fed-error.ts';
import type { ApiRequest } from '../kube/api-client.ts';
import type { Status } from '../kube/objects.ts';
import { Scope } from '../time/scope.ts';
import { groupVersionPath } from './discover.ts';
import type { ListEvent, ListRequest } from './member.ts';
import { maxPageBytes, packPage } from './page.ts';
import { patientGet, type Reader } from './patient-get.ts';
import { toPage } from './to-page.ts';

/** kubectl's page size. */
const pageItems = 500;
/** A larger page is asked for again in smaller parts, since 500 objects can be over 500 MiB. */
const largePageBytes = 16 << 20;
/** Small enough to arrive each half second on a 256 kbit/s link, where it counts as progress. */
const chunkBytes = 15 << 10;
const progressEveryMs = 250;
/** For continue tokens that expire. */
const maxRestarts = 2;

/** `Member.list` on an API server. No request is open while the reader of the events is slow. */
export async function* listPages(reader: Reader, request: ListRequest): AsyncGenerator<ListEvent> {
  for (let restarts = 0; ; restarts++) {
    try {
      return yield* listOnce(reader, request);
    } catch (error) {
      if (isAbsent(error, request)) return;
      if (!hasCode(error, 'Expired')) throw error;
      if (restarts === maxRestarts) {
        throw new FedError(
          'APIError',
          `the list expired ${restarts + 1} times before its last page; narrow it with -n or -l`,
        );
      }
      yield { type: 'restart' };
    }
  }
}

/** A 404 names the object when it is absent, and does not when the resource is. */
function isAbsent(error: unknown, { name }: ListRequest): boolean {
  return (
    name !== undefined &&
    hasCode(error, 'NotFound') &&
    (error.cause as Status | undefined)?.details?.name === name
  );
}

async function* listOnce(reader: Reader, request: ListRequest): AsyncGenerator<ListEvent, void> {
  let limit = request.name === undefined ? pageItems : 1;
  let token: string | undefined;
  for (;;) {
    const maxBytes = limit > 1 ? largePageBytes : maxPageBytes;
    const fetched = yield* fetchPage(reader, request, pageRequest(request, limit, token), maxBytes);
    if (!fetched) {
      if (limit === 1)
        throw new FedError('TooLarge', `one page is over the limit of ${maxPageBytes >> 20} MiB`);
      limit = Math.ceil(limit / 8);
      continue;
    }
    const { packed, items, next } = fetched;
    for (let offset = 0; offset < packed.length; offset += chunkBytes) {
      yield { type: 'chunk', bytes: packed.subarray(offset, offset + chunkBytes) };
    }
    yield { type: 'page', items };
    if (next === undefined) return;
    if (next === token) throw new FedError('APIError', 'its API server repeats a page of the list');
    token = next;
  }
}

/** Returns nothing if the answer is over `maxBytes`. */
async function* fetchPage(
  reader: Reader,
  request: ListRequest,
  apiRequest: ApiRequest,
  maxBytes: number,
): AsyncGenerator<ListEvent, { packed: Buffer; items: number; next: string | undefined } | undefined> {
  using scope = new Scope(reader.signal);
  let progressAt = reader.clock.now();
  const { body } = await patientGet({ ...reader, signal: scope.signal }, apiRequest);
  const chunks: Buffer[] = [];
  let size = 0;
  try {
    for await (const chunk of body) {
      if ((size += chunk.length) > maxBytes) {
        yield { type: 'progress' };
        return undefined;
      }
      chunks.push(chunk);
      if (reader.clock.now() - progressAt < progressEveryMs) continue;
      progressAt = reader.clock.now();
      yield { type: 'progress' };
    }
  } catch (cause) {
    reader.signal.throwIfAborted();
    throw new FedError('APIError', "its API server's answer was cut in the middle of a page", { cause });
  }
  const { page, next } = toPage(Buffer.concat(chunks).toString(), request);
  return { packed: await packPage(page), items: page.rows.length, next };
}

function pageRequest(request: ListRequest, limit: number, token: string | undefined): ApiRequest {
  const { resource, namespace, name, table, detail, labelSelector, fieldSelector } = request;
  if (resource.namespaced && name !== undefined && namespace === undefined) {
    throw new FedError(
      'BadRequest',
      'a resource cannot be retrieved by name across all namespaces; use --field-selector metadata.name=NAME',
    );
  }
  const segments = [
    ...(resource.namespaced && namespace !== undefined ? ['namespaces', namespace] : []),
    resource.plural,
    ...(name === undefined ? [] : [name]),
  ];
  const whole = detail === 'object' || detail === 'full';
  return {
    path: [groupVersionPath(resource), ...segments.map(encodeURIComponent)].join('/'),
    query: {
      ...(name === undefined && { labelSelector, fieldSelector, limit, continue: token }),
      ...(table && { includeObject: whole ? 'Object' : 'Metadata' }),
    },
    headers: table ? { accept: 'application/json;as=Table;v=v1;g=meta.k8s.io,application/json' } : {},
  };
}
