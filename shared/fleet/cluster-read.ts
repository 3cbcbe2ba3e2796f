import { formatAge } from '../base/duration.ts';
import { FedError, hasCode } from '../base/errors.ts';
import { ageOf, type Instant, toWallMs } from '../base/instant.ts';
import type { Semaphore } from '../base/limiters.ts';
import { type Runtime, Scope, withIdleTimeout } from '../base/runtime.ts';
import type {
  ApiResource,
  CachedListEvent,
  Catalogue,
  ListRequest,
  Member,
  MemberCache,
} from '../member/member.ts';
import { findAmbiguity, fullName, resolveResource, resolveTarget } from '../member/resolve-resource.ts';
import { namespaceOf, proveNamespace, proveUnserved } from './absence.ts';
import type { FleetEvent, Gaps } from './answer.ts';
import { ClusterRights, type RightsContext } from './authorizer.ts';
import { type ClusterCoverage, describeTimeout, missingCluster, reasonOf, timeoutScope } from './coverage.ts';
import type { Target } from './query.ts';

export interface FleetRead extends RightsContext, Pick<Runtime, 'clock' | 'signal'> {
  fanOut: Semaphore;
  send(event: FleetEvent): Promise<void>;
}

type Done = Extract<FleetEvent, { type: 'done' }>;

/** Last-known rows stand in only for a cluster that could not answer. A refusal is an answer. */
const outages = new Set([
  'TunnelDown',
  'APIServerDown',
  'Offline',
  'Unknown',
  'Timeout',
  'Throttled',
  'APIError',
]);

/** These may concern one resource alone. After any other failure, asking for the next would only fail again. */
const faultsOfOneList = new Set(['Forbidden', 'BadRequest', 'TooLarge', 'DiscoveryFailed', 'APIError']);

const isOfOneList = (fault: FedError): boolean => faultsOfOneList.has(reasonOf(fault));

/** One cluster's part of a fleet read: it resolves the names, checks the user's rights, and passes the pages on. */
export class ClusterRead {
  readonly name: string;
  readonly rights: ClusterRights;
  readonly #member: Member;
  readonly #exact: boolean;
  readonly #fleet: FleetRead;
  #gaps: Gaps = { unserved: [], absent: [] };
  /** The catalogue, once the member has been asked for it during this request. */
  #discovered: Catalogue | undefined;
  /** A namespaced resource that was read, if the query has `verify`. */
  #namespaced: ApiResource | undefined;
  /** The last-known lists that were read, with their ages. */
  readonly #cachedLists: (Extract<CachedListEvent, { type: 'recalled' }> & Instant)[] = [];

  constructor(member: Member, exact: boolean, fleet: FleetRead) {
    this.name = member.name;
    this.rights = new ClusterRights(member.name, fleet);
    this.#member = member;
    this.#exact = exact;
    this.#fleet = fleet;
  }

  /** Returns nothing for a hidden cluster. */
  async run(): Promise<Done | undefined> {
    const { query, fanOut, clock } = this.#fleet;
    await this.rights.checkVisible(this.#member.knownCatalogue);
    using _slot = await fanOut.acquire(clock);
    let fault: FedError | undefined;
    try {
      if (!query.cached && query.targets.some((target) => !this.#isKnown(target))) await this.#discover();
    } catch (error) {
      fault = FedError.from(error);
    }
    const refusal = await this.rights.checkVisible(this.#member.knownCatalogue);
    if (refusal) return this.#exact ? this.#missing(refusal) : undefined;
    if (query.cached || fault) return await this.#lastKnown(fault);
    try {
      const items =
        (await this.#readTogether()) ?? (await this.#readEach((...each) => this.#readLive(...each)));
      if (query.verify) this.#gaps.hasNamespace ??= await this.#proveNamespace();
      return this.#fresh(items);
    } catch (error) {
      return await this.#lastKnown(FedError.from(error));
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
    if (namespace === undefined || !this.#namespaced) return undefined;
    using scope = timeoutScope(clock, query.timeoutMs, signal);
    const request = { namespace, resource: this.#namespaced, timeoutMs: query.timeoutMs };
    return await proveNamespace(this.#member, request, scope.signal);
  }

  #resolve(catalogue: Catalogue | undefined, { resource: typed }: Target): ApiResource[] {
    if (!catalogue) return [];
    const ambiguity = findAmbiguity(catalogue, typed);
    const others = this.#gaps.ambiguous?.filter((each) => each.typed !== typed) ?? [];
    if (ambiguity) this.#gaps.ambiguous = [...others, ambiguity];
    return resolveTarget(catalogue, typed);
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
      const [resource, other] = this.#resolve(catalogue, target);
      return resource && !other && target.names.length === 0 ? { target, resource } : [];
    });
    const [first, ...rest] = lists;
    if (!first || lists.length < targets.length) return undefined;
    try {
      for (const { target, resource } of rest) await this.rights.require(target, resource);
      const more = rest.map(({ target, resource }) => ({
        resource,
        fieldSelector: this.#selectorOf(target),
      }));
      return await this.#readResource(0, first.target, first.resource, { more });
    } catch (error) {
      if (!isOfOneList(FedError.from(error))) throw error;
      await this.#fleet.send({ type: 'void', cluster: this.name });
      return undefined;
    }
  }

  /** With a filter, a target that is refused or not remembered must not void the findings in the others. */
  async #readEach(
    read: (index: number, target: Target) => Promise<number>,
    isGap = isOfOneList,
  ): Promise<number> {
    const { filter, targets } = this.#fleet.query;
    const faults: FedError[] = [];
    let items = 0;
    for (const [index, target] of targets.entries()) {
      try {
        items += await read(index, target);
      } catch (cause) {
        const fault = FedError.from(cause);
        if (!filter || !isGap(fault)) throw cause;
        // An outage says more about a cluster than a kind that the user may not read there.
        if (faults.push(fault) === targets.length)
          throw faults.find(({ code }) => code !== 'Forbidden') ?? faults[0];
        (this.#gaps.unread ??= []).push({ target: index, reason: reasonOf(fault), message: fault.message });
      }
    }
    return items;
  }

  #selectorOf(target: Target): string | undefined {
    return target.fieldSelector ?? this.#fleet.query.fieldSelector;
  }

  async #readLive(index: number, target: Target): Promise<number> {
    const catalogue = this.#discovered ?? this.#member.knownCatalogue;
    const resources = this.#resolve(catalogue, target);
    if (catalogue && resources.length === 0) {
      proveUnserved(catalogue, target.resource, this.#fleet.meaningsElsewhere(target.resource));
      this.#gaps.unserved.push(target.resource);
    }
    let items = 0;
    try {
      for (const resource of resources) items += await this.#readResource(index, target, resource);
    } catch (error) {
      // The resource, or this version of it, has gone since the catalogue was read.
      if (!hasCode(error, 'NotFound') || this.#discovered || items > 0) throw error;
      await this.#discover();
      return this.#readLive(index, target);
    }
    return items;
  }

  /** Answers the whole query from the cache, or none of it. `fault` is why the member failed, if it was asked. */
  async #lastKnown(fault: FedError | undefined): Promise<Done> {
    const { cache } = this.#member;
    const { query, clock } = this.#fleet;
    if (!cache || !query.maxStaleMs || (fault && !outages.has(reasonOf(fault)))) {
      return this.#missing(
        fault ?? this.#member.outage ?? new FedError('NotRemembered', 'nothing is remembered'),
      );
    }
    try {
      const items = await this.#readCache(cache);
      const behind = fault ?? this.#cachedLists.find((list) => list.fault)?.fault;
      const oldest = this.#cachedLists.reduce((a, b) => (a.monotonicMs <= b.monotonicMs ? a : b));
      const coverage: ClusterCoverage = {
        name: this.name,
        state: 'stale',
        reason: behind ? reasonOf(behind) : 'Cached',
        message: behind?.message,
        asOf: new Date(toWallMs(oldest, clock)).toISOString(),
        ageSeconds: Math.floor((clock.now() - oldest.monotonicMs) / 1000),
        items,
      };
      return { type: 'done', coverage, gaps: this.#gaps };
    } catch (cause) {
      const error = FedError.from(cause);
      const first = fault ?? this.#member.outage;
      if (!first || error.code === 'Forbidden') return this.#missing(error);
      if (error.code !== 'NotRemembered') return this.#missing(first);
      return this.#missing(
        new FedError(first.code, `${first.message} (no last-known rows: ${error.message})`),
      );
    }
  }

  async #readCache(cache: MemberCache): Promise<number> {
    this.#gaps = { unserved: [], absent: [] };
    await this.#fleet.send({ type: 'void', cluster: this.name });
    const catalogue = this.#member.knownCatalogue;
    const read = async (index: number, target: Target): Promise<number> => {
      const resources = this.#resolve(catalogue, target);
      // The catalogue is of unknown age, so it cannot vouch for an empty list as of any time.
      if (resources.length === 0) {
        const why = catalogue
          ? `it did not serve ${target.resource} when last asked, which only a live read can confirm`
          : 'the hub has not learned what it serves';
        throw new FedError('NotRemembered', why);
      }
      let items = 0;
      for (const resource of resources) items += await this.#readResource(index, target, resource, { cache });
      return items;
    };
    // A replica may hold copies of some lists, and be unable to reach the owner for the others.
    return await this.#readEach(read, () => true);
  }

  async *#listCached(
    cache: MemberCache,
    request: ListRequest,
    signal: AbortSignal,
  ): AsyncGenerator<CachedListEvent> {
    const { query, clock } = this.#fleet;
    for await (const event of cache.listCached(request, signal)) {
      if (event.type === 'recalled') {
        const ageMs = ageOf(event);
        if (ageMs > (query.maxStaleMs ?? 0))
          throw new FedError('NotRemembered', `they are ${formatAge(ageMs)} old, over --max-stale`);
        this.#cachedLists.push({ ...event, wallMs: event.asOf, monotonicMs: clock.now() - ageMs });
      }
      yield event;
    }
  }

  async #readResource(
    index: number,
    target: Target,
    resource: ApiResource,
    { cache, more }: { cache?: MemberCache; more?: ListRequest['more'] } = {},
  ): Promise<number> {
    const { clock, query } = this.#fleet;
    using scope = new Scope(this.#fleet.signal);
    const { targets: _, maxStaleMs: __, cached: ___, verify, ...options } = query;
    const timeout = { scope, clock, ms: query.timeoutMs, describe: describeTimeout };
    const cluster = this.name;
    await this.rights.require(target, resource);
    let total = 0;
    for (const name of target.names.length > 0 ? target.names : [undefined]) {
      await this.#fleet.send({
        type: 'part',
        cluster,
        target: index,
        resource,
        more: more?.map((each) => each.resource),
      });
      let items = 0;
      let midPage = false;
      let hasReadMore = false;
      try {
        const request = { ...options, fieldSelector: this.#selectorOf(target), resource, name, more };
        const events = cache
          ? this.#listCached(cache, request, scope.signal)
          : this.#member.list(request, scope.signal);
        for await (const event of withIdleTimeout(events, timeout)) {
          hasReadMore = event.type === 'progress' && event.hasReadMore === true;
          if (event.type === 'page') items += event.items;
          else if (event.type === 'restart') items = 0;
          if (event.type !== 'progress' && event.type !== 'recalled') {
            midPage = event.type === 'chunk';
            await this.#fleet.send({ ...event, cluster });
          }
        }
      } catch (error) {
        // The caller may read this target again, and pages that it does not know of would then count twice.
        if (hasCode(error, 'NotFound') && total + items > 0 && !more)
          throw new FedError('APIError', error.message);
        throw error;
      }
      if (midPage) throw new FedError('ProtocolError', 'its list ended in the middle of a page');
      if (more && !hasReadMore) throw new FedError('BadRequest', 'its agent reads one list at a time');
      if (name !== undefined && items === 0) this.#gaps.absent.push(`${target.resource}/${name}`);
      total += items;
    }
    if (verify && resource.namespaced) {
      this.#namespaced = resource;
      if (total > 0) this.#gaps.hasNamespace = true;
    }
    return total;
  }

  #fresh(items: number): Done {
    const { unserved, absent } = this.#gaps;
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
    return { type: 'done', coverage, gaps: this.#gaps };
  }

  #missing(error: FedError): Done {
    return { type: 'done', coverage: missingCluster(this.name, error), gaps: { unserved: [], absent: [] } };
  }
}
