import pLimit from 'p-limit';
import { membersGroup, queryGroup, shellSubresources } from '../../../shared/api/names.ts';
import { FedError } from '../../../shared/fed-error.ts';
import type { Access, Gate } from '../../../shared/fleet/gate.ts';
import type { ApiClient } from '../../../shared/kube/api-client.ts';
import { qualifiedName } from '../../../shared/member/resolve-resource.ts';
import type { Caller } from './front-proxy.ts';
import type { Attempt } from './within-ceiling.ts';

/** A user with rights by name costs one review for each cluster. */
const concurrentReviews = 16;

interface Attributes {
  group: string;
  resource: string;
  subresource?: string;
  verb: string;
  namespace?: string;
}

/** Any request, as fleet rights see it. */
export interface AnyAccess extends Omit<Access, 'verb'> {
  verb: string;
  subresource?: string;
}

export function accessOf({ verb, group, resource, subresource, namespace }: Attempt): AnyAccess {
  return { verb, resource: qualifiedName({ plural: resource, group }), subresource, namespace };
}

/** One caller's fleet rights, for one request. Nothing is kept longer, so a revoked right ends at once. */
export class Rights implements Gate {
  readonly caller: Caller;
  readonly #api: ApiClient;
  readonly #signal: AbortSignal;
  readonly #reviews = new Map<string, Promise<boolean>>();
  readonly #limit = pLimit(concurrentReviews);

  constructor(api: ApiClient, caller: Caller, signal: AbortSignal) {
    this.#api = api;
    this.caller = caller;
    this.#signal = signal;
  }

  async allows(cluster: string, access: AnyAccess): Promise<boolean> {
    for (const verb of needsUse(access) ? [access.verb, 'use'] : [access.verb]) {
      if (!(await this.#allowedIn(cluster, { ...access, group: membersGroup, verb }))) return false;
    }
    return true;
  }

  refusal(_cluster: string, access: AnyAccess): string {
    const { verb, subresource = '', namespace } = access;
    const resource = [access.resource, subresource].filter(Boolean).join('/');
    const isShell = access.resource === 'pods' && shellSubresources.includes(subresource);
    const flag = isShell || !['get', 'list', 'watch'].includes(verb) ? ' --edit' : '';
    const where = namespace === undefined ? 'across the cluster' : `in namespace "${namespace}"`;
    const step =
      needsUse(access) && !isShell
        ? 'they also need the fleet verb "use"'
        : `an admin can print the RBAC with: kubectl fed grant${flag}`;
    return `user "${this.caller.user}" may not ${verb} ${resource} ${where}; ${step}`;
  }

  /** Whether `kubectl fed clusters` shows it. */
  maySee(cluster: string): Promise<boolean> {
    return this.#allowedIn(cluster, { group: queryGroup, resource: 'clusters', verb: 'get' });
  }

  async #allowedIn(cluster: string, attributes: Attributes): Promise<boolean> {
    return (await this.#review(attributes)) || this.#review({ ...attributes, name: cluster });
  }

  #review(resourceAttributes: Attributes & { name?: string }): Promise<boolean> {
    const key = JSON.stringify(resourceAttributes);
    const review = this.#reviews.get(key) ?? this.#limit(() => this.#ask(resourceAttributes));
    this.#reviews.set(key, review);
    return review;
  }

  async #ask(resourceAttributes: Attributes): Promise<boolean> {
    try {
      const { status } = await this.#api.json<{
        status: { allowed: boolean; denied?: boolean; evaluationError?: string };
      }>({
        method: 'POST',
        path: '/apis/authorization.k8s.io/v1/subjectaccessreviews',
        body: { spec: { ...this.caller, resourceAttributes } },
        signal: this.#signal,
      });
      // An authoriser that is down is not a "no": taking it for one would hide clusters from the answer.
      if (!status.allowed && !status.denied && status.evaluationError)
        throw new Error(status.evaluationError);
      return status.allowed;
    } catch (cause) {
      throw new FedError('APIError', `the hub could not check your rights: ${FedError.from(cause).message}`, {
        cause,
      });
    }
  }
}

/** A rule for every resource must not open credentials or a shell by accident: a WebSocket exec is a mere `get`. */
function needsUse({ verb, resource, subresource = '' }: AnyAccess): boolean {
  return (
    verb === 'proxy' ||
    resource.toLowerCase() === 'secrets' ||
    [...shellSubresources, 'proxy', 'token'].includes(subresource.toLowerCase())
  );
}
