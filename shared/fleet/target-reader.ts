import { FedError, hasCode } from '../base/errors.ts';
import type { Semaphore } from '../base/limiters.ts';
import { type Runtime, Scope, withIdleTimeout } from '../base/runtime.ts';
import type { ApiResource, CachedListEvent, Catalogue, ListRequest } from '../member/member.ts';
import { findAmbiguity, resolveTarget } from '../member/resolve-resource.ts';
import type { FleetEvent, Gaps } from './answer.ts';
import type { ClusterRights, RightsContext } from './authorizer.ts';
import { describeTimeout, missingCluster, reasonOf } from './coverage.ts';
import type { Target } from './query.ts';

export interface FleetRead extends RightsContext, Pick<Runtime, 'clock' | 'signal'> {
  fanOut: Semaphore;
  send(event: FleetEvent): Promise<void>;
}

export type Done = Extract<FleetEvent, { type: 'done' }>;

export function doneMissing(cluster: string, error: FedError): Done {
  return { type: 'done', coverage: missingCluster(cluster, error), gaps: { unserved: [], absent: [] } };
}

/** These may concern one resource alone. After any other failure, asking for the next would only fail again. */
const faultsOfOneList = new Set(['Forbidden', 'BadRequest', 'TooLarge', 'DiscoveryFailed', 'APIError']);

export const isOfOneList = (fault: FedError): boolean => faultsOfOneList.has(reasonOf(fault));

type List = (request: ListRequest, signal: AbortSignal) => AsyncIterable<CachedListEvent>;

/**
 * Reads a query's targets in one cluster from one source, which is the member or the hub's memory. It checks the user's
 * rights, passes the pages on, and notes what the source lacks.
 */
export class TargetReader {
  readonly gaps: Gaps = { unserved: [], absent: [] };
  /** A namespaced resource that was read, if the query has `verify`. */
  namespaced: ApiResource | undefined;
  readonly #cluster: string;
  readonly #rights: ClusterRights;
  readonly #fleet: FleetRead;
  readonly #list: List;

  constructor(cluster: string, rights: ClusterRights, fleet: FleetRead, list: List) {
    this.#cluster = cluster;
    this.#rights = rights;
    this.#fleet = fleet;
    this.#list = list;
  }

  resolve(catalogue: Catalogue | undefined, target: Target): ApiResource[] {
    this.noteAmbiguity(catalogue, target);
    return catalogue ? resolveTarget(catalogue, target.resource) : [];
  }

  noteAmbiguity(catalogue: Catalogue | undefined, { resource: typed }: Target): void {
    const ambiguity = catalogue && findAmbiguity(catalogue, typed);
    const others = this.gaps.ambiguous?.filter((each) => each.typed !== typed) ?? [];
    if (ambiguity) this.gaps.ambiguous = [...others, ambiguity];
  }

  /** With a filter, a target that is refused or not remembered must not void the findings in the others. */
  async readEach(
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
        (this.gaps.unread ??= []).push({ target: index, reason: reasonOf(fault), message: fault.message });
      }
    }
    return items;
  }

  selectorOf(target: Target): string | undefined {
    return target.fieldSelector ?? this.#fleet.query.fieldSelector;
  }

  async readResource(
    index: number,
    target: Target,
    resource: ApiResource,
    more?: ListRequest['more'],
  ): Promise<number> {
    const { clock, query } = this.#fleet;
    using scope = new Scope(this.#fleet.signal);
    const { targets: _, maxStaleMs: __, cached: ___, at: ____, verify, ...options } = query;
    const timeout = { scope, clock, ms: query.timeoutMs, describe: describeTimeout };
    const cluster = this.#cluster;
    await this.#rights.require(target, resource);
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
        const request = { ...options, fieldSelector: this.selectorOf(target), resource, name, more };
        const events = this.#list(request, scope.signal);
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
      if (name !== undefined && items === 0) this.gaps.absent.push(`${target.resource}/${name}`);
      total += items;
    }
    if (verify && resource.namespaced) {
      this.namespaced = resource;
      if (total > 0) this.gaps.hasNamespace = true;
    }
    return total;
  }
}
