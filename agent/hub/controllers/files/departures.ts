/**
 * Deletes the files of clusters that have been deleted. That a cluster is not in the fleet proves nothing, as the control
 * plane may be half restored, so departures are recorded there, for the replicas that were away and for a bucket that was.
 */
import { LRUCache } from 'lru-cache';
import {
  clusterIdOf,
  maxDepartures,
  readDepartures,
  recordDepartures,
} from '../../../../shared/api/cluster-id.ts';
import type { FedError } from '../../../../shared/base/errors.ts';
import { outcomeLogger } from '../../../../shared/base/runtime.ts';
import { WorkQueue } from '../../../../shared/base/work-queue.ts';
import type { FilesContext } from './context.ts';
import { type Retention, storeBackoff } from './retention.ts';

/** A directory is no archive, so there the files of a cluster that is merely absent go too, after time for any restore. */
export const absentKeptMs = 24 * 3_600_000;
/** `unjoin` records a departure just after the deletion, and a whole fleet that leaves shares one read. */
const rereadMs = 5000;
const workers = 4;

export interface Departures {
  /** Looks at each of these clusters that is not in the fleet. */
  check(ids: string[]): void;
  /** Resolves after an attempt to record every departure that this replica has seen. */
  record(): Promise<unknown>;
}

export function createDepartures(context: FilesContext, retention: Retention): Departures {
  const { api, entries, registry, store, clock, log, signal } = context;
  const witnessed = new LRUCache<string, true>({ max: maxDepartures });
  const unrecorded = new Map<string, boolean>();
  const absentSince = new Map<string, number>();
  let recorded: { at: number; ids: Promise<Set<string>> } | undefined;
  const logRecording = outcomeLogger(log, 'recording which clusters have left');
  const logDeleting = outcomeLogger(log, 'deleting the files of a cluster that has left');
  const options = { ...context, workers, backoff: storeBackoff };
  const recordings = new WorkQueue<void>(record, { ...options, onError: logRecording });
  const deletions = new WorkQueue(reconcile, {
    ...options,
    onError: (error: FedError) => logDeleting(error),
  });
  const check = (id: string): unknown => entries.has(id) || deletions.add(id);

  registry.onObject((object, isReleased) => {
    if (!isReleased) return;
    const entry = registry.withLeaving.get(object.metadata.name);
    const id = entry?.id ?? clusterIdOf(object);
    witnessed.set(id, true);
    unrecorded.set(id, true);
    recordings.add();
    deletions.add(id);
  });
  registry.onAdded(({ id, firstUid, object }, whileJoined) => {
    witnessed.delete(id);
    absentSince.delete(id);
    whileJoined.addEventListener('abort', () => deletions.add(id));
    if (firstUid === object.metadata.uid && !unrecorded.has(id)) return;
    // It has come back from a backup, perhaps after it was deleted here.
    unrecorded.set(id, false);
    recordings.add();
  });
  // A write may have been under way when its cluster left.
  store.added.listen(({ cluster }) => check(cluster), signal);
  return { check: (ids) => ids.forEach(check), record: () => recordings.addAndWait() };

  async function record(): Promise<void> {
    const changes = new Map(unrecorded);
    if (changes.size === 0) return;
    await recordDepartures(api, changes);
    for (const [id, hasLeft] of changes) if (unrecorded.get(id) === hasLeft) unrecorded.delete(id);
    logRecording();
  }

  async function reconcile(id: string): Promise<void> {
    if (entries.has(id)) return;
    const since = absentSince.get(id) ?? clock.now();
    absentSince.set(id, since);
    const absentMs = clock.now() - since;
    if (witnessed.has(id) || (!store.isShared && absentMs >= absentKeptMs) || (await isRecorded(id))) {
      await retention.prune(id, (files) => (entries.has(id) ? [] : files));
      absentSince.delete(id);
      logDeleting();
    } else if (absentMs < 2 * rereadMs) deletions.addAfter(id, 2 * rereadMs);
  }

  async function isRecorded(id: string): Promise<boolean> {
    if (!recorded || clock.now() - recorded.at >= rereadMs)
      recorded = { at: clock.now(), ids: readDepartures(api) };
    return (await recorded.ids).has(id);
  }
}
