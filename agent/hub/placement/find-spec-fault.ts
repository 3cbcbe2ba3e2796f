import * as z from 'zod';
import type { Placement } from '../../../shared/api/placement.ts';
import { FedError } from '../../../shared/fed-error.ts';
import { pathSegment } from '../../../shared/member/member.ts';
import { groupKindOf, isScaledBy, isWorkload, keyOf } from '../../../shared/placement/workloads.ts';
import { parseDuration } from '../../../shared/time/duration.ts';

const texts = z.record(z.string(), z.string()).nullish();
const manifestsSchema = z.array(
  z.object({
    apiVersion: z.string().regex(/^([^/]+\/)?[^/]+$/),
    kind: z.string().min(1),
    metadata: z.object({ name: pathSegment, labels: texts, annotations: texts }),
  }),
);
const replicasSchema = z.int32().nonnegative().nullish();

/** Why the spec cannot be acted on. The CRD refuses most of this, but an older one may be installed. */
export function findSpecFault({ metadata, spec }: Placement): string | undefined {
  const [issue] = manifestsSchema.safeParse(spec.manifests).error?.issues ?? [];
  if (issue) return `${['manifests', ...issue.path].join('.')}: ${issue.message}`;
  const seen = new Set<string>();
  for (const manifest of spec.manifests) {
    const { name, namespace } = manifest.metadata;
    const key = keyOf(manifest);
    const id = `${groupKindOf(manifest)}/${name}`;
    if (groupKindOf(manifest) === 'Secret.') return `${key} would be readable here; make it in each member`;
    if (namespace && namespace !== metadata.namespace)
      return `${key} is in namespace ${namespace}, and a Placement cannot reach outside ${metadata.namespace}`;
    if (seen.has(id)) return `${key} is there twice; remove one`;
    if (isWorkload(manifest) && !replicasSchema.safeParse(manifest.spec?.replicas).success)
      return `the replicas of ${key} must be a whole number, 0 or more`;
    const isSplit = spec.replicas?.mode === 'Divided' && isWorkload(manifest);
    const autoscaler = isSplit && spec.manifests.find((other) => isScaledBy(other, manifest));
    if (autoscaler)
      return `${key} cannot be divided, as ${keyOf(autoscaler)} sets its replicas in each cluster; apply it with --divide=false`;
    seen.add(id);
  }
  try {
    parseDuration(spec.failoverAfter ?? '0', 'failoverAfter');
    return undefined;
  } catch (error) {
    return FedError.from(error).message;
  }
}
