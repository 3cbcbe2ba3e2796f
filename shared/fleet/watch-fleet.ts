import { type Clock, sleep } from '../base/clock.ts';
import { FedError } from '../base/errors.ts';
import { Notifier } from '../base/notifier.ts';
import { Scope } from '../base/scope.ts';
import { resolveTarget } from '../member/resolve-resource.ts';
import { type Authorizer, failingWith } from './authorizer.ts';
import { Channel } from './channel.ts';
import { ClusterWatch, type FleetWatch } from './cluster-watch.ts';
import type { FleetQuery, Resume } from './query.ts';
import type { WatchedMember } from './watch-encoder.ts';
import { aliveEveryMs, type FleetWatchEvent } from './watch-events.ts';

/** A list cannot be resumed, so one that is arriving puts the end off, to at most this many terms. */
const maxTerms = 5;

export interface FleetWatchOptions {
  /** The selected clusters as they are now. */
  members: () => WatchedMember[];
  /** Notified when `members` may give another answer. */
  membership?: Notifier;
  query: FleetQuery;
  resume?: Resume;
  gate: Authorizer;
  /** After this long the stream ends, so that the reader logs in and is checked again. */
  termMs?: number;
  clock: Clock;
  /** Ends the stream cleanly. */
  signal: AbortSignal;
}

/**
 * Follows every selected member, and none waits for another. It keeps nothing that the reader has not been sent,
 * and a slow reader holds the members back. Changes of different clusters or resources come in no order.
 */
export async function* watchFleet(options: FleetWatchOptions): AsyncGenerator<FleetWatchEvent> {
  const { members, query, resume, gate, termMs = Infinity, clock } = options;
  using scope = new Scope();
  const { signal } = scope;
  const events = new Channel<FleetWatchEvent>(signal);
  const finish = (last: FleetWatchEvent): void => {
    events.close(last);
    scope.abort();
  };
  const fail = (error: unknown): void => {
    const { code, message } = FedError.from(error);
    finish({ type: 'error', code, message });
  };
  if (options.signal.aborted) finish({ type: 'end' });
  options.signal.addEventListener('abort', () => finish({ type: 'end' }), { signal });

  const watches = new Map<string, ClusterWatch>();
  const arriving = new Set<string>();
  const resumed = { resources: resume?.resources ?? [], failedGroups: [] };
  const fleet: FleetWatch = {
    query,
    signal,
    fail,
    send(event) {
      if (event.type === 'chunk') arriving.add(`${event.feed} ${event.cluster}`);
      if (event.type === 'listed' || event.type === 'lost') arriving.delete(`${event.feed} ${event.cluster}`);
      return events.send(event);
    },
    gate: failingWith(gate, fail),
    meaningsElsewhere(typed) {
      const catalogues = new Set(
        [...watches.values()].flatMap(({ watched }) => watched.member.knownCatalogue ?? []),
      );
      return [...catalogues, resumed].flatMap((catalogue) => resolveTarget(catalogue, typed));
    },
  };

  const outdated = new Notifier();
  let isOutdated = true;
  const selectAgain = (): void => {
    isOutdated = true;
    outdated.notify();
  };
  options.membership?.listen(selectAgain, signal);
  const positions = new Map(resume?.clusters.map((position) => [position.name, position]));
  const stages = new WeakMap<ClusterWatch, 'hidden' | 'running'>();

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
      watches.set(
        name,
        new ClusterWatch(watched, new Map(position?.id === watched.id ? position.versions : []), fleet),
      );
    }
    const all = [...watches.values()];
    const isShown = await Promise.all(all.map((watch) => watch.isShown()));
    const shown = all.filter((_, index) => isShown[index]);
    const clusters = shown.map(({ watched: { member, id } }) => ({ name: member.name, id }));
    events.push({ type: 'selected', clusters, hidden: all.length - shown.length });
    // The reader forgets a cluster that is not among these, so one that comes later starts with a list.
    positions.clear();
    for (const [index, watch] of all.entries()) {
      const stage = isShown[index] ? 'running' : 'hidden';
      if (stages.get(watch) === stage) continue;
      stages.set(watch, stage);
      if (stage === 'running') watch.run().catch(fail);
      else if (!watch.watched.member.knownCatalogue) watch.learnCatalogue().then(selectAgain, fail);
    }
  }

  async function followMembership(): Promise<void> {
    while (!signal.aborted) {
      await outdated.until(() => isOutdated, signal);
      isOutdated = false;
      await select();
    }
  }

  async function keepAlive(): Promise<void> {
    for (const startedAt = clock.now(); !signal.aborted;) {
      await sleep(clock, aliveEveryMs, signal);
      if (clock.now() - startedAt >= termMs * (arriving.size > 0 ? maxTerms : 1)) finish({ type: 'end' });
      else if (events.idle) events.push({ type: 'alive' });
    }
  }

  followMembership().catch(fail);
  void keepAlive();
  yield* events;
}
