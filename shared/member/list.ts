import { progressEveryMs, queueWithProgress } from '../base/budget.ts';
import { FedError, hasCode } from '../base/errors.ts';
import { Scope } from '../base/runtime.ts';
import type { Status } from '../kube/objects.ts';
import type { ApiRequest } from '../kube/transport.ts';
import { parseBody, parseLeanBody, toPage } from './decode.ts';
import { filterPage } from './filter.ts';
import type { ListEvent, ListRequest } from './member.ts';
import { maxPageBytes, packPage, pageEvents } from './page.ts';
import { apiRequestFor, getWithRetry, type Reader } from './reader.ts';

/** kubectl's page size. */
const pageItems = 500;
/** A larger page is asked for again in smaller parts, since 500 objects can be over 500 MiB. */
const largePageBytes = 8 << 20;
/** The size that those parts aim at. */
const partBytes = 2 << 20;
/** A page is in memory as the member's answer, as the JSON that is made of it, and as that JSON's bytes. */
const copiesOfPage = 3;
/** Objects are counted by this key, which every object has and few have twice. */
const objectKey = Buffer.from('"resourceVersion":');
/** How often a list starts again because its pages may not fit together, as when its continue token has expired. */
export const maxRestarts = 2;

/** `index` is the list's place in the `more` of the request that it came from. */
type OneList = ListRequest & { index?: number };

/**
 * `Member.list` on an API server. No request stays open while the consumer is slow. With a `hold`, the current
 * page is charged to a budget, and the list waits for room.
 */
export async function* listPages(reader: Reader, request: ListRequest): AsyncGenerator<ListEvent, void> {
  for (let restarts = 0; ; restarts++) {
    try {
      yield* listOnce(reader, request);
      if (!request.more) return;
      for (const [index, { resource, fieldSelector }] of request.more.entries())
        yield* listOnce(reader, { ...request, resource, fieldSelector, index });
      yield { type: 'progress', hasReadMore: true };
      return;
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

/**
 * A 404 names the object if the object is absent, and names none if the resource is not served. metrics-server puts
 * the namespace before the name.
 */
function isAbsent(error: unknown, { name, namespace }: ListRequest): boolean {
  if (name === undefined || !hasCode(error, 'NotFound')) return false;
  const named = (error.cause as Status | undefined)?.details?.name;
  return named === name || named === `${namespace}/${name}`;
}

async function* listOnce(reader: Reader, request: OneList): AsyncGenerator<ListEvent, void> {
  const { hold } = reader;
  let limit = request.name === undefined ? pageItems : 1;
  let token: string | undefined;
  for (let expectedBytes = 0; ;) {
    const needed = copiesOfPage * expectedBytes;
    if (hold && !hold.tryGrow(needed)) yield* queueWithProgress(hold, needed, reader);
    const maxBytes = limit > 1 ? largePageBytes : maxPageBytes;
    const apiRequest = apiRequestFor(request, { limit, continue: token });
    const sent = yield* sendPage(reader, request, apiRequest, maxBytes);
    hold?.shrink(0);
    expectedBytes = sent.bytes;
    if (sent.type === 'whole') {
      if (sent.next === undefined) return;
      if (sent.next === token) throw new FedError('APIError', 'its API server repeats a page of the list');
      token = sent.next;
      if (sent.bytes < partBytes / 2) limit = Math.min(2 * limit, pageItems);
    } else if (sent.bytes > maxBytes) {
      if (limit === 1)
        throw new FedError('TooLarge', `one page is over the limit of ${maxPageBytes >> 20} MiB`);
      limit = smallerLimit(limit, sent);
      expectedBytes = partBytes;
    } else if (hold) {
      // The budget had no room. If the page was also going to be too large, the next request asks for less.
      if (sent.objects * largePageBytes < limit * sent.bytes) limit = smallerLimit(limit, sent);
      yield* queueWithProgress(hold, copiesOfPage * sent.bytes, reader);
    }
  }
}

/** Estimates from the start of an answer how many objects fit in `partBytes`. */
function smallerLimit(limit: number, { objects, bytes }: { objects: number; bytes: number }): number {
  return Math.min(Math.max(Math.round((Math.min(objects, limit) * partBytes) / bytes), 1), limit);
}

/** `bytes` is how much of the member's answer was read. */
type Attempt<Whole> =
  | ({ type: 'whole'; bytes: number; next: string | undefined } & Whole)
  /** The page was over the limit, or the budget had no room for it. */
  | { type: 'abandoned'; bytes: number; objects: number };

interface Packed {
  packed: Buffer;
  items: number;
  resourceVersion: string | undefined;
}

/** This is a function of its own, so that the page can be collected before the list waits for the next. */
async function* sendPage(
  reader: Reader,
  request: OneList,
  apiRequest: ApiRequest,
  maxBytes: number,
): AsyncGenerator<ListEvent, Attempt<unknown>> {
  const { hold } = reader;
  const fetched = yield* fetchPage(reader, request, apiRequest, maxBytes);
  if (fetched.type === 'abandoned') {
    hold?.shrink(0);
    yield { type: 'progress' };
    return fetched;
  }
  const { packed, items, resourceVersion, ...sent } = fetched;
  hold?.shrink(packed.length);
  yield* pageEvents(packed, items, resourceVersion);
  return sent;
}

async function* fetchPage(
  reader: Reader,
  request: OneList,
  apiRequest: ApiRequest,
  maxBytes: number,
): AsyncGenerator<ListEvent, Attempt<Packed>> {
  using scope = new Scope(reader.signal);
  let progressAt = reader.clock.now();
  const { body, headers } = await getWithRetry({ ...reader, signal: scope.signal }, apiRequest);
  const chunks: Buffer[] = [];
  let bytes = 0;
  try {
    for await (const chunk of body) {
      chunks.push(chunk);
      bytes += chunk.length;
      if (bytes > maxBytes || reader.hold?.tryGrow(copiesOfPage * bytes) === false)
        return { type: 'abandoned', bytes, objects: countObjects(chunks) };
      if (reader.clock.now() - progressAt < progressEveryMs) continue;
      progressAt = reader.clock.now();
      yield { type: 'progress' };
    }
  } catch (cause) {
    reader.signal.throwIfAborted();
    throw new FedError('APIError', "its API server's answer was cut in the middle of a page", { cause });
  }
  // A filter judges ages by the member's clock, which that of the user's machine need not match.
  const nowMs = Date.parse(String(headers.date)) || Date.now();
  const { packing, ...page } = startPacking(Buffer.concat(chunks.splice(0)), request, nowMs);
  return { type: 'whole', bytes, packed: await packing, ...page };
}

/** This function does not wait, so the process holds the parsed objects of only one page at a time. */
function startPacking(
  answer: Buffer,
  request: OneList,
  nowMs: number,
): Omit<Packed, 'packed'> & { packing: Promise<Buffer>; next: string | undefined } {
  const isLean = request.detail !== 'full' && request.name === undefined;
  const parsed = isLean ? parseLeanBody(answer) : parseBody(answer.toString());
  const page = filterPage(toPage(parsed, request), request.filter, nowMs);
  return {
    packing: packPage({ ...page, more: request.index }),
    items: page.rows.length,
    next: parsed.metadata?.continue || undefined,
    resourceVersion: parsed.metadata?.resourceVersion || undefined,
  };
}

/** Estimates the number of objects in a partial answer, which cannot be parsed. */
function countObjects(chunks: Buffer[]): number {
  let count = 0;
  for (const chunk of chunks) for (let at = -1; (at = chunk.indexOf(objectKey, at + 1)) >= 0;) count++;
  return count;
}
