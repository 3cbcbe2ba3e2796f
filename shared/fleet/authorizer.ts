import { FedError } from '../base/errors.ts';
import type { ApiResource } from '../member/catalogue.ts';
import type { Member } from '../member/member.ts';
import { qualifiedName, resolveTarget } from '../member/resolve-resource.ts';
import type { FleetRead } from './cluster-read.ts';
import type { Target } from './query.ts';

/** A read, as fleet rights see it. */
export interface Access {
  verb: 'get' | 'list' | 'watch';
  /** `pods` or `deployments.apps`. */
  resource: string;
  /** Absent for all namespaces, and for a cluster-scoped resource. */
  namespace: string | undefined;
}

/** Decides what the user may read where. If it throws, the whole request fails. */
export interface Authorizer {
  allows(cluster: string, access: Access): Promise<boolean>;
  /** One line for a refusal, with the next step. */
  refusal(cluster: string, access: Access): string;
}

/** There are no fleet rights: each API server judges the user itself. */
export const allowAll: Authorizer = { allows: () => Promise.resolve(true), refusal: () => '' };

/** A review that errors must fail the whole request, and not pass for one cluster's fault. */
export function failingWith(gate: Authorizer, fail: (error: unknown) => void): Authorizer {
  return {
    refusal: (cluster, access) => gate.refusal(cluster, access),
    allows: (cluster, access) =>
      gate.allows(cluster, access).catch((error: unknown) => {
        fail(error);
        throw error;
      }),
  };
}

type Asking = Pick<FleetRead, 'query' | 'gate' | 'meaningsElsewhere'>;

/** What the user may read of one query in one cluster. */
export class ClusterRights {
  /** Whether the user may learn of this cluster. */
  visible = false;
  readonly #member: Member;
  readonly #fleet: Asking;
  readonly #verb: 'watch' | undefined;

  constructor(member: Member, fleet: Asking, verb?: 'watch') {
    this.#verb = verb;
    this.#member = member;
    this.#fleet = fleet;
  }

  /** A cluster is visible if the user may read any of the query there. If not, returns the refusal. */
  async checkVisible(): Promise<FedError | undefined> {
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
    for (const access of accesses) this.visible ||= await gate.allows(this.#member.name, access);
    return this.visible || !accesses[0] ? undefined : this.#refusal(accesses[0]);
  }

  async require(target: Target, resource: ApiResource): Promise<void> {
    const access = this.#access(target, resource);
    if (!(await this.#fleet.gate.allows(this.#member.name, access))) throw this.#refusal(access);
  }

  #refusal(access: Access): FedError {
    return new FedError('Forbidden', this.#fleet.gate.refusal(this.#member.name, access));
  }

  #access(target: Target, resource: Pick<ApiResource, 'plural' | 'group' | 'namespaced'>): Access {
    return {
      verb: this.#verb ?? (target.names.length > 0 ? 'get' : 'list'),
      resource: qualifiedName(resource),
      namespace: resource.namespaced ? this.#fleet.query.namespace : undefined,
    };
  }
}
