import { FedError } from '../../../shared/base/errors.ts';
import type { Answer } from '../../../shared/fleet/answer.ts';
import type { FleetQuery } from '../../../shared/fleet/query.ts';
import type { KubeObject } from '../../../shared/kube/objects.ts';
import type { ApiResource } from '../../../shared/member/member.ts';
import type { ClusterState } from '../../cli/results.ts';
import { readPages } from '../../client/answer.ts';
import type { Rows, WatchStatus } from '../../client/fleet/cluster-view.ts';
import { meantIn, type Named, type PinnedTarget } from '../../client/fleet/pins.ts';
import type { WatchInput } from '../../client/fleet/selected-fleet.ts';
import { outcomeOfAnswer } from '../../output/answer-outcome.ts';
import { FleetView } from '../../output/fleet-view.ts';
import { findFlaw } from '../../output/where/query-flaw.ts';
import { hasExpired } from './goal.ts';
import {
  type Item,
  itemOf,
  type Standing,
  standingOf,
  type Standings,
  type Survey,
  unknownStanding,
} from './standing.ts';
import type { Task } from './task.ts';

interface Tracked {
  status?: WatchStatus;
  unserved: string[];
  items: Map<string, Item>;
  /** Jobs that their TTL has deleted. No read can find them, and their outcome still stands. */
  expired: Map<string, Item>;
  standing: Standing;
}

/** Where each cluster stands by the watch, and what the watch adds to a live read. */
export class Tracker {
  readonly view = new FleetView({ command: 'wait' });
  readonly #query: FleetQuery;
  readonly #task: Task;
  readonly #clusters = new Map<string, Tracked>();
  /** The clusters that have stopped being satisfied since the last read began. */
  readonly #lapsed = new Set<string>();
  #hidden: number | undefined;
  #hasSeenObject = false;
  #isClusterScoped = false;

  constructor(query: FleetQuery, task: Task) {
    this.#query = query;
    this.#task = task;
  }

  /** It is undefined until the watch has opened. */
  get current(): Standings | undefined {
    const standings = [...this.#clusters.values()].map(({ standing }) => standing);
    return this.#hidden === undefined ? undefined : { standings, hidden: this.#hidden };
  }

  /** Returns whether a cluster's state has changed. */
  take(event: WatchInput): boolean {
    const touched = new Set<string>();
    for (const update of this.view.take(event)) {
      if (update.type === 'note') {
        // The closing lines have the other notes.
        if (event.type === 'disconnected') this.#task.report(update);
        continue;
      }
      const tracked = this.#clusters.get(update.cluster);
      if (!tracked) continue;
      touched.add(update.cluster);
      if (update.type === 'rows') {
        this.#takeRows(tracked, update);
        continue;
      }
      tracked.status = update.status;
      // The result says which clusters lack the type, and which have left.
      const isOfOutage = update.status.state !== 'removed' && update.status.reason !== 'NotServed';
      if (isOfOutage) this.#task.report(update);
    }
    if (event.type === 'feeds') {
      const tracked = this.#clusters.get(event.cluster);
      if (tracked) tracked.unserved = event.unserved;
      touched.add(event.cluster);
    }
    const changes = [...touched].map((name) => this.#update(name));
    if (event.type === 'selected') this.#select(event.clusters, event.hidden);
    return event.type === 'selected' || changes.includes(true);
  }

  /** A cluster that has left stays as unknown, or a change of its labels would pass the gate without it. */
  #select(selected: Named[], hidden: number): void {
    this.#hidden = hidden;
    // A context leaves a watch only if it repeats another.
    for (const [name, { status }] of this.#clusters)
      if (status?.state === 'removed' && this.#task.isDirect) this.#clusters.delete(name);
    for (const { name } of selected) {
      const known = this.#clusters.get(name);
      if (known && known.status?.state !== 'removed') continue;
      const standing = unknownStanding({ name, reason: 'NoAnswer', message: 'it has not answered yet' });
      this.#clusters.set(name, { unserved: [], items: new Map(), expired: new Map(), standing });
    }
  }

  #takeRows({ items, expired }: Tracked, { resource, page }: Rows): void {
    for (const { object, change } of page.rows) {
      const item = this.#itemOf(object, resource);
      if (change === 'DELETED') items.delete(item.key);
      else items.set(item.key, item);
      if (hasExpired(object) && !this.#task.goal.isDeletion) expired.set(item.key, item);
      else expired.delete(item.key);
    }
  }

  #update(name: string): boolean {
    const tracked = this.#clusters.get(name);
    if (!tracked?.status) return false;
    const { status, items, unserved, standing: before } = tracked;
    tracked.standing =
      status.state === 'fresh'
        ? this.#standingOf(name, [...items.values()], unserved, () =>
            [...this.#clusters.keys()].map((each) => ({ name: each })),
          )
        : unknownStanding({ name, ...status });
    if (tracked.standing.state === before.state) return false;
    if (before.state === 'Satisfied') this.#lapsed.add(name);
    return true;
  }

  #itemOf(object: KubeObject, resource: ApiResource): Item {
    this.#hasSeenObject = true;
    return itemOf(object, resource, this.#task.goal, this.#query.namespace === undefined);
  }

  #standingOf(name: string, live: Item[], unserved: string[], fleet: () => Named[]): Standing {
    const { namespace } = this.#query;
    const all = [...(this.#clusters.get(name)?.expired.values() ?? []), ...live];
    const items = [...new Map(all.map((item) => [item.key, item])).values()];
    const targets = this.#query.targets.map((target: PinnedTarget) => ({
      resource: target.resource,
      names: target.names.filter(
        (each) => !target.pins || meantIn(fleet(), target, each).some((meant) => meant.name === name),
      ),
    }));
    const where = namespace === undefined || this.#isClusterScoped ? '' : ` in the namespace ${namespace}`;
    return standingOf(name, { items, unserved }, { targets, where }, this.#task.goal);
  }

  /** Call this as a live read begins. */
  beginRead(): void {
    this.#lapsed.clear();
  }

  survey(answer: Answer): Survey {
    const items = new Map<string, Item[]>();
    const pages = readPages(answer, ({ rows }, { resource }, { name }) => ({
      name,
      found: rows.map(({ object }) => this.#itemOf(object, resource)),
    }));
    for (const { name, found } of pages) items.set(name, [...(items.get(name) ?? []), ...found]);
    const parts = answer.clusters.flatMap((cluster) => cluster.parts);
    this.#isClusterScoped = parts.length > 0 && parts.every(({ resource }) => !resource.namespaced);

    const answered = answer.clusters.map(({ coverage }) => coverage);
    const standings = answer.clusters.map(({ coverage, gaps }): Standing => {
      const { name, state, sameAs } = coverage;
      if (state !== 'fresh') return { ...unknownStanding(coverage), sameAs };
      const standing = this.#standingOf(name, items.get(name) ?? [], gaps.unserved, () => answered);
      // Clusters answer at different moments, so one that has answered may regress before the last does.
      return standing.state === 'Satisfied' && this.#lapsed.has(name)
        ? { name, sameAs, state: 'Waiting', reason: 'Regressed', message: 'it changed during the last check' }
        : { ...standing, sameAs };
    });
    const names = new Set(answered.map(({ name }) => name));
    const left = [...this.#clusters].flatMap(([name, { status }]): ClusterState[] =>
      status?.state === 'removed' && !names.has(name) ? [{ ...status, name, state: 'missing' }] : [],
    );
    return {
      standings: [...standings, ...left.map(unknownStanding)],
      hidden: answer.hidden,
      coverage: [...answered, ...left],
      ...this.#review(answer),
    };
  }

  /** Looks for signs of a misspelt query. An object that was seen disproves them, even if its namespace or type is gone now. */
  #review(answer: Answer): Pick<Survey, 'findings' | 'flaw'> {
    const isProven = this.#hasSeenObject;
    const query = isProven ? { ...this.#query, namespace: undefined, fieldSelector: undefined } : this.#query;
    const all = outcomeOfAnswer(answer, query, { checks: [], ignoreNotFound: true }).findings;
    const findings = all.filter(({ kind }) => kind === 'note' || kind === 'warning');
    const isTypeGone = isProven && query.targets.length === 1;
    const unserved = isTypeGone ? undefined : all.find(({ kind }) => kind === 'error' || kind === 'unproven');
    if (unserved?.kind === 'error') throw new FedError('NotFound', unserved.message ?? '');
    if (unserved) return { findings, flaw: 'no cluster that answered serves the type' };
    const fresh = answer.clusters.filter(({ coverage }) => coverage.state === 'fresh');
    if (fresh.length === 0) return { findings };
    const flaw = findFlaw(fresh, query, !isProven);
    if (!flaw && !isProven && this.#task.goal.isDeletion) {
      const message =
        'nothing matched from the start; if that is a surprise, check the name and the namespace';
      findings.push({ kind: 'note', message });
    }
    return { findings, flaw };
  }
}
