/**
 * Most rollouts do not say since when they lack pods, and are excused only by a pod that is starting or stopping. A
 * healthy one has none for a moment between two steps, so those without an excuse are read again before they count.
 */
import { sortedSet } from '../../cli/input.ts';
import type { Scan } from '../../client/scan.ts';
import { type Occurrence, occurrencesOf, undatedRollouts } from './group.ts';

/** A controller that is running takes its next step well within this time. */
export const secondLookMs = 1000;

const keyOf = ({ cluster, kind, namespace, name, resourceVersion }: Occurrence): string =>
  JSON.stringify([cluster, kind, namespace, name, resourceVersion]);

/** Gives an age of 0 to the rollouts that have moved on. One that cannot be read again stays as it was. */
export async function withSecondLook(
  occurrences: Occurrence[],
  olderThanMs: number,
  scanAgain: (clusters: string[]) => Promise<Scan>,
): Promise<Occurrence[]> {
  const doubts = new Set(olderThanMs > 0 ? undatedRollouts(occurrences, olderThanMs) : []);
  if (doubts.size === 0) return occurrences;
  const { hits, coverage } = await scanAgain(sortedSet([...doubts].map(({ cluster }) => cluster)));
  const read = new Set(
    coverage.clusters.flatMap(({ name, state, unread }) => (state === 'fresh' && !unread ? name : [])),
  );
  const unchanged = new Set(undatedRollouts(hits.flatMap(occurrencesOf), olderThanMs).map(keyOf));
  return occurrences.map((each) =>
    doubts.has(each) && read.has(each.cluster) && !unchanged.has(keyOf(each))
      ? { ...each, ageSeconds: 0 }
      : each,
  );
}
