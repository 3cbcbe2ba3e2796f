/**
 * The fleet watch selects clusters, checks the user's rights, runs a reflector for each cluster and resource, and
 * merges what an encoder makes of them into one stream.
 *
 * A cluster waits for no other, except for its turn to list. The watch keeps no objects, and a slow reader holds the
 * members back. The events of one feed are in order, but those of different clusters or resources are not.
 */
import pLimit from 'p-limit';
import { limitFanOut } from '../base/limiters.ts';
import { type Notifier, Scope } from '../base/runtime.ts';
import type { Catalogue } from '../member/member.ts';
import { resolveTarget } from '../member/resolve-resource.ts';
import { Channel } from './channel.ts';
import { ClusterWatch, type FleetWatch } from './cluster-watch.ts';
import type { Resume } from './query.ts';
import type { WatchedMember } from './watch-encoder.ts';
import type { ControlEvent } from './watch-events.ts';

interface WatchOptions<Event> extends Pick<FleetWatch<Event>, 'query' | 'known' | 'authorizer' | 'encoder'> {
  /** Returns the selected clusters as they are now. */
  members: () => WatchedMember[];
  /** This is notified when the result of `members` may have changed. */
  memberChanges: Pick<Notifier<unknown>, 'listen'>;
  resume?: Resume;
  /** Ends the stream cleanly. */
  signal?: AbortSignal;
}

export async function* watchFleet<Event>(options: WatchOptions<Event>): AsyncGenerator<ControlEvent | Event> {
  const { members, resume, encoder } = options;
  using scope = new Scope(options.signal);
  const { signal } = scope;
  const output = new Channel<ControlEvent | Event>(signal, encoder.stopsFeedsAtEnd && (() => scope.abort()));
  const end = (): void => output.close({ type: 'end' });
  if (signal.aborted) end();
  signal.addEventListener('abort', end);

  const watches = new Map<string, ClusterWatch<Event>>();
  let catalogues: Set<Catalogue> | undefined;
  const resumed = { resources: resume?.resources ?? [], failedGroups: [] };
  const fleet: FleetWatch<Event> = {
    ...options,
    output,
    fanOut: limitFanOut(),
    signal,
    fail: output.fail,
    meaningsElsewhere(typed) {
      // Each cluster that lacks the name asks, so those that ask together share one pass over the fleet.
      if (!catalogues) queueMicrotask(() => (catalogues = undefined));
      catalogues ??= new Set([...watches.values()].flatMap((watch) => watch.knownCatalogue ?? []));
      return [...catalogues, resumed].flatMap((catalogue) => resolveTarget(catalogue, typed));
    },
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

  // One selection runs at a time, and any number of changes meanwhile cause one more.
  const selections = pLimit(1);
  function selectAgain(): void {
    if (!signal.aborted && selections.pendingCount === 0) selections(select).catch(output.fail);
  }

  options.memberChanges.listen(selectAgain, signal);
  selectAgain();
  encoder.keepAlive(output, signal).then(end, output.fail);
  yield* output;
}
