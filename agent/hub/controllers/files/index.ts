/**
 * Decides where the store's files live, and for how long: `mirror.ts` keeps them on two replicas, `retention.ts` within
 * the limits, and `departures.ts` deletes those of a cluster that has left. All three are keyed by the cluster's ID.
 */
import { outcomeLogger } from '../../../../shared/base/runtime.ts';
import { WorkQueue } from '../../../../shared/base/work-queue.ts';
import type { ClusterEntry } from '../../clusters/index.ts';
import type { FilesContext } from './context.ts';
import { createDepartures } from './departures.ts';
import { Mirror } from './mirror.ts';
import { Retention, storeBackoff } from './retention.ts';

/** A survey finds what no event has told of, such as a file that was removed by hand. It lists everything. */
export const surveyEveryMs = 6 * 3_600_000;

export interface FileController {
  /** Call it once the registry has loaded, as until then no cluster seems to be in the fleet. */
  start(): void;
  /** Whether no file would be lost with this replica. */
  isMirrored(): boolean;
  recordDepartures(): Promise<unknown>;
}

export function createFileController(parts: Omit<FilesContext, 'entries'>): FileController {
  const { registry, store, caches, log, signal } = parts;
  const entries = new Map<string, ClusterEntry>();
  registry.onAdded((entry, whileJoined) => {
    entries.set(entry.id, entry);
    whileJoined.addEventListener('abort', () => entries.delete(entry.id));
  });
  const context = { ...parts, entries };
  const retention = new Retention(context);
  const mirror = new Mirror(context, retention);
  const departures = createDepartures(context, retention);
  const logOutcome = outcomeLogger(log, "listing the store's files");
  const surveys = new WorkQueue<void>(survey, {
    ...parts,
    workers: 1,
    backoff: storeBackoff,
    onError: logOutcome,
  });

  caches.fetchFiles = mirror.fetch.bind(mirror);
  return {
    start() {
      const resurvey = (): void => surveys.add();
      store.changes.listen(resurvey, signal);
      resurvey();
    },
    isMirrored: () => mirror.isSettled,
    recordDepartures: () => departures.record(),
  };

  async function survey(): Promise<void> {
    surveys.addAfter(undefined, surveyEveryMs);
    mirror.compareAll();
    departures.check(await retention.survey());
    logOutcome();
  }
}
