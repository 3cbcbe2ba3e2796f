/**
 * A restore of the control plane turns every counter back, and later changes count up through the same numbers again.
 * So specs are ordered by when an author wrote them, and only new manifests or a new rollback token move that time.
 */
import {
  type Placement,
  rebalanceAnnotation,
  rollbackPrefix,
  type Stamp,
} from '../../../shared/api/placement.ts';
import { hashOf } from '../../../shared/placement/render.ts';

/** `newestSeen` is the latest time on a copy, which a confirmed rollback outranks even if a clock has gone back. */
export function stampOf({ metadata, spec, status = {} }: Placement, newestSeen: number): Stamp {
  const { stamp: last, scheduledGeneration, clusters = [], oldCopies = [] } = status;
  const { generation = 0 } = metadata;
  const token = metadata.annotations?.[rebalanceAnnotation];
  const rollback = token?.startsWith(rollbackPrefix) ? token : last?.rollback;
  const isRollback = rollback !== last?.rollback;
  if (last?.generation === generation && !isRollback) return last;

  const hash = hashOf(spec.manifests);
  // Release 0.1.0 stored no stamp, and an upgrade is no new apply.
  if (!last && scheduledGeneration !== undefined && !isRollback) return { hash, generation, at: 0 };
  // Edits of a spec that is known to be old must not catch up with the copies of a cluster that is out of sight.
  const isBehind = [...clusters, ...oldCopies].some(({ newerRevision }) => newerRevision !== undefined);
  if (last?.hash === hash && !isRollback) return isBehind ? last : { ...last, generation };

  // The author's time, since a backup may hold a write that no hub had seen.
  const writes = (metadata.managedFields ?? []).filter(
    ({ fieldsV1 }) =>
      fieldsV1?.['f:spec']?.['f:manifests'] ??
      (isRollback && fieldsV1?.['f:metadata']?.['f:annotations']?.[`f:${rebalanceAnnotation}`]),
  );
  const writtenAt = Math.max(0, ...writes.map(({ time = '' }) => Date.parse(time) || 0)) || Date.now();
  const at = Math.max(writtenAt, (last?.at ?? 0) + 1, isRollback && isBehind ? newestSeen + 1 : 0);
  return { hash, rollback, generation, at };
}
