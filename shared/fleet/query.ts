import * as z from 'zod';
import { listOptionsSchema, pathSegment } from '../member/member.ts';

export const fleetQuerySchema = listOptionsSchema.extend({
  /** Resources as the user typed them (`po`, `deployments.apps`, `all`). No names means a list. */
  targets: z.array(z.object({ resource: z.string().min(1), names: z.array(pathSegment) })).min(1),
  /** How old last-known rows may be. Absent or 0 for live rows only. */
  maxStaleMs: z.number().nonnegative().optional(),
  /** Answers from last-known rows, without asking the members. */
  cached: z.boolean().optional(),
});
export type FleetQuery = z.infer<typeof fleetQuerySchema>;
export type Target = FleetQuery['targets'][number];

export const selectionSchema = z.object({
  /** Names and `*`/`?` patterns. Absent for every cluster; empty matches none. */
  include: z.array(z.string()).optional(),
  exclude: z.array(z.string()).optional(),
  /** A label selector. */
  selector: z.string().optional(),
});
export type Selection = z.infer<typeof selectionSchema>;
