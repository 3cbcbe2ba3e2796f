import type { LiveClusterList } from '../shared/api/member-cluster.ts';
import { FedError } from '../shared/fed-error.ts';
import type { Answer } from '../shared/fleet/collect-answer.ts';
import type { FleetQuery } from '../shared/fleet/query.ts';
import type { Flags } from './cli/command.ts';
import { readSelection } from './cli/read-selection.ts';
import type { selectionOptions } from './cli/selection-options.ts';
import { openControlPlane } from './control-plane.ts';
import { askHub } from './hub/ask-hub.ts';
import { listFleet } from './hub/list-fleet.ts';

/** The selected clusters, however they are reached. Hold it with `await using`. */
export interface SelectedFleet extends AsyncDisposable {
  /** From `-n`, or else from the kubeconfig. */
  namespace: string;
  list(query: FleetQuery, onWaiting?: (clusters: string[]) => void): Promise<Answer>;
  clusters(): Promise<LiveClusterList>;
}

export async function openFleet(flags: Flags<typeof selectionOptions>): Promise<SelectedFleet> {
  if (flags.contexts) throw new FedError('Usage', '--contexts is not available yet; leave it out');
  const selection = readSelection(flags);
  const plane = await openControlPlane(flags);
  return {
    namespace: plane.namespace,
    list: (query, onWaiting) => listFleet(plane, { query, selection }, onWaiting),
    clusters: () => askHub(plane, '/clusters', { selection: JSON.stringify(selection) }),
    [Symbol.asyncDispose]: () => plane[Symbol.asyncDispose](),
  };
}
