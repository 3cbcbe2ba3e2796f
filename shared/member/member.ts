import * as z from 'zod';
import { apiResourceSchema, type Catalogue } from './catalogue.ts';

/** A name or namespace that is one path segment, and so cannot lead a request to another resource. */
export const pathSegment = z
  .string()
  .regex(/^(?!\.\.?$)[^/%]+$/, 'a name may not be empty, "." or "..", nor hold "/" or "%"');

export const listOptionsSchema = z.object({
  /** Absent for all namespaces. */
  namespace: pathSegment.optional(),
  labelSelector: z.string().optional(),
  fieldSelector: z.string().optional(),
  /** Whether rows have the cells that the member prints. */
  table: z.boolean(),
  /** How much of each object is sent: name and namespace, those and labels, all but managedFields, or all. */
  detail: z.enum(['identity', 'labels', 'object', 'full']),
  /** How long the member may make no progress. */
  timeoutMs: z
    .int()
    .positive()
    .max(2 ** 31 - 1),
});

export const listRequestSchema = listOptionsSchema.extend({
  resource: apiResourceSchema,
  /** Reads this one object. */
  name: pathSegment.optional(),
});
export type ListRequest = z.infer<typeof listRequestSchema>;

export const bytesSchema = z.custom<Uint8Array>((bytes) => bytes instanceof Uint8Array);

export const listEventSchema = z.discriminatedUnion('type', [
  /** The member is at work, and has no page yet. */
  z.object({ type: z.literal('progress') }),
  /** A piece of the next packed page. */
  z.object({ type: z.literal('chunk'), bytes: bytesSchema }),
  /** The chunks since the last page form one. */
  z.object({ type: z.literal('page'), items: z.int().nonnegative() }),
  /** All that was sent is void, and the list begins again. */
  z.object({ type: z.literal('restart') }),
]);
export type ListEvent = z.infer<typeof listEventSchema>;

/** All that the fleet engine knows of a cluster, however it is reached. Failures are `FedError`s. */
export interface Member {
  readonly name: string;
  /** What it served when last asked. Costs nothing, and works while it is down. */
  readonly knownCatalogue: Catalogue | undefined;
  /** Asks what it serves now. */
  catalogue(timeoutMs: number, signal: AbortSignal): Promise<Catalogue>;
  /**
   * Ends without an error only after the whole list. A named object that is absent gives no page. `NotFound`
   * means that the resource is not served.
   */
  list(request: ListRequest, signal: AbortSignal): AsyncIterable<ListEvent>;
}
