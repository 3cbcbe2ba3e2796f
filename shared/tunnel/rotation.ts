/**
 * The exchange by which an agent catches up with a rotation. The agent reports what its Secret holds, and the hub
 * answers with what it should hold. The agent stores the difference and reports again, until there is none. So the hub
 * only ever learns of what is stored, and either end may stop at any point.
 */
import * as z from 'zod';

const id = z.string().max(64);

export const keyringReportSchema = z.object({
  trustId: id.optional(),
  /** `proof` is an `Authorization` header that this key has signed, while the current key signs the request. */
  nextKey: z.object({ publicKey: z.string().max(1000), proof: z.string().max(4000), madeFor: id }).optional(),
  /** Set when the member has refused to store the last answer. */
  isForbidden: z.boolean().optional(),
});
export type KeyringReport = z.infer<typeof keyringReportSchema>;

export const keyringOrderSchema = z.object({
  /** A hub that has never replaced its CA sends none. */
  trust: z.object({ id, roots: z.string(), retired: z.array(id) }).optional(),
  /** The ID of a request for a new key. */
  keyRequested: id.optional(),
  /** Whether the hub accepts the reported next key. */
  acceptsNextKey: z.boolean().optional(),
});
export type KeyringOrder = z.infer<typeof keyringOrderSchema>;
