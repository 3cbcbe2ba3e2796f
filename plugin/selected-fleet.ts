import type { Answer } from '../shared/fleet/collect-answer.ts';
import type { FleetQuery } from '../shared/fleet/query.ts';
import type { ClusterList } from './clusters/cluster-list.ts';

/** The selected clusters, however they are reached. Hold it with `await using`. */
export interface SelectedFleet extends AsyncDisposable {
  /** From `-n`, or else from the kubeconfig. */
  readonly namespace: string;
  list(query: FleetQuery, onWaiting?: (clusters: string[]) => void): Promise<Answer>;
  clusters(): Promise<ClusterList>;
}
