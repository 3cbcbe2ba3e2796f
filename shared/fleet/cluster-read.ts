import { FedError, hasCode } from '../base/errors.ts';
import type { Catalogue, Member } from '../member/member.ts';
import { fullName, resolveResource } from '../member/resolve-resource.ts';
import { namespaceOf, proveNamespace, proveUnserved } from './absence.ts';
import { ClusterRights } from './authorizer.ts';
import { type ClusterCoverage, timeoutScope } from './coverage.ts';
import { readLastKnown, readPast } from './last-known-read.ts';
import type { Target } from './query.ts';
import { type Done, doneMissing, type FleetRead, isOfOneList, TargetReader } from './target-reader.ts';

export interface SelectedMember {
  member: Member;
  /** It was named by the user, so it is reported even when it is forbidden. */
  exact: boolean;
  /** On the control plane's clock. It explains why there is no history of an earlier moment. */
  joinedAtMs?: number;
}

/** One cluster's part of a fleet read: it asks the member, or else the hub's memory, for those who may see it. */
export class ClusterRead {
  readonly name: string;
  readonly rights: ClusterRights;
  readonly #member: Member;
  readonly #selected: SelectedMember;
  readonly #fleet: FleetRead;
  readonly #live: TargetReader;
  /** The catalogue, once the member has been asked for it during this request. */
  #discovered: Catalogue | undefined;

  constructor(selected: SelectedMember, fleet: FleetRead) {
    const { member } = selected;
    this.name = member.name;
    this.rights = new ClusterRights(member.name, fleet);
    this.#member = member;
    this.#selected = selected;
    this.#fleet = fleet;
    this.#live = new TargetReader(member.name, this.rights, fleet, (...asked) => member.list(...asked));
  }

  /** Returns nothing for a hidden cluster. */
  async run(): Promise<Done | undefined> {
    const done = await this.#read();
    const { at } = this.#fleet.query;
    if (done && at !== undefined) done.coverage.at = new Date(at).toISOString();
    return done;
  }

  async #read(): Promise<Done | undefined> {
    const { query, fanOut, clock } = this.#fleet;
    await this.rights.checkVisible(this.#member.knownCatalogue);
    using _slot = await fanOut.acquire(clock);
    let fault: FedError | undefined;
    try {
      const isLive = !query.cached && query.at === undefined;
      if (isLive && query.targets.some((target) => !this.#isKnown(target))) await this.#discover();
    } catch (error) {
      fault = FedError.from(error);
    }
    const refusal = await this.rights.checkVisible(this.#member.knownCatalogue);
    if (refusal) return this.#selected.exact ? doneMissing(this.name, refusal) : undefined;
    const source = { member: this.#member, rights: this.rights, fleet: this.#fleet };
    if (query.at !== undefined) return await readPast(source, query.at, this.#selected.joinedAtMs);
    if (query.cached || fault) return await readLastKnown(source, fault);
    try {
      const items =
        (await this.#readTogether()) ?? (await this.#live.readEach((...each) => this.#readLive(...each)));
      if (query.verify) this.#live.gaps.hasNamespace ??= await this.#proveNamespace();
      return this.#fresh(items);
    } catch (error) {
      return await readLastKnown(source, FedError.from(error));
    }
  }

  /**
   * A category never counts as known, since a CRD that has joined it would be left out unnoticed. With `verify`,
   * neither does a name that a newer CRD could share.
   */
  #isKnown({ resource }: Target): boolean {
    const catalogue = this.#member.knownCatalogue;
    const known = catalogue && resolveResource(catalogue, resource);
    return known !== undefined && (!this.#fleet.query.verify || resource.toLowerCase() === fullName(known));
  }

  async #proveNamespace(): Promise<boolean | undefined> {
    const { query, clock, signal } = this.#fleet;
    const namespace = namespaceOf(query);
    if (namespace === undefined || !this.#live.namespaced) return undefined;
    using scope = timeoutScope(clock, query.timeoutMs, signal);
    const request = { namespace, resource: this.#live.namespaced, timeoutMs: query.timeoutMs };
    return await proveNamespace(this.#member, request, scope.signal);
  }

  async #discover(): Promise<void> {
    const { query, clock, signal } = this.#fleet;
    using scope = timeoutScope(clock, query.timeoutMs, signal);
    this.#discovered = await this.#member.catalogue(query.timeoutMs, scope.signal);
  }

  /**
   * Reads all the targets of a query with a filter in one request, since a stream costs the hub more than the few
   * findings in it. Returns nothing if the targets have to be read one by one.
   */
  async #readTogether(): Promise<number | undefined> {
    const { filter, targets } = this.#fleet.query;
    if (!filter || targets.length === 1) return undefined;
    const catalogue = this.#discovered ?? this.#member.knownCatalogue;
    const lists = targets.flatMap((target) => {
      const [resource, other] = this.#live.resolve(catalogue, target);
      return resource && !other && target.names.length === 0 ? { target, resource } : [];
    });
    const [first, ...rest] = lists;
    if (!first || lists.length < targets.length) return undefined;
    try {
      for (const { target, resource } of rest) await this.rights.require(target, resource);
      const more = rest.map(({ target, resource }) => ({
        resource,
        fieldSelector: this.#live.selectorOf(target),
      }));
      return await this.#live.readResource(0, first.target, first.resource, more);
    } catch (error) {
      if (!isOfOneList(FedError.from(error))) throw error;
      await this.#fleet.send({ type: 'void', cluster: this.name });
      return undefined;
    }
  }

  async #readLive(index: number, target: Target): Promise<number> {
    const catalogue = this.#discovered ?? this.#member.knownCatalogue;
    const resources = this.#live.resolve(catalogue, target);
    if (catalogue && resources.length === 0) {
      proveUnserved(catalogue, target.resource, this.#fleet.meaningsElsewhere(target.resource));
      this.#live.gaps.unserved.push(target.resource);
    }
    let items = 0;
    try {
      for (const resource of resources) items += await this.#live.readResource(index, target, resource);
    } catch (error) {
      // The resource, or this version of it, has gone since the catalogue was read.
      if (!hasCode(error, 'NotFound') || this.#discovered || items > 0) throw error;
      await this.#discover();
      return this.#readLive(index, target);
    }
    return items;
  }

  #fresh(items: number): Done {
    const { unserved, absent } = this.#live.gaps;
    const coverage: ClusterCoverage = {
      name: this.name,
      state: 'fresh',
      ...(absent.length > 0 && { reason: 'NotFound', message: `${absent.join(', ')} not found` }),
      ...(unserved.length > 0 && {
        reason: 'NotServed',
        message: `it does not serve ${unserved.join(', ')}`,
      }),
      asOf: new Date().toISOString(),
      items,
    };
    return { type: 'done', coverage, gaps: this.#live.gaps };
  }
}
