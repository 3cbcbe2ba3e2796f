/**
 * Fleet rights are RBAC rules on the control plane, which the hub checks with SubjectAccessReviews. A review that fails
 * is an error and never a "no", so an authoriser that is down cannot hide clusters from an answer.
 */
import type { V1SubjectAccessReview } from '@kubernetes/client-node';
import pLimit from 'p-limit';
import { queryGroup } from '../../../../shared/api/endpoints.ts';
import { debugSubresources, hub, membersGroup, shellSubresources } from '../../../../shared/api/names.ts';
import { grantDebugHint, grantEditHint, useSecretsHint } from '../../../../shared/api/secrets-hints.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import type { Access, Authorizer } from '../../../../shared/fleet/authorizer.ts';
import type { ApiClient } from '../../../../shared/kube/client.ts';
import { builtIn, type BuiltIn, type ResourceAttributes } from '../../../../shared/kube/objects.ts';
import type { Attributes } from '../../../../shared/kube/request-info.ts';
import { ResourceClient } from '../../../../shared/kube/resource-client.ts';
import { qualifiedName } from '../../../../shared/member/resolve-resource.ts';
import type { Caller } from './front-proxy.ts';

/** A user with rights by name costs one review for each cluster, and one more for each that is granted. */
const concurrentReviews = 16;

interface AnyAccess extends Omit<Access, 'verb'> {
  verb: string;
  subresource?: string;
}

/** A cluster, and what the caller was allowed there. Without `access`, the caller was allowed to see it. */
export interface Permit {
  cluster: string;
  access?: AnyAccess;
}

type OnRefusal = (cluster: string, access: AnyAccess) => void;

const seeRight: ResourceAttributes = { group: queryGroup, resource: 'clusters', verb: 'get' };
/**
 * Each cluster needs this right beside any other. A read-only wildcard role lacks the verb, and a Role in a
 * namespace cannot give a cluster-scoped right, so neither opens a cluster that no grant names.
 */
const proxyRight: ResourceAttributes = { ...seeRight, subresource: 'proxy', verb: 'create' };

const grantHint = 'an admin can print the RBAC with: kubectl fed grant';

/** Checks one caller's fleet rights for one request, and sends each distinct review only once. */
export class RbacAuthorizer implements Authorizer {
  readonly caller: Caller;
  /** Everything that was allowed so far. `Sessions` checks it again while the request is open. */
  readonly permits = new Map<string, Permit>();
  readonly #api: ResourceClient<BuiltIn<V1SubjectAccessReview>>;
  readonly #signal: AbortSignal;
  readonly #reviews = new Map<string, Promise<boolean>>();
  /** Whether each access is granted for every cluster, which then costs a cluster one lookup. */
  readonly #everywhere = new Map<string, Promise<boolean>>();
  readonly #limit = pLimit(concurrentReviews);
  /** The clusters that were refused only for lack of `proxyRight`. */
  readonly #withoutProxy = new Set<string>();
  readonly #onRefusal: OnRefusal | undefined;

  constructor(api: ApiClient, caller: Caller, signal: AbortSignal, onRefusal?: OnRefusal) {
    this.#onRefusal = onRefusal;
    this.#api = new ResourceClient(api, builtIn.subjectAccessReviews);
    this.caller = caller;
    this.#signal = signal;
  }

  allows(cluster: string, access: AnyAccess): Promise<boolean> {
    return this.holds({ cluster, access });
  }

  maySee(cluster: string): Promise<boolean> {
    return this.holds({ cluster });
  }

  /** Whether the caller could read the hub's ConfigMap, which says where the store is. */
  mayReadSettings(): Promise<boolean> {
    return this.#review({ verb: 'get', resource: 'configmaps', namespace: hub.namespace, name: hub.name });
  }

  async holds(permit: Permit): Promise<boolean> {
    const { cluster, access } = permit;
    const accessKey = JSON.stringify(access ?? null);
    if (!(await this.#holdsEverywhere(accessKey, access))) {
      if (!(await this.#hasRight(access, cluster))) return false;
      if (!(await this.#allowedIn(cluster, proxyRight))) {
        this.#withoutProxy.add(cluster);
        return false;
      }
    }
    this.permits.set(accessKey + cluster, permit);
    return true;
  }

  /** In a request that stays open, an old grant for every cluster must not open a cluster that joins later. */
  forgetReviews(): void {
    this.#reviews.clear();
    this.#everywhere.clear();
  }

  /** Explains why `allows` said no, and tells `onRefusal`. An empty `cluster` stands for all that were asked about. */
  refusal(cluster: string, access: AnyAccess): string {
    this.#onRefusal?.(cluster, access);
    const { verb, subresource, namespace } = access;
    const resource = [access.resource, subresource].filter(Boolean).join('/');
    const where = namespace === undefined ? 'across the cluster' : `in namespace "${namespace}"`;
    const step = this.#proxyHint(cluster) ?? hintFor(access);
    return `user "${this.caller.user}" may not ${verb} ${resource} ${where}; ${step}`;
  }

  /** Explains why `maySee` said no. */
  visibilityRefusal(cluster = ''): string {
    const what = cluster === '' ? 'may see no cluster' : `may not see cluster "${cluster}"`;
    return `you ${what}; ${this.#proxyHint(cluster) ?? grantHint}`;
  }

  /**
   * Explains an answer in which every cluster is hidden, if the cause is a missing `proxyRight`. The plugin would
   * only count the clusters, which leaves the author of a hand-written role guessing.
   */
  explainHidden(): FedError | undefined {
    const hint = this.#proxyHint('');
    if (hint === undefined) return undefined;
    const { user } = this.caller;
    return new FedError('Forbidden', `every selected cluster is hidden from user "${user}"; ${hint}`);
  }

  #proxyHint(cluster: string): string | undefined {
    if (cluster === '' ? this.#withoutProxy.size === 0 : !this.#withoutProxy.has(cluster)) return undefined;
    return `each cluster also needs "create" on clusters/proxy in the API group ${queryGroup}, from a ClusterRole; ${grantHint}`;
  }

  #holdsEverywhere(key: string, access: AnyAccess | undefined): Promise<boolean> {
    // Both reviews are sent at once, so that a grant for every cluster costs one round trip.
    const holds =
      this.#everywhere.get(key) ??
      Promise.all([this.#hasRight(access), this.#review(proxyRight)]).then((both) => both.every(Boolean));
    this.#everywhere.set(key, holds);
    return holds;
  }

  /** Without `cluster`, only a grant for every cluster counts. */
  async #hasRight(access: AnyAccess | undefined, cluster?: string): Promise<boolean> {
    if (!access) return this.#allowedIn(cluster, seeRight);
    for (const verb of needsUse(access) ? [access.verb, 'use'] : [access.verb]) {
      if (!(await this.#allowedIn(cluster, { ...access, group: membersGroup, verb }))) return false;
    }
    return true;
  }

  async #allowedIn(cluster: string | undefined, attributes: ResourceAttributes): Promise<boolean> {
    if (await this.#review(attributes)) return true;
    return cluster !== undefined && this.#review({ ...attributes, name: cluster });
  }

  #review(resourceAttributes: ResourceAttributes): Promise<boolean> {
    const key = JSON.stringify(resourceAttributes);
    const review = this.#reviews.get(key) ?? this.#limit(() => this.#sendReview(resourceAttributes));
    this.#reviews.set(key, review);
    return review;
  }

  async #sendReview(resourceAttributes: ResourceAttributes): Promise<boolean> {
    try {
      const spec = { ...this.caller, resourceAttributes };
      const { status } = await this.#api.create({ spec }, { signal: this.#signal });
      if (!status) throw new Error('the review has no status');
      if (!status.allowed && !status.denied && status.evaluationError)
        throw new Error(status.evaluationError);
      return status.allowed;
    } catch (cause) {
      const message = `the hub could not check your rights: ${FedError.from(cause).message}`;
      throw new FedError('APIError', message, { cause });
    }
  }
}

export function accessOf({ verb, group, resource, subresource, namespace }: Attributes): AnyAccess {
  return { verb, resource: qualifiedName({ plural: resource, group }), subresource, namespace };
}

function hintFor(access: AnyAccess): string {
  const { verb, resource, subresource = '', namespace } = access;
  if (resource.toLowerCase() === 'secrets') return useSecretsHint(namespace);
  if (resource === 'pods' && debugSubresources.includes(subresource)) return grantDebugHint(namespace);
  if (needsUse(access))
    return 'they also need the fleet verb "use", which can open credentials: see docs/security.md';
  return ['get', 'list', 'watch'].includes(verb) ? grantHint : grantEditHint(namespace);
}

/** A rule for every resource must not open credentials or a shell by accident: a WebSocket exec is a mere `get`. */
function needsUse({ verb, resource, subresource = '' }: AnyAccess): boolean {
  return (
    verb === 'proxy' ||
    resource.toLowerCase() === 'secrets' ||
    [...shellSubresources, 'proxy', 'token'].includes(subresource.toLowerCase())
  );
}
