import * as z from 'zod';
import { apiResourceSchema } from '../member/catalogue.ts';
import { watchRequestSchema } from '../member/member.ts';

/** Where a watch stands. The plugin holds it, so any hub can go on from there. */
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
