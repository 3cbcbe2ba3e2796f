import { queryPath } from '../shared/api/endpoints.ts';
import type { Flags } from './cli/command.ts';
import { readSelection } from './cli/flags.ts';
import type { selectionOptions } from './cli/options.ts';
import { openControlPlane } from './control-plane.ts';
import { askHub } from './hub/ask-hub.ts';
import { listFleet } from './hub/list-fleet.ts';
import { watchHub } from './hub/watch-hub.ts';
import type { SelectedFleet } from './selected-fleet.ts';

export async function openFleet(flags: Flags<typeof selectionOptions>): Promise<SelectedFleet> {
  const selection = readSelection(flags);
  // Loaded apart, so that a read through the hub does not pay for the engine.
  if (flags.contexts) return (await import('./direct/open-contexts.ts')).openContexts(flags, selection);
  const plane = await openControlPlane(flags);
  return {
    namespace: plane.namespace,
    list: (query, onWaiting) => listFleet(plane, { query, selection }, onWaiting),
    watch: (query, position) => watchHub(plane, { query, selection }, position),
    clusters: () => askHub(plane, '/clusters', { selection: JSON.stringify(selection) }),
    get: (cluster, request) =>
      plane.client.request({ ...request, path: `${queryPath}/clusters/${cluster}/proxy${request.path}` }),
    [Symbol.asyncDispose]: () => plane[Symbol.asyncDispose](),
  };
}
