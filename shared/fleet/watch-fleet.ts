/**
 * The fleet watch selects clusters, checks the user's rights, runs a reflector for each cluster and resource, and
 * merges what an encoder makes of them into one stream.
 *
 * No cluster waits for another. The watch keeps no objects, and a slow reader holds the members back. The events of
 * one feed are in order, but those of different clusters or resources are not.
 */
import { FedError } from '../base/errors.ts';
import { Notifier, Scope } from '../base/runtime.ts';
import type { ApiResource } from '../member/catalogue.ts';
import { resolveTarget } from '../member/resolve-resource.ts';
import type { Authorizer } from './authorizer.ts';
import { Channel } from './channel.ts';
import { ClusterWatch, type FleetWatch } from './cluster-watch.ts';
import type { FleetQuery, Resume } from './query.ts';
import type { WatchedMember, WatchEncoder } from './watch-encoder.ts';
import type { ControlEvent } from './watch-events.ts';

export interface FleetWatchOptions<Event> {
  /** Returns the selected clusters as they are now. */
  members: () => WatchedMember[];
  /** It is notified when `members` may give another answer. */
  membership: Notifier;
  query: FleetQuery;
  /** What the query's target is, if the reader knows. Every member is then asked for it, without discovery. */
  resource?: ApiResource;
  resume?: Resume;
  authorizer: Authorizer;
  encoder: WatchEncoder<Event>;
  /** Ends the stream cleanly. */
  signal?: AbortSignal;
}

export async function* watchFleet<Event>(
  options: FleetWatchOptions<Event>,
): AsyncGenerator<ControlEvent | Event> {
  const { members, resume, encoder } = options;
  using scope = new Scope(options.signal);
  const { signal } = scope;
  const output = new Channel<ControlEvent | Event>(signal);
  const end = (): void => output.close({ type: 'end' });
  const fail = (error: unknown): void => {
    const { code, message } = FedError.from(error);
    output.close({ type: 'error', code, message });
  };
  if (signal.aborted) end();
  signal.addEventListener('abort', end);

  const watches = new Map<string, ClusterWatch<Event>>();
  const resumed = { resources: resume?.resources ?? [], failedGroups: [] };
  const fleet: FleetWatch<Event> = {
    ...options,
    output,
    signal,
    fail,
    meaningsElsewhere(typed) {
      const catalogues = new Set([...watches.values()].flatMap((watch) => watch.knownCatalogue ?? []));
      return [...catalogues, resumed].flatMap((catalogue) => resolveTarget(catalogue, typed));
    },
  };

  const outdated = new Notifier();
  let isOutdated = true;
  const selectAgain = (): void => {
    isOutdated = true;
    outdated.notify();
  };
  const positions = new Map(resume?.clusters.map((position) => [position.name, position]));

  async function select(): Promise<void> {
    const selected = new Map(members().map((watched) => [watched.member.name, watched]));
    for (const [name, watch] of watches) {
      if (selected.get(name)?.id === watch.watched.id) continue;
      watch.stop();
      watches.delete(name);
    }
    for (const [name, watched] of selected) {
      if (watches.has(name)) continue;
      const position = positions.get(name);
      const versions = new Map(position?.id === watched.id ? position.versions : []);
      watches.set(name, new ClusterWatch(watched, versions, fleet));
    }
    // The reader forgets a cluster that is not selected now, so one that comes later starts with a list.
    positions.clear();

    const all = [...watches.values()];
    const isShown = await Promise.all(all.map((watch) => watch.isShown()));
    const shown = all.filter((_, index) => isShown[index]).map(({ watched }) => watched);
    const hidden = all.filter((_, index) => !isShown[index]).map(({ watched }) => watched);
    await encoder.checkSelection?.(shown, hidden);
    const clusters = shown.map(({ member, id }) => ({ name: member.name, id }));
    output.push({ type: 'selected', clusters, hidden: hidden.length });
    for (const [index, watch] of all.entries()) {
      if (isShown[index]) watch.start();
      else watch.learnCatalogue(selectAgain);
    }
  }

  async function followMembership(): Promise<void> {
    options.membership.listen(selectAgain, signal);
    while (!signal.aborted) {
      await outdated.until(() => isOutdated, signal);
      isOutdated = false;
      await select();
    }
  }

  followMembership().catch(fail);
  encoder.keepAlive(output, signal).then(end, fail);
  yield* output;
}
