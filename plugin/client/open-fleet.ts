import { clusterProxyPath } from '../../shared/api/endpoints.ts';
import { readOnlyPrefix } from '../../shared/api/read-only-path.ts';
import type { Remembered } from '../../shared/api/settings.ts';
import { ignoring } from '../../shared/base/errors.ts';
import { systemClock } from '../../shared/base/runtime.ts';
import type { FleetQuery, Selection } from '../../shared/fleet/query.ts';
import type { Flags, selectionOptions } from '../cli/command.ts';
import { readSelection } from '../cli/input.ts';
import { narrowSelection, withoutPins } from './fleet/pins.ts';
import type { ClusterList, SelectedFleet } from './fleet/selected-fleet.ts';
import { honourPins } from './honour-pins.ts';
import { readHubClock } from './hub/clock.ts';
import { askHub, openControlPlane } from './hub/control-plane.ts';
import { listFleet, watchHub } from './hub/streams.ts';
import { HubTransport } from './hub/transport.ts';

export async function openFleet(flags: Flags<typeof selectionOptions>): Promise<SelectedFleet> {
  const selection = readSelection(flags);
  // Direct mode is loaded on demand, so that a read through the hub does not pay for the engine.
  if (flags.contexts)
    return honourPins(await (await import('./direct/open.ts')).openContexts(flags, selection));
  const plane = await openControlPlane(flags);
  const requestOf = (query: FleetQuery): { query: FleetQuery; selection: Selection } => ({
    query: withoutPins(query),
    selection: narrowSelection(selection, query),
  });
  let now: Promise<number> | undefined;
  return honourPins({
    namespace: plane.namespace,
    list: (query, onWaiting) => listFleet(plane, requestOf(query), onWaiting),
    watch: (query, position, signal) => watchHub(plane, requestOf(query), position, systemClock, signal),
    clusters: (options) =>
      askHub(plane, '/clusters', {
        selection: JSON.stringify(selection),
        brief: options?.brief || undefined,
      }),
    async labels() {
      const { items } = await askHub<ClusterList>(plane, '/clusters', { selection: '{}', brief: true });
      return new Map(items.map(({ metadata }) => [metadata.name, metadata.labels]));
    },
    async remembered() {
      const asked = askHub<{ items: Remembered[] }>(plane, '/remembered');
      return (await asked.catch(ignoring('NotFound')))?.items ?? [];
    },
    now: () => (now ??= readHubClock(plane)),
    get: (cluster, request) =>
      new HubTransport(plane).request({ ...request, path: clusterProxyPath(cluster) + request.path }),
    readOnly(cluster, moment) {
      const { connection } = plane.client;
      const path = clusterProxyPath(cluster) + readOnlyPrefix + moment;
      return { ...connection, server: new URL(connection.server.href.replace(/\/$/, '') + path) };
    },
    [Symbol.asyncDispose]: () => plane[Symbol.asyncDispose](),
  });
}
