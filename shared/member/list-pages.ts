import { FedError, hasCode } from '../fed-error.ts';
import type { ApiRequest } from '../kube/api-client.ts';
import type { Status } from '../kube/objects.ts';
import { Scope } from '../time/scope.ts';
import { apiRequestFor } from './api-request-for.ts';
import type { ListEvent, ListRequest } from './member.ts';
import { maxPageBytes, packPage, pageEvents } from './page.ts';
import { parseLeanBody } from './parse-lean-body.ts';
import { patientGet, type Reader } from './patient-get.ts';
import { parseBody, toPage } from './to-page.ts';

/** kubectl's page size. */
const pageItems = 500;
/** A larger page is asked for again in smaller parts, since 500 objects can be over 500 MiB. */
const largePageBytes = 16 << 20;
const progressEveryMs = 250;
/** For continue tokens that expire. */
const maxRestarts = 2;

/** `Member.list` on an API server. No request is open while the reader of the events is slow. */
export async function* listPages(reader: Reader, request: ListRequest): AsyncGenerator<ListEvent, void> {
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
    const fetched = yield* fetchPage(
      reader,
      request,
      apiRequestFor(request, { limit, continue: token }),
      maxBytes,
    );
    if (!fetched) {
      if (limit === 1)
        throw new FedError('TooLarge', `one page is over the limit of ${maxPageBytes >> 20} MiB`);
      limit = Math.ceil(limit / 8);
      continue;
    }
    const { packed, items, next, resourceVersion } = fetched;
    yield* pageEvents(packed, items, resourceVersion);
    if (next === undefined) return;
    if (next === token) throw new FedError('APIError', 'its API server repeats a page of the list');
    token = next;
  }
}

interface Fetched {
  packed: Buffer;
  items: number;
  next: string | undefined;
  resourceVersion: string | undefined;
}

/** Returns nothing if the answer is over `maxBytes`. */
async function* fetchPage(
  reader: Reader,
  request: ListRequest,
  apiRequest: ApiRequest,
  maxBytes: number,
): AsyncGenerator<ListEvent, Fetched | undefined> {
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
  const bytes = Buffer.concat(chunks);
  const isLean = request.detail !== 'full' && request.name === undefined;
  const parsed = isLean ? parseLeanBody(bytes) : parseBody(bytes.toString());
  const page = toPage(parsed, request);
  return {
    packed: await packPage(page),
    items: page.rows.length,
    next: parsed.metadata?.continue || undefined,
    resourceVersion: parsed.metadata?.resourceVersion || undefined,
  };
}
