import { clusterProxyPath, queryGroup } from '../../../shared/api/endpoints.ts';
import { ceilingRefusal } from '../../../shared/api/member-cluster.ts';
import type { Manifest } from '../../../shared/api/placement.ts';
import { type FedError, hasCode, ignoreNotFound } from '../../../shared/base/errors.ts';
import { textAt, valueAt } from '../../../shared/kube/live-object.ts';
import {
  type APIResource,
  builtIn,
  parseApiVersion,
  type ResourceType,
} from '../../../shared/kube/objects.ts';
import { listApiResources, ResourceClient } from '../../../shared/kube/resource-client.ts';
import { prefixedTransport, type Transport } from '../../../shared/kube/transport.ts';
import type { Kind } from '../../../shared/placement/workloads.ts';

export type Resource = ResourceType<Manifest> & { verbs?: string[] };

/** One namespace of one member, reached through the hub with the user's rights. Discovery and lists are cached. */
export class MemberProxy {
  readonly #transport: Transport;
  readonly #namespace: string;
  readonly #served = new Map<string, Promise<APIResource[] | undefined>>();
  readonly #lists = new Map<string, Promise<Manifest[]>>();
  #lacksNamespace: Promise<boolean> | undefined;

  constructor(hub: Transport, cluster: string, namespace: string) {
    this.#transport = prefixedTransport(hub, clusterProxyPath(cluster));
    this.#namespace = namespace;
  }

  async resourceOf({ apiVersion, kind }: Kind): Promise<Resource | undefined> {
    const groupVersion = parseApiVersion(apiVersion);
    const served =
      this.#served.get(apiVersion) ?? ignoreNotFound(listApiResources(this.#transport, groupVersion));
    this.#served.set(apiVersion, served);
    const found = (await served)?.find((each) => each.kind === kind && !each.name.includes('/'));
    return found && { ...found, ...groupVersion, apiVersion, plural: found.name };
  }

  objects(resource: Resource): ResourceClient<Manifest> {
    return new ResourceClient(this.#transport, resource, this.#namespace);
  }

  /** The list is empty if the member does not serve the kind in namespaces. */
  list(type: Kind, labelSelector: string): Promise<Manifest[]> {
    const key = `${type.apiVersion}/${type.kind}?${labelSelector}`;
    const items =
      this.#lists.get(key) ??
      this.resourceOf(type).then(async (resource) =>
        resource?.namespaced ? (await this.objects(resource).list({ labelSelector })).items : [],
      );
    this.#lists.set(key, items);
    return items;
  }

  /** Answers false if the user may not read the namespace. */
  lacksNamespace(): Promise<boolean> {
    const namespaces = new ResourceClient(this.#transport, builtIn.namespaces);
    this.#lacksNamespace ??= namespaces.find(this.#namespace).then(
      (namespace) => !namespace,
      () => false,
    );
    return this.#lacksNamespace;
  }
}

/** The hub puts the cluster's name before its own messages. */
export const withoutCluster = (message: string): string => message.replace(/^cluster "[^"]+": /, '');

export const isAboveCeiling = (error: unknown): boolean =>
  hasCode(error, 'Forbidden') && withoutCluster(error.message).startsWith(ceilingRefusal);

/** Whether the hub's own write would fail in the same way. An outage and the user's own rights say nothing of that. */
export function isRefusal(error: unknown): error is FedError {
  if (isAboveCeiling(error)) return true;
  if (!hasCode(error, 'BadRequest', 'Forbidden', 'NotFound', 'TooLarge', 'APIError')) return false;
  const { code, message, cause: status } = error;
  // The Status of an API server has metadata, and the hub's has none. The control plane's is about the hub's group.
  if (!valueAt(status, 'metadata') || textAt(status, 'details', 'group') === queryGroup) return false;
  if (/^admission webhook .* does not support dry run/.test(message)) return false;
  // A webhook chooses the code of its refusal, which may be 500.
  return code !== 'APIError' || message.includes('denied the request');
}

/** The field that a refusal is about, as `Located.where` takes it. */
export function fieldOf({ message, cause: status }: FedError, manifest: Manifest): string {
  const named =
    textAt(status, 'details', 'causes', '0', 'field') || /unknown field "(.*?)"/.exec(message)?.[1];
  if (named) return named;
  // The schema's errors name a list's item by its keys: `.spec.containers[name="web"].env`.
  const path = /\s(\.\S+): /.exec(message)?.[1] ?? '';
  let field = '';
  let value: unknown = manifest;
  for (const [, key, selector = ''] of path.matchAll(/\.([^.[]+)|\[(.*?)\]/g)) {
    const step = key ?? indexOf(value, selector);
    field += key ? `.${key}` : `[${step}]`;
    value = valueAt(value, step);
  }
  return field.slice(1);
}

function indexOf(list: unknown, selector: string): string {
  const [, key, wanted] = /^(\w+)="?([^",]*)/.exec(selector) ?? [];
  if (!key || !Array.isArray(list)) return selector;
  return String(list.findIndex((item) => JSON.stringify(valueAt(item, key))?.replaceAll('"', '') === wanted));
}
