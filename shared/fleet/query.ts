import * as z from 'zod';
import { maxSelectorLength } from '../kube/selectors.ts';
import { apiResourceSchema, listOptionsSchema, pathSegment, watchRequestSchema } from '../member/member.ts';

/** This is more than a cluster with many add-ons serves. Each is resolved in every cluster. */
export const maxTargets = 1000;
/** This allows every cluster of a large fleet by name, five times over. Each pattern is tried on every cluster. */
export const maxSelectionEntries = 5000;
/** No name in Kubernetes is longer. */
export const maxSelectionEntryLength = 253;
/** A `Date` holds no later time. */
const maxEpochMs = 8.64e15;

const over = (limit: number, unit: string): string => `it is over the limit of ${limit} ${unit}`;
const selector = z.string().max(maxSelectorLength, over(maxSelectorLength, 'characters')).optional();
const entries = z
  .array(z.string().max(maxSelectionEntryLength, over(maxSelectionEntryLength, 'characters in a name')))
  .max(maxSelectionEntries, over(maxSelectionEntries, 'names and patterns'))
  .optional();

export const fleetQuerySchema = listOptionsSchema.extend({
  labelSelector: selector,
  fieldSelector: selector,
  /**
   * Resources as the user typed them (`po`, `deployments.apps`, `all`). No names means a list. With a `filter`, each may
   * have its own field selector, and one that cannot be read is a gap in its cluster's answer, not the end of it.
   */
  targets: z
    .array(z.object({ resource: z.string().min(1), names: z.array(pathSegment), fieldSelector: selector }))
    .min(1)
    .max(maxTargets, over(maxTargets, 'resource types')),
  /** How old last-known rows may be. Absent or 0 for live rows only. */
  maxStaleMs: z.number().nonnegative().optional(),
  /** Answers from last-known rows, without asking the members. */
  cached: z.boolean().optional(),
  /** Answers from the hub's history, as of this time on its wall clock, in milliseconds since the epoch. */
  at: z.number().min(0).max(maxEpochMs).optional(),
  /** A gate sets this to find out whether the namespace exists, and what else the resources' names mean by now. */
  verify: z.boolean().optional(),
});
export type FleetQuery = z.infer<typeof fleetQuerySchema>;
export type Target = FleetQuery['targets'][number];

/** With a query, this asks for the recorded changes of its objects. The times are on the hub's wall clock. */
export const changesQuerySchema = z
  .object({
    fromMs: z.number().min(0),
    toMs: z.number().max(maxEpochMs),
    withStatus: z.boolean().optional(),
    /** The user named no type, and the targets are the remembered ones. */
    isEveryKind: z.boolean().optional(),
  })
  .refine(({ fromMs, toMs }) => fromMs <= toMs, 'the period ends before it begins');
export type ChangesQuery = z.infer<typeof changesQuerySchema>;

export const selectionSchema = z.object({
  /** Names and `*`/`?` patterns. Absent for every cluster; empty matches none. */
  include: entries,
  exclude: entries,
  selector,
});
export type Selection = z.infer<typeof selectionSchema>;

/** A watch's position. The reader holds it, so any hub can resume from there. */
export const resumeSchema = z.object({
  /** Each cluster's resource versions by feed. A feed without one starts with a list. */
  clusters: z.array(
    z.object({
      name: z.string(),
      id: z.string(),
      versions: z.array(z.tuple([z.string(), watchRequestSchema.shape.resourceVersion])),
    }),
  ),
  /** What the typed names stood for. A hub that has just started knows no catalogue to check rights with. */
  resources: z.array(apiResourceSchema),
});
export type Resume = z.infer<typeof resumeSchema>;
