import { FedError, hasCode } from '../../shared/fed-error.ts';
import { type Clock, sleep } from '../../shared/time/clock.ts';
import type { ClusterList } from './cluster-list.ts';
import { problemsFirst } from './tabulate-clusters.ts';

type Cluster = ClusterList['items'][number];

export interface ClusterEvent {
  type: 'ADDED' | 'MODIFIED' | 'DELETED';
  object: Cluster;
}

export interface FollowOptions {
  first: ClusterList;
  read: () => Promise<ClusterList>;
  /** Between one answer and the next question. */
  everyMs: number;
  say: (line: string) => void;
  clock: Clock;
}

/** An API server that is starting refuses everybody for a moment. */
const maxRefusals = 4;

/**
 * Asks again and again, and yields what differs, so a state that lasts less than `everyMs` may be missed. While there
 * is no answer every cluster is `Unknown`, so the last row never claims more than we know. Only a refusal ends it.
 */
export async function* followClusters(options: FollowOptions): AsyncGenerator<ClusterEvent[]> {
  const { first, read, everyMs, say, clock } = options;
  let shown: Cluster[] = [];
  let current = first.items;
  let blindness: FedError | undefined;
  for (let refusals = 0; ;) {
    const events = differences(shown, current);
    if (events.length > 0) yield events;
    shown = current;
    await sleep(clock, everyMs);
    try {
      current = (await read()).items;
      if (blindness)
        say('note: the hub answers again; for what happened meanwhile, see: kubectl fed history');
      [blindness, refusals] = [undefined, 0];
    } catch (cause) {
      const error = FedError.from(cause);
      const isRefusal = hasCode(cause, 'Unauthorized', 'Forbidden', 'LoginFailed', 'NotFound', 'Usage');
      refusals = isRefusal ? refusals + 1 : 0;
      if (error.code === 'Internal' || refusals >= maxRefusals) throw error;
      if (error.code !== blindness?.code) say(`warning: blind, and trying again: ${error.message}`);
      blindness = error;
      current = shown.map((cluster) => unknown(cluster, 'HubUnreachable', error.message));
    }
  }
}

function differences(before: Cluster[], after: Cluster[]): ClusterEvent[] {
  const left = new Map(before.map((cluster) => [cluster.metadata.name, cluster]));
  const events: ClusterEvent[] = [];
  for (const object of after.toSorted(problemsFirst)) {
    const old = left.get(object.metadata.name);
    left.delete(object.metadata.name);
    if (!old) events.push({ type: 'ADDED', object });
    else if (digest(old) !== digest(object)) events.push({ type: 'MODIFIED', object });
  }
  for (const cluster of left.values()) {
    const object = unknown(
      cluster,
      'Removed',
      'it has left the fleet or the selection, or is hidden from you',
    );
    events.push({ type: 'DELETED', object });
  }
  return events;
}

/** With `since`, an outage that began and ended between two answers still gives a row. */
function digest({ status: { state, reason, since, kubernetesVersion } }: Cluster): string {
  return [state, reason, since, kubernetesVersion].join();
}

function unknown(cluster: Cluster, reason: string, message: string): Cluster {
  return { ...cluster, status: { state: 'Unknown', reason, message } };
}
