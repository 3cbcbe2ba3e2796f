import { FedError } from '../../shared/base/errors.ts';
import type { Resume } from '../../shared/fleet/query.ts';
import type { FleetWatchEvent } from '../../shared/fleet/watch-events.ts';
import { type Ambiguity, describeAmbiguity, qualifiedName } from '../../shared/member/resolve-resource.ts';
import { refuse } from '../cli/input.ts';
import type { Covered } from '../cli/results.ts';
import type { WatchInput } from '../client/fleet/selected-fleet.ts';
import { countOf } from './text.ts';
import { ClusterView, type Rows, type Update, type WatchStatus } from '../client/fleet/cluster-view.ts';

/** Waiting fixes none of these. */
const mistakes: WatchStatus['reason'][] = [
  'Forbidden',
  'BadRequest',
  'BadConfig',
  'LoginFailed',
  'UnknownCluster',
];

export const isMistake = (reason: string | undefined): boolean => mistakes.some((each) => each === reason);

const removed: WatchStatus = {
  state: 'removed',
  reason: 'NotSelected',
  message: 'it has left the fleet, the selection or your rights',
};

const note = (line: string): Update => ({ type: 'note', line });

/** All the state of a watch: what the user has been told, and where each feed resumes. */
export class FleetView {
  readonly #clusters = new Map<string, ClusterView>();
  readonly #ambiguities = new Set<string>();
  readonly #watchOnly: boolean;
  readonly #command: string;
  #stage: 'starting' | 'watching' | 'disconnected' | 'behind' = 'starting';
  #hidden = 0;
  #hasListed = false;

  constructor({ watchOnly = false, command = 'watch' }: { watchOnly?: boolean; command?: string } = {}) {
    this.#command = command;
    this.#watchOnly = watchOnly;
  }

  /** How the clusters stand now. One whose first list is still arriving has had no fault, so it counts as fresh. */
  get coverage(): Covered['clusters'] {
    return [...this.#clusters.values()].flatMap(({ name, status = { state: 'fresh' } }) =>
      status.state === 'removed' ? [] : [{ ...status, name, state: status.state }],
    );
  }

  position(): Resume {
    const views = [...this.#clusters.values()];
    const resources = views.flatMap(({ feeds }) => [...feeds.values()].map(({ resource }) => resource));
    return {
      clusters: views.map(({ name, id, feeds }) => ({
        name,
        id,
        versions: [...feeds].flatMap(([key, { store }]): [string, string][] =>
          store.resourceVersion === undefined ? [] : [[key, store.resourceVersion]],
        ),
      })),
      resources: [...new Map(resources.map((resource) => [qualifiedName(resource), resource])).values()],
    };
  }

  *take(event: WatchInput): Generator<Update> {
    switch (event.type) {
      case 'alive':
      case 'end':
        return;
      case 'error':
        throw new FedError(event.code, event.message);
      case 'selected':
        yield* this.#select(event);
        return;
      case 'disconnected': {
        if (this.#stage === 'disconnected') return;
        const { message, fellBehind } = event;
        this.#stage = fellBehind ? 'behind' : 'disconnected';
        yield note(
          fellBehind
            ? `warning: ${message}; resuming from there, and a cluster that has dropped the changes since shows only their result`
            : `warning: lost the hub (${message}); every cluster is stale until it is back`,
        );
        for (const view of this.#clusters.values()) yield* view.lose({ reason: 'HubUnreachable', message });
        return;
      }
      default: {
        const view = this.#clusters.get(event.cluster);
        if (!view) return;
        const before = view.status;
        if (event.type === 'feeds') yield* this.#warnOfAmbiguity(event.cluster, event.ambiguous);
        if (event.type === 'down') yield* view.lose(event.fault);
        else if (event.type === 'feeds') yield* view.setFeeds(event);
        else yield* view.take(event.feed, event);
        this.#hasListed ||= view.hasListed;
        if (view.status !== before) this.#failIfHopeless();
      }
    }
  }

  *#warnOfAmbiguity(cluster: string, ambiguous: Ambiguity[] = []): Generator<Update> {
    for (const meaning of ambiguous.map(describeAmbiguity)) {
      if (this.#ambiguities.has(meaning)) continue;
      this.#ambiguities.add(meaning);
      yield note(`warning: ${meaning} in ${cluster}; give the full name`);
    }
  }

  *#select({ clusters, hidden }: Extract<FleetWatchEvent, { type: 'selected' }>): Generator<Update> {
    if (this.#stage === 'disconnected') yield note('note: the hub is back');
    const ids = new Map(clusters.map(({ name, id }) => [name, id]));
    const hadClusters = this.#clusters.size > 0;
    for (const { name, id } of this.#clusters.values()) {
      if (ids.get(name) === id) continue;
      this.#clusters.delete(name);
      // The user named a cluster that did not exist, and now one has joined under that name.
      if (id === '' && ids.has(name)) continue;
      yield { type: 'status', cluster: name, status: removed, isNews: true };
    }
    const isLate = this.#stage !== 'starting';
    for (const cluster of clusters) {
      if (this.#clusters.has(cluster.name)) continue;
      this.#clusters.set(cluster.name, new ClusterView(cluster, { watchOnly: this.#watchOnly, isLate }));
    }
    if (clusters.length === 0 && hidden > this.#hidden && (hadClusters || !isLate)) {
      const next = 'an administrator can allow it with kubectl fed grant';
      throw new FedError(
        'Forbidden',
        `you may not watch this in any selected cluster (${hidden} hidden); ${next}`,
      );
    }
    if (hidden > 0 && hidden !== this.#hidden) {
      yield note(`note: left out ${countOf(hidden, 'cluster')} in which you may not watch this`);
    }
    this.#stage = 'watching';
    this.#hidden = hidden;
  }

  /** The watch waits for clusters that are down, but fails if every cluster refuses the query or the login. */
  #failIfHopeless(): void {
    const views = [...this.#clusters.values()];
    const unknown = views[0]?.unserved.find((typed) =>
      views.every(({ unserved }) => unserved.includes(typed)),
    );
    if (unknown !== undefined && !this.#hasListed) {
      const next = 'check the spelling against kubectl api-resources in a member';
      throw new FedError('NotFound', `the resource type "${unknown}" is not served in any cluster; ${next}`);
    }
    const isRefused = ({ status, fault }: ClusterView): boolean =>
      this.#hasListed
        ? fault?.reason === 'Forbidden' || status?.reason === 'LoginFailed'
        : isMistake(status?.reason);
    if (!views.every(isRefused)) return;
    if (views.every(({ status }) => status?.reason === 'BadRequest')) {
      refuse(
        `every cluster refused the query: ${views[0]?.status?.message}; see: kubectl fed ${this.#command} --help`,
      );
    }
    throw new FedError('Forbidden', 'no selected cluster can be watched; see the warnings above');
  }
}

/** The line for stderr, if the update calls for one. */
export function describeUpdate(update: Exclude<Update, Rows>): string | undefined {
  if (update.type === 'note') return update.line;
  const { cluster, isNews } = update;
  const { state, reason, message } = update.status;
  // One warning about the hub covers all clusters.
  if (reason === 'HubUnreachable') return undefined;
  if (state === 'removed') return `note: ${cluster} is no longer watched: ${message}`;
  if (state !== 'fresh') return `warning: ${cluster} is ${state} (${reason}): ${message}`;
  if (message) return `note: ${cluster} is in sync, but ${message}`;
  return isNews ? `note: ${cluster} is in sync` : undefined;
}
