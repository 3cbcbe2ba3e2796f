import type { Answer } from '../../../shared/fleet/answer.ts';
import type { FleetQuery, Resume } from '../../../shared/fleet/query.ts';
import type { FleetWatchEvent } from '../../../shared/fleet/watch-events.ts';
import type { ApiRequest, ApiResponse } from '../../../shared/kube/transport.ts';
import type { ClusterList } from './clusters.ts';

export type ClusterGet = Pick<ApiRequest, 'path' | 'query' | 'headers'> & { signal: AbortSignal };

/** After `disconnected`, nothing is followed until the next `selected`. */
export type WatchInput = FleetWatchEvent | { type: 'disconnected'; message: string };

/** The selected clusters, however they are reached. Hold it with `await using`. */
export interface SelectedFleet extends AsyncDisposable {
  /** The namespace from `-n`, or else from the kubeconfig. */
  readonly namespace: string;
  list(query: FleetQuery, onWaiting?: (clusters: string[]) => void): Promise<Answer>;
  /** `position` is asked whenever the watch has to resume. */
  watch(query: FleetQuery, position: () => Resume): AsyncIterable<WatchInput>;
  clusters(): Promise<ClusterList>;
  /** Sends a GET to one cluster's own API. Resolves with the head of the answer, whatever its status. */
  get(cluster: string, request: ClusterGet): Promise<ApiResponse>;
}
