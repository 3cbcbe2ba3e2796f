/**
 * The `Member` interface, with the catalogue, the requests and the events that cross it. The tunnel validates them
 * with these schemas.
 */
import { hash } from 'node:crypto';
import * as z from 'zod';
import type { ErrorCode, FedError } from '../base/errors.ts';
import type { Aged } from '../base/instant.ts';
import type { RawRequest, RawResponse } from '../kube/raw-request.ts';
import { type Attribution, attributionSchema } from './attribution.ts';
import type { ChangeFilter, ChangesEvent, Period } from './changes.ts';
import { maxSearchLength } from '../kube/search.ts';

// Groups, versions and plurals go into request paths, and the member that sends them is not trusted.
const segment = z.string().regex(/^[a-z0-9][-\w.]*$/i);

export const apiResourceSchema = z.object({
  /** Empty for the core group. */
  group: z.literal('').or(segment),
  version: segment,
  plural: segment,
  singular: z.string(),
  kind: z.string(),
  namespaced: z.boolean(),
  shortNames: z.array(z.string()),
  categories: z.array(z.string()),
});
export type ApiResource = z.infer<typeof apiResourceSchema>;

export const catalogueSchema = z.object({
  /** Every version of every resource, in the server's order of preference. */
  resources: z.array(apiResourceSchema),
  /** Groups whose discovery failed, such as an aggregated API that is down. */
  failedGroups: z.array(z.string()),
});
/** What one API server serves. */
export type Catalogue = z.infer<typeof catalogueSchema>;

/** Parsing puts the keys in a fixed order, so the hash depends only on the content. */
export function catalogueHash(catalogue: Catalogue): string {
  return hash('sha256', JSON.stringify(catalogueSchema.parse(catalogue)), 'base64url');
}

/** A name or namespace that is one path segment, and so cannot lead a request to another resource. */
export const pathSegment = z
  .string()
  .regex(/^(?!\.\.?$)[^/%]+$/, 'a name may not be empty, "." or "..", nor hold "/" or "%"');

const listFilterSchema = z.discriminatedUnion('type', [
  z.object({ type: z.literal('problems') }),
  z.object({ type: z.literal('search'), text: z.string().max(maxSearchLength) }),
]);
export type ListFilter = z.infer<typeof listFilterSchema>;

export const listOptionsSchema = z.object({
  /** Absent for all namespaces. */
  namespace: pathSegment.optional(),
  labelSelector: z.string().optional(),
  fieldSelector: z.string().optional(),
  /** Whether rows have the cells that the member prints. */
  table: z.boolean(),
  /**
   * How much of each object is sent. `identity` is its name and namespace, `metadata` adds labels, UID, version and
   * creation time, and `object` is all but managedFields.
   */
  detail: z.enum(['identity', 'metadata', 'object', 'full']),
  /**
   * Asks for findings in place of objects, and needs the detail `object`. A reader that does not know the filter
   * ignores it, so the caller passes each page through `filterPage` too.
   */
  filter: listFilterSchema.optional().catch(undefined),
  /** How long the member may make no progress. */
  timeoutMs: z
    .int()
    .positive()
    .max(2 ** 31 - 1),
});

export const listRequestSchema = listOptionsSchema.extend({
  resource: apiResourceSchema,
  /** If it is set, only this object is read. */
  name: pathSegment.optional(),
  /**
   * Further lists to read after this one, with the same options. An agent of 0.1.0 ignores them, so they count only if a
   * `progress` event confirms them. A `restart` voids all the lists.
   */
  more: z.array(z.object({ resource: apiResourceSchema, fieldSelector: z.string().optional() })).optional(),
  /** The account in the memory budget, which is a hash of the user's name. The hub's own reads have none. */
  account: z.string().max(64).optional(),
  /** Names the user in the member's audit log. An agent of 0.1.0 ignores it. */
  attribution: attributionSchema.optional(),
});
export type ListRequest = z.infer<typeof listRequestSchema>;

export const bytesSchema = z.custom<Uint8Array>((bytes) => bytes instanceof Uint8Array);

const versionSchema = z.string().min(1).max(253);

export const listEventSchema = z.discriminatedUnion('type', [
  /** The member is working on the list, and has no page yet. With `hasReadMore`, it has sent all the lists of `more`. */
  z.object({ type: z.literal('progress'), hasReadMore: z.boolean().optional() }),
  /** A piece of the next packed page. */
  z.object({ type: z.literal('chunk'), bytes: bytesSchema }),
  /** Ends a page, which consists of the chunks since the previous one. */
  z.object({
    type: z.literal('page'),
    items: z.int().nonnegative(),
    resourceVersion: versionSchema.optional(),
  }),
  /** All that was sent is void, and the list begins again. */
  z.object({ type: z.literal('restart') }),
]);
export type ListEvent = z.infer<typeof listEventSchema>;

export const watchRequestSchema = listRequestSchema.omit({ name: true, more: true }).extend({
  /** The changes after this version are sent. */
  resourceVersion: versionSchema,
  /** The length of a round of the watch. A dead connection is noticed a few seconds after a round should end. */
  renewMs: z.int().min(1000).max(3_600_000),
});
export type WatchRequest = z.infer<typeof watchRequestSchema>;

/** A watch can be resumed from the version of any of these events. */
export const watchEventSchema = z.discriminatedUnion('type', [
  /** A packed page of `Change`s. */
  z.object({ type: z.literal('changes'), resourceVersion: versionSchema, bytes: bytesSchema }),
  /** The member has shown that every change up to now was sent. Until then, the watch is catching up. */
  z.object({ type: z.literal('synced'), resourceVersion: versionSchema }),
]);
export type WatchEvent = z.infer<typeof watchEventSchema>;

export type CachedListEvent =
  /** This event comes first. Without a fault, the member is up and the cache is in sync with it. */
  ({ type: 'recalled'; fault?: { code: ErrorCode; message: string } } & Aged) | ListEvent;

export type { ChangesEvent, Period };

/** The options that shape rows, and the field selector, mean nothing here. */
export type ChangesRequest = ListRequest & Pick<ChangeFilter, 'withStatus'>;

/** A member's last-known data, and its history. */
export interface MemberCache {
  /** Works like `Member.list`, but fails with `NotRemembered` unless it can tell what the member would have answered. */
  listCached(request: ListRequest, signal: AbortSignal): AsyncIterable<CachedListEvent>;
  /**
   * Works like `listCached`, as of a moment on the hub's wall clock. If the hub was following the list then, `asOf` is
   * that moment. Inside a gap there is a fault, and `asOf` is when the gap began.
   */
  listPast(request: ListRequest, atMs: number, signal: AbortSignal): AsyncIterable<CachedListEvent>;
  /** The recorded changes of the objects that the request matches, and the gaps, in a period. */
  listChanges(request: ChangesRequest, period: Period, signal: AbortSignal): AsyncIterable<ChangesEvent>;
}

/** All that the fleet engine knows of a cluster, however it is reached. Failures are `FedError`s. */
export interface Member {
  readonly name: string;
  /** What the member served when it was last asked. Reading this costs nothing, and works during an outage. */
  readonly knownCatalogue: Catalogue | undefined;
  /** Why the member cannot answer, if that is known without asking. */
  readonly outage?: FedError;
  readonly cache?: MemberCache;
  /** Asks the member what it serves now. */
  catalogue(timeoutMs: number, signal: AbortSignal, attribution?: Attribution): Promise<Catalogue>;
  /**
   * Ends without an error only after the whole list. A named object that is absent gives no page. `NotFound`
   * means that the resource is not served.
   */
  list(request: ListRequest, signal: AbortSignal): AsyncIterable<ListEvent>;
  /** Ends only with an error. `Expired` means that the caller must list again. */
  watch(request: WatchRequest, signal: AbortSignal): AsyncIterable<WatchEvent>;
  /**
   * Sends one HTTP request to its API server. Resolves with the head of the answer, whatever its status. After a 101
   * the two bodies are the upgraded connection. A write is sent at most once. Only the signal bounds it.
   */
  request(request: RawRequest, signal: AbortSignal): Promise<RawResponse>;
}
