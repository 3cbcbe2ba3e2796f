import { hash } from 'node:crypto';
import * as z from 'zod';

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

/** Hashes a catalogue by its content. Parsing it first puts the keys in a fixed order. */
export function catalogueHash(catalogue: Catalogue): string {
  return hash('sha256', JSON.stringify(catalogueSchema.parse(catalogue)), 'base64url');
}
