import { FedError } from '../base/errors.ts';
import type { ApiResource, Catalogue } from '../member/member.ts';
import { qualifiedName, resolveTarget } from '../member/resolve-resource.ts';
import type { FleetQuery, Target } from './query.ts';

/** Decides what the user may read where. If it throws, the whole request fails. */
export interface Authorizer {
  allows(cluster: string, access: Access): Promise<boolean>;
  /** Returns one line that explains the refusal and gives the next step. */
  refusal(cluster: string, access: Access): string;
}

/** A read, as fleet rights see it. */
export interface Access {
  verb: 'get' | 'list' | 'watch';
  /** `pods` or `deployments.apps`. */
  resource: string;
  /** It is absent for all namespaces, and for a cluster-scoped resource. */
  namespace: string | undefined;
}

/** For reads whose rights are checked elsewhere: by the caller, or in direct mode by each API server. */
export const allowAll: Authorizer = { allows: () => Promise.resolve(true), refusal: () => '' };

export interface RightsContext {
  query: FleetQuery;
  authorizer: Authorizer;
  /** Fails the whole request. */
  fail: (error: unknown) => void;
  /** Returns what a typed name stands for in the selected clusters, as far as is known. */
  meaningsElsewhere(typed: string): ApiResource[];
}

/** What the user may read of one query in one cluster. */
export class ClusterRights {
  /** Whether the user may learn of this cluster. */
  visible = false;
  readonly #cluster: string;
  readonly #context: RightsContext;
  readonly #verb: 'watch' | undefined;

  constructor(cluster: string, context: RightsContext, verb?: 'watch') {
    this.#cluster = cluster;
    this.#context = context;
    this.#verb = verb;
  }

  /** A cluster is visible if the user may read any of the query there. If not, this returns the refusal. */
  async checkVisible(catalogue: Catalogue | undefined): Promise<FedError | undefined> {
    const accesses = this.#context.query.targets.flatMap((target) => {
      const own = catalogue ? resolveTarget(catalogue, target.resource) : [];
      if (own.length > 0) return own.map((resource) => this.#access(target, resource));
      // A cluster that is down or lacks the resource must still show for those who could have read it.
      const literal = { plural: target.resource.toLowerCase(), group: '', namespaced: true };
      return [...this.#context.meaningsElsewhere(target.resource), literal].map((guess) =>
        this.#access(target, guess),
      );
    });
    for (const access of accesses) this.visible ||= await this.#allows(access);
    return this.visible || !accesses[0] ? undefined : this.#refusal(accesses[0]);
  }

  async requireVisible(catalogue: Catalogue | undefined): Promise<void> {
    const refusal = await this.checkVisible(catalogue);
    if (refusal) throw refusal;
  }

  async require(target: Target, resource: ApiResource): Promise<void> {
    const access = this.#access(target, resource);
    if (!(await this.#allows(access))) throw this.#refusal(access);
  }

  /** A review that errors must fail the whole request, and not pass for one cluster's fault. */
  #allows(access: Access): Promise<boolean> {
    return this.#context.authorizer.allows(this.#cluster, access).catch((error: unknown) => {
      this.#context.fail(error);
      throw error;
    });
  }

  #refusal(access: Access): FedError {
    return new FedError('Forbidden', this.#context.authorizer.refusal(this.#cluster, access));
  }

  #access(target: Target, resource: Pick<ApiResource, 'plural' | 'group' | 'namespaced'>): Access {
    return {
      verb: this.#verb ?? (target.names.length > 0 ? 'get' : 'list'),
      resource: qualifiedName(resource),
      namespace: resource.namespaced ? this.#context.query.namespace : undefined,
    };
  }
}
