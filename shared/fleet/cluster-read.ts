import { FedError, hasCode, networkCodes } from '../fed-error.ts';
import type { ApiResource, Catalogue } from '../member/catalogue.ts';
import type { Member } from '../member/member.ts';
import { doubtfulGroups, qualifiedName, resolveResource, resolveTarget } from '../member/resolve-resource.ts';
import type { Clock } from '../time/clock.ts';
import { formatSeconds } from '../time/duration.ts';
import { Scope } from '../time/scope.ts';
import { type ClusterCoverage, missingReasons } from './coverage.ts';
import type { FleetEvent, Gaps } from './fleet-event.ts';
import type { Access, Gate } from './gate.ts';
import type { FleetQuery } from './query.ts';

type Target = FleetQuery['targets'][number];
type Done = Extract<FleetEvent, { type: 'done' }>;

/** What the reads of one request share. */
export interface FleetRead {
  query: FleetQuery;
  gate: Gate;
  clock: Clock;
  signal: AbortSignal;
  send(event: FleetEvent): Promise<void>;
  /** What the typed name stands for in the selected clusters, as far as is known. */
  meaningsElsewhere(typed: string): ApiResource[];
}

/** One cluster's share of a fleet read: resolve the names, check the user's rights, and pass the pages on. */
export class ClusterRead {
  readonly name: string;
  /** Whether the user may learn of this cluster. */
  visible = false;
  readonly #member: Member;
  readonly #exact: boolean;
  readonly #fleet: FleetRead;
  readonly #gaps: Gaps = { unserved: [], absent: [] };
  /** Set once the member was asked during this request. */
  #current: Catalogue | undefined;

  constructor(member: Member, exact: boolean, fleet: FleetRead) {
    this.name = member.name;
    this.#member = member;
    this.#exact = exact;
    this.#fleet = fleet;
  }

  /** Returns nothing for a hidden cluster. */
  async run(): Promise<Done | undefined> {
    const { query, gate } = this.#fleet;
    using scope = new Scope(this.#fleet.signal);
    await this.#checkVisible();
    let fault: unknown;
    try {
      if (query.targets.some((target) => !this.#isKnown(target))) await this.#discover(scope);
    } catch (error) {
      fault = error;
    }
    const [denied] = await this.#checkVisible();
    if (denied) {
      return this.#exact
        ? this.#missing(new FedError('Forbidden', gate.refusal(this.name, denied)))
        : undefined;
    }
    if (fault) return this.#missing(fault);
    try {
      let items = 0;
      for (const [index, target] of query.targets.entries())
        items += await this.#readTarget(index, target, scope);
      return this.#fresh(items);
    } catch (error) {
      return this.#missing(error);
    }
  }

  /** A category is never taken as known: a CRD that joined it since would be left out unnoticed. */
  #isKnown({ resource }: Target): boolean {
    const catalogue = this.#member.knownCatalogue;
    return catalogue !== undefined && resolveResource(catalogue, resource) !== undefined;
  }

  async #discover(scope: Scope): Promise<void> {
    this.#expectProgress(scope);
    this.#current = await this.#member.catalogue(this.#fleet.query.timeoutMs, scope.signal);
    scope.clearDeadline();
  }

  /** A cluster is visible if the user may read any of the query there. If not, returns what was denied. */
  async #checkVisible(): Promise<Access[]> {
    const { query, gate } = this.#fleet;
    const catalogue = this.#member.knownCatalogue;
    const accesses = query.targets.flatMap((target) => {
      const own = catalogue ? resolveTarget(catalogue, target.resource) : [];
      if (own.length > 0) return own.map((resource) => this.#access(target, resource));
      // A cluster that is down or lacks the resource must still show for those who could have read it.
      const literal = { plural: target.resource.toLowerCase(), group: '', namespaced: true };
      return [...this.#fleet.meaningsElsewhere(target.resource), literal].map((guess) =>
        this.#access(target, guess),
      );
    });
    for (const access of accesses) this.visible ||= await gate.allows(this.name, access);
    return this.visible ? [] : accesses;
  }

  #access(target: Target, resource: Pick<ApiResource, 'plural' | 'group' | 'namespaced'>): Access {
    return {
      verb: target.names.length > 0 ? 'get' : 'list',
      resource: qualifiedName(resource),
      namespace: resource.namespaced ? this.#fleet.query.namespace : undefined,
    };
  }

  async #readTarget(index: number, target: Target, scope: Scope): Promise<number> {
    const catalogue = this.#current ?? this.#member.knownCatalogue;
    const resources = catalogue ? resolveTarget(catalogue, target.resource) : [];
    if (catalogue && resources.length === 0) {
      this.#proveUnserved(catalogue, target.resource);
      this.#gaps.unserved.push(target.resource);
    }
    let items = 0;
    try {
      for (const resource of resources) items += await this.#readResource(index, target, resource, scope);
    } catch (error) {
      // The resource, or this version of it, has gone since the catalogue was read.
      if (!hasCode(error, 'NotFound') || this.#current || items > 0) throw error;
      await this.#discover(scope);
      return this.#readTarget(index, target, scope);
    }
    return items;
  }

  #proveUnserved(catalogue: Catalogue, typed: string): void {
    // A broken metrics API is common, and says nothing about a CRD that other clusters know by this name.
    const meanings = this.#fleet.meaningsElsewhere(typed);
    const groups = doubtfulGroups(catalogue, typed).filter(
      (group) => meanings.length === 0 || meanings.some((meaning) => meaning.group === group),
    );
    if (groups.length === 0) return;
    throw new FedError(
      'DiscoveryFailed',
      `"${typed}" is in none of its working APIs, and ${groups.join(', ')} did not answer; check the name, or give it as NAME.GROUP`,
    );
  }

  async #readResource(index: number, target: Target, resource: ApiResource, scope: Scope): Promise<number> {
    const { gate, query } = this.#fleet;
    const { targets: _, ...options } = query;
    const cluster = this.name;
    const access = this.#access(target, resource);
    if (!(await gate.allows(cluster, access))) throw new FedError('Forbidden', gate.refusal(cluster, access));
    let total = 0;
    for (const name of target.names.length > 0 ? target.names : [undefined]) {
      await this.#fleet.send({ type: 'part', cluster, target: index, resource });
      let items = 0;
      let midPage = false;
      try {
        this.#expectProgress(scope);
        for await (const event of this.#member.list({ ...options, resource, name }, scope.signal)) {
          scope.clearDeadline();
          if (event.type === 'page') items += event.items;
          else if (event.type === 'restart') items = 0;
          if (event.type !== 'progress') {
            midPage = event.type === 'chunk';
            await this.#fleet.send({ ...event, cluster });
          }
          this.#expectProgress(scope);
        }
      } catch (error) {
        // The caller may read this target again, and pages that it does not know of would then count twice.
        if (hasCode(error, 'NotFound') && total + items > 0) throw new FedError('APIError', error.message);
        throw error;
      } finally {
        scope.clearDeadline();
      }
      if (midPage) throw new FedError('ProtocolError', 'its list ended in the middle of a page');
      if (name !== undefined && items === 0) this.#gaps.absent.push(`${target.resource}/${name}`);
      total += items;
    }
    return total;
  }

  #expectProgress(scope: Scope): void {
    const { clock, query } = this.#fleet;
    scope.setDeadline(
      clock,
      query.timeoutMs,
      () => `no progress for ${formatSeconds(query.timeoutMs)}; --timeout waits longer`,
    );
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

  #missing(error: unknown): Done {
    const { code, message } = FedError.from(error);
    const reason = hasCode(error, ...networkCodes)
      ? 'APIServerDown'
      : missingReasons.find((known) => known === code);
    const coverage: ClusterCoverage = {
      name: this.name,
      state: 'missing',
      reason: reason ?? 'APIError',
      message,
      items: 0,
    };
    return { type: 'done', coverage, gaps: { unserved: [], absent: [] } };
  }
}
