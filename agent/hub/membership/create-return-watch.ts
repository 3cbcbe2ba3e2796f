import type { Cluster } from '../health/cluster.ts';

/**
 * While clusters keep coming back to a new owner, the silence of the rest proves nothing: their agents may have
 * been told to spread out for longer than this replica would ask, or be waiting for it to accept them.
 * Call the result before each round of verdicts. A cluster returns only once, so the wait ends.
 */
export function createReturnWatch(): (entries: Iterable<{ cluster: Cluster }>) => void {
  let awaited: Cluster[] = [];
  return (entries) => {
    const hasOneReturned = awaited.some((cluster) => cluster.isOwnVerdict && !cluster.outage);
    awaited = [...entries].flatMap(({ cluster }) =>
      cluster.isOwned && !cluster.isOwnVerdict ? cluster : [],
    );
    if (hasOneReturned) for (const cluster of awaited) cluster.resumeListening();
  };
}
