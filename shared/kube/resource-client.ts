import { FedError, ignoreNotFound } from '../base/errors.ts';
import {
  type APIResource,
  type GroupVersion,
  groupVersionPath,
  type KubeList,
  type KubeObject,
  type ObjectMeta,
  resourcePath,
  type ResourceRef,
  type TypeMeta,
} from './objects.ts';
import { type ApiRequest, succeeded, type Transport } from './transport.ts';
import { type ApiEvent, watchEvents } from './watch.ts';

interface Options {
  signal?: AbortSignal;
}

interface Selection extends Options {
  labelSelector?: string;
  fieldSelector?: string;
}

export interface ListOptions extends Selection {
  limit?: number;
  continue?: string;
  /** Asks for the objects' metadata alone, which leaves the content of Secrets on the server. */
  metadataOnly?: boolean;
}

interface WatchOptions extends Selection {
  resourceVersion?: string;
  timeoutSeconds?: number;
  allowWatchBookmarks?: boolean;
}

interface WriteOptions extends Options {
  subresource?: string;
  fieldManager?: string;
  fieldValidation?: 'Strict';
  dryRun?: 'All';
}

interface DeleteOptions extends Options {
  preconditions?: { uid?: string; resourceVersion?: string };
  propagationPolicy?: 'Background' | 'Foreground' | 'Orphan';
}

/** An object that is not stored yet. A review has no metadata, and the server names an Event. */
type NewObject<T> = Omit<T, 'metadata'> & { metadata?: Partial<ObjectMeta> };

/** As in client-go. Each page has a deadline of its own, so a large collection is not cut off. */
const pageSize = 500;
const metadataList = 'application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json';

/** The objects of one resource, over any transport. A refusal is a `FedError` with the server's Status as its cause. */
export class ResourceClient<T extends KubeObject = KubeObject> {
  readonly #transport: Transport;
  readonly #resource: ResourceRef<T>;
  readonly #namespace: string | undefined;

  /** Without a namespace, a list or a watch covers all namespaces. */
  constructor(transport: Transport, resource: ResourceRef<T>, namespace?: string) {
    this.#transport = transport;
    this.#resource = resource;
    this.#namespace = namespace;
  }

  get path(): string {
    return resourcePath(this.#resource, { namespace: this.#namespace });
  }

  get(name: string, options: Options = {}): Promise<T & TypeMeta> {
    return this.#send(name, {}, options);
  }

  /** Like `get`, but resolves with nothing if the object does not exist or the resource is not served. */
  find(name: string, options?: Options): Promise<(T & TypeMeta) | undefined> {
    return ignoreNotFound(this.get(name, options));
  }

  /** This makes one request, so with a `limit` it returns one page. */
  async list({ signal, metadataOnly, ...query }: ListOptions = {}): Promise<KubeList<T & TypeMeta>> {
    const headers = metadataOnly ? { accept: metadataList } : undefined;
    const request = { path: this.path, query, headers, signal };
    const list = await this.#transport.json<TypeMeta & KubeList<T>>(request);
    // An empty list of metadata has null for its items, or none from some aggregated APIs.
    const items = metadataOnly ? (list.items ?? []) : list.items;
    if (!Array.isArray(items))
      throw new FedError('UnexpectedAnswer', `the answer is not a list of ${this.#resource.plural}`);
    // The items of a built-in list lack their type.
    const type = { apiVersion: list.apiVersion, kind: list.kind?.replace(/List$/, '') };
    return { metadata: list.metadata, items: items.map((item) => ({ ...type, ...item })) };
  }

  /** Reads a collection that may be large, in pages. It returns the whole list, as of one version, or fails. */
  async listAll(options: Omit<ListOptions, 'limit' | 'continue'> = {}): Promise<KubeList<T & TypeMeta>> {
    const items: (T & TypeMeta)[] = [];
    for (let next: string | undefined; ;) {
      const page = await this.list({ ...options, limit: pageSize, continue: next });
      for (const item of page.items) items.push(item);
      next = page.metadata?.continue;
      if (!next) return { metadata: page.metadata, items };
    }
  }

  /** Resolves once the server has accepted the watch. The events end when the server ends it. */
  async watch({ signal, ...query }: WatchOptions): Promise<AsyncIterable<ApiEvent<T>>> {
    const request = { path: this.path, query: { watch: true, ...query }, signal };
    return watchEvents<T>((await succeeded(await this.#transport.request(request))).body);
  }

  create(
    object: NewObject<T>,
    { signal, ...query }: Omit<WriteOptions, 'subresource'> = {},
  ): Promise<T & TypeMeta> {
    return this.#transport.json({ method: 'POST', path: this.path, query, body: object, signal });
  }

  /** Fails with `Conflict` if the object has changed since the `resourceVersion` that it names. */
  update(object: T, options: WriteOptions = {}): Promise<T & TypeMeta> {
    return this.#send(object.metadata.name, { method: 'PUT', body: object }, options);
  }

  /** Updates an object that names a `resourceVersion`, and creates any other. Either way, a rival write is a `Conflict`. */
  save(object: T, options?: Omit<WriteOptions, 'subresource'>): Promise<T & TypeMeta> {
    return object.metadata.resourceVersion ? this.update(object, options) : this.create(object, options);
  }

  /** A JSON merge patch: null removes a field, and a `uid` or `resourceVersion` in its metadata is a precondition. */
  patch(name: string, patch: object, options: WriteOptions = {}): Promise<T & TypeMeta> {
    const headers = { 'content-type': 'application/merge-patch+json' };
    return this.#send(name, { method: 'PATCH', headers, body: patch }, options);
  }

  /** A JSON patch, which can replace a field whole. */
  jsonPatch(name: string, operations: object[], options: WriteOptions = {}): Promise<T & TypeMeta> {
    const headers = { 'content-type': 'application/json-patch+json' };
    return this.#send(name, { method: 'PATCH', headers, body: operations }, options);
  }

  apply(
    object: T & TypeMeta,
    options: WriteOptions & { fieldManager: string; force?: boolean },
  ): Promise<T & TypeMeta> {
    const headers = { 'content-type': 'application/apply-patch+yaml' };
    return this.#send(object.metadata.name, { method: 'PATCH', headers, body: object }, options);
  }

  async delete(name: string, { signal, ...options }: DeleteOptions = {}): Promise<void> {
    const body = Object.keys(options).length > 0 ? options : undefined;
    await this.#send(name, { method: 'DELETE', body }, { signal });
  }

  async #send(
    name: string,
    request: Pick<ApiRequest, 'method' | 'headers' | 'body'>,
    { signal, subresource, ...query }: WriteOptions,
  ): Promise<T & TypeMeta> {
    const namespace = this.#namespace;
    // Without a name, a delete would take the whole collection. Without a namespace, any object would seem absent.
    if (!name || (this.#resource.namespaced && !namespace))
      throw new FedError(
        'Internal',
        `a request for one of the ${this.#resource.plural} lacks a name or a namespace`,
      );
    const path = resourcePath(this.#resource, { namespace, name, subresource });
    return this.#transport.json({ ...request, path, query, signal });
  }
}

/** The resources and subresources of one version of a group. Fails with `NotFound` if that is not served. */
export async function listApiResources(
  transport: Transport,
  groupVersion: GroupVersion,
): Promise<APIResource[]> {
  const path = groupVersionPath(groupVersion);
  const { resources } = await transport.json<{ resources?: APIResource[] }>({ path });
  return resources ?? [];
}
