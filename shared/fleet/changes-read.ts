/** One cluster's part of `changes`: its recorded changes of each kind, and how much of the period the hub saw. */
import { FedError } from '../base/errors.ts';
import { Scope, withIdleTimeout } from '../base/runtime.ts';
import type { Gap } from '../member/changes.ts';
import type { ApiResource, MemberCache } from '../member/member.ts';
import { findAmbiguity, qualifiedName } from '../member/resolve-resource.ts';
import type { KindHistory } from './answer.ts';
import { ClusterRights } from './authorizer.ts';
import type { SelectedMember } from './cluster-read.ts';
import { describeTimeout, reasonOf } from './coverage.ts';
import { resolveRemembered } from './last-known-read.ts';
import type { ChangesQuery, Target } from './query.ts';
import { type Done, doneMissing, type FleetRead } from './target-reader.ts';

export class ChangesRead {
  readonly name: string;
  readonly rights: ClusterRights;
  readonly #selected: SelectedMember;
  readonly #fleet: FleetRead;
  readonly #asked: ChangesQuery;
  #items = 0;

  constructor(selected: SelectedMember, fleet: FleetRead, asked: ChangesQuery) {
    this.name = selected.member.name;
    this.rights = new ClusterRights(this.name, fleet);
    this.#selected = selected;
    this.#fleet = fleet;
    this.#asked = asked;
  }

  /** Returns nothing for a hidden cluster. A kind that cannot be read is named, and voids no other. */
  async run(): Promise<Done | undefined> {
    const { member, exact } = this.#selected;
    const { query, fanOut, clock } = this.#fleet;
    const { cache, knownCatalogue: catalogue } = member;
    const refusal = await this.rights.checkVisible(catalogue);
    if (refusal) return exact ? doneMissing(this.name, refusal) : undefined;
    if (!cache)
      return doneMissing(this.name, member.outage ?? new FedError('NotRemembered', 'it has no history'));

    using _slot = await fanOut.acquire(clock);
    const kinds = new Map<string, KindHistory>();
    for (const [index, target] of query.targets.entries()) {
      let resources: ApiResource[] = [];
      try {
        resources = resolveRemembered(catalogue, target.resource);
      } catch (cause) {
        kinds.set(target.resource, unread(target.resource, cause));
      }
      for (const resource of resources.filter((each) => this.#isMeant(each))) {
        const name = qualifiedName(resource);
        if (kinds.has(name)) continue;
        const read = this.#readKind(cache, index, target, resource);
        kinds.set(name, await read.catch((cause: unknown) => unread(name, cause)));
      }
    }
    const history = [...kinds.values()];
    const ambiguous = query.targets.flatMap(
      ({ resource }) => (catalogue && findAmbiguity(catalogue, resource)) ?? [],
    );
    return {
      type: 'done',
      coverage: { name: this.name, state: 'stale', reason: 'Past', items: this.#items },
      gaps: { unserved: [], absent: [], ambiguous, history },
    };
  }

  /** Events only repeat what other kinds tell, and nothing that is cluster-scoped is in a namespace. */
  #isMeant({ plural, namespaced }: ApiResource): boolean {
    if (!this.#asked.isEveryKind) return true;
    return plural !== 'events' && (namespaced || this.#fleet.query.namespace === undefined);
  }

  async #readKind(
    cache: MemberCache,
    index: number,
    target: Target,
    resource: ApiResource,
  ): Promise<KindHistory> {
    const { query, clock, signal } = this.#fleet;
    const { fromMs, toMs, withStatus } = this.#asked;
    const { namespace, labelSelector, timeoutMs } = query;
    const cluster = this.name;
    await this.rights.require(target, resource);
    using scope = new Scope(signal);
    const [name] = target.names;
    const request = { resource, namespace, name, labelSelector, timeoutMs, withStatus };
    const events = cache.listChanges(
      { ...request, table: false, detail: 'identity' },
      { fromMs, toMs },
      scope.signal,
    );
    let [items, hasPart] = [0, false];
    const timeout = { scope, clock, ms: timeoutMs, describe: describeTimeout };
    for await (const event of withIdleTimeout(events, timeout)) {
      if (event.type === 'progress') continue;
      if (event.type === 'covered') {
        this.#items += items;
        const { fieldSelector, statusChanges } = event;
        const gaps = event.gaps.map((gap) => this.#explain(gap));
        return { resource: qualifiedName(resource), gaps, fieldSelector, statusChanges };
      }
      // Most lists of a large fleet have no change, and then cost no event.
      if (!hasPart) await this.#fleet.send({ type: 'part', cluster, target: index, resource });
      hasPart = true;
      if (event.type === 'page') items += event.items;
      else if (event.type === 'restart') items = 0;
      await this.#fleet.send({ ...event, cluster });
    }
    throw new FedError('ProtocolError', 'its changes were cut before their end');
  }

  /** The history cannot know that it begins late because the cluster does. */
  #explain(gap: Gap): Gap {
    const { joinedAtMs = 0 } = this.#selected;
    if (gap.fromMs >= joinedAtMs || gap.toMs < joinedAtMs || gap.code !== 'Unobserved') return gap;
    return { ...gap, code: 'NotJoined', message: 'it had not joined the fleet, or had only just joined' };
  }
}

function unread(resource: string, cause: unknown): KindHistory {
  const fault = FedError.from(cause);
  return { resource, gaps: [], statusChanges: 0, fault: { reason: reasonOf(fault), message: fault.message } };
}
