import {
  type Placement,
  type PlacementStatus,
  rebalanceAnnotation,
  rollbackPrefix,
} from '../../../shared/api/placement.ts';
import { hashOf } from '../../../shared/placement/render.ts';

/**
 * The stamp for this spec. A restore of the control plane turns every counter back, and later changes count up through
 * the same numbers again, so specs are ordered by when they were written. Only new manifests or a new rollback token
 * move the stamp. `newestSeen` is the highest stamp in a member, which such a write outranks even if a clock went back.
 */
export function stampOf(
  { metadata, spec, status = {} }: Placement,
  newestSeen: number,
): NonNullable<PlacementStatus['stamp']> {
  const { stamp: last, scheduledGeneration, clusters = [], oldCopies = [] } = status;
  const token = metadata.annotations?.[rebalanceAnnotation];
  const rollback = token?.startsWith(rollbackPrefix) ? token : last?.rollback;
  const isRollback = rollback !== last?.rollback;
  // Release 0.1.0 stored no stamp, and an upgrade is no new apply.
  if (scheduledGeneration === metadata.generation && !isRollback)
    return last ?? { hash: hashOf(spec.manifests), at: 0 };
  const hash = hashOf(spec.manifests);
  if (last?.hash === hash && !isRollback) return last;

  // The author's time, since a backup may hold a write that no hub had seen.
  const writes = (metadata.managedFields ?? []).filter(
    ({ fieldsV1 }) =>
      fieldsV1?.['f:spec']?.['f:manifests'] ??
      (isRollback && fieldsV1?.['f:metadata']?.['f:annotations']?.[`f:${rebalanceAnnotation}`]),
  );
  const writtenAt = Math.max(0, ...writes.map(({ time = '' }) => Date.parse(time) || 0)) || Date.now();
  const isBehind = [...clusters, ...oldCopies].some(({ newerRevision }) => newerRevision !== undefined);
  return { hash, rollback, at: Math.max(writtenAt, (last?.at ?? 0) + 1, isBehind ? newestSeen + 1 : 0) };
}
