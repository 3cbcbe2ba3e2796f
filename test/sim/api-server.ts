/** A Kubernetes API server in memory, for the control plane and for each member. It allows everything. */
import { Readable } from 'node:stream';
import type { Dispatcher } from 'undici';
import type { KubeObject } from '../../shared/kube/objects.ts';
import { parseRequestInfo, type ResourceInfo } from '../../shared/kube/request-info.ts';
import { type Network, Pipe, systemError } from './network.ts';
import type { Process } from './scheduler.ts';

type Request = Omit<Dispatcher.RequestOptions, 'signal'> & { signal?: AbortSignal };
type Answer = [status: number, body: unknown];

interface Collection {
  objects: Map<string, KubeObject>;
  /** Every change, oldest first. */
  changes: { version: number; type: string; object: KubeObject }[];
  watchers: Set<(type: string, object: KubeObject) => void>;
}

/** Pods come in short and slow pages, so that a fault can strike in the middle of a list. */
const podsPerPage = 2;
const longestPageMs = 1500;

const discovery: Record<string, unknown> = {
  '/version': { gitVersion: 'v1.33.0' },
  '/api': { kind: 'APIVersions', versions: ['v1'] },
  '/apis': { kind: 'APIGroupList', groups: [] },
  '/api/v1': { resources: [{ name: 'pods', singularName: 'pod', kind: 'Pod', namespaced: true }] },
};

const failure = (code: number, message: string): Answer => [code, { kind: 'Status', code, message }];

export class ApiServer {
  readonly host: string;
  readonly #network: Network;
  readonly #collections = new Map<string, Collection>();
  /** The rest of each paged list, by its continue token. */
  readonly #pages = new Map<string, { items: KubeObject[]; resourceVersion: string }>();
  #version = 1;
  #created = 0;
  /** No watch resumes from before this version. */
  #compacted = 0;

  constructor(host: string, network: Network) {
    this.host = host;
    this.#network = network;
    network.apiServers.set(host, this);
  }

  collection(resource: string): Collection {
    if (!this.#collections.has(resource))
      this.#collections.set(resource, { objects: new Map(), changes: [], watchers: new Set() });
    return this.#collections.get(resource)!;
  }

  /** Names are unique within a resource, whatever the namespace. */
  put<T extends KubeObject>(resource: string, given: T) {
    const { objects } = this.collection(resource);
    const { name } = given.metadata;
    const before = objects.get(name);
    const uid = before?.metadata.uid ?? `${this.host}-${++this.#created}`;
    return this.#record(resource, before ? 'MODIFIED' : 'ADDED', {
      ...given,
      metadata: { ...given.metadata, uid },
    });
  }

  remove(resource: string, name: string) {
    return this.#record(resource, 'DELETED', this.collection(resource).objects.get(name)!);
  }

  compact() {
    this.#compacted = this.#version;
  }

  /** Returns the function that restores this state, after which versions are used again. End all watches first. */
  backUp() {
    const version = this.#version;
    const saved = new Map(
      [...this.#collections].map(([resource, { objects }]) => [resource, new Map(objects)]),
    );
    return () => {
      for (const [resource, collection] of this.#collections)
        Object.assign(collection, { objects: saved.get(resource) ?? new Map(), changes: [] });
      this.#version = this.#compacted = version;
    };
  }

  /** Takes the place of undici's `request`. Each request has a connection of its own. */
  request(process: Process, request: Request) {
    const network = this.#network;
    const { signal } = request;
    // Rights are checked across any partition, so that the judge can still ask a replica that is cut off.
    const isReview = request.path.endsWith('accessreviews');
    const route = { client: isReview ? '' : process.host, server: isReview ? '' : this.host, dialed: '' };
    const back = new Pipe(network, route);
    const reply = (call: () => void) => back.send(() => process.input(call));
    const url = new URL(request.path, 'https://api');
    const query = { ...Object.fromEntries(url.searchParams), ...request.query };

    return new Promise((resolve, reject) => {
      const serve = () => {
        if (network.has('refuse', route)) return reply(() => reject(systemError('ECONNREFUSED')));
        const info = parseRequestInfo(request.method, url.pathname, url.searchParams);
        const isExpired = query.watch && Number(query.resourceVersion) < this.#compacted;
        if (info.type === 'resource' && query.watch && !isExpired) return watch(info);
        const sent = typeof request.body === 'string' ? JSON.parse(request.body) : undefined;
        const [statusCode, value] =
          info.type === 'resource' ? this.#answer(info, query, sent) : [200, discovery[info.path]];
        reply(() => resolve({ statusCode, headers: {}, body: bodyOf(value) }));
      };

      const watch = (info: ResourceInfo) => {
        if (signal?.aborted || process.isDead) return;
        const { changes, watchers } = this.collection(info.resource);
        const body = new Readable({ read() {} });
        const send = (type: string, object: KubeObject) => {
          if (matches(object, info, query)) reply(() => body.push(`${JSON.stringify({ type, object })}\n`));
        };
        const stop = () => {
          watchers.delete(send);
          network.connections.delete(route);
          process.atDeath.delete(stop);
          signal?.removeEventListener('abort', abort);
          cancelTimeout();
        };
        const abort = () => {
          stop();
          body.on('error', () => {}).destroy(signal?.reason);
        };
        const cancelTimeout = network.scheduler.after(1000 * Number(query.timeoutSeconds), undefined, () => {
          watchers.delete(send);
          reply(() => body.once('end', stop).push(null));
        });
        network.connections.set(route, () =>
          reply(() => {
            stop();
            body.destroy(systemError('ECONNRESET'));
          }),
        );
        process.atDeath.add(stop);
        signal?.addEventListener('abort', abort);
        reply(() => resolve({ statusCode: 200, headers: {}, body }));
        const known = changes.findLastIndex(({ version }) => version <= Number(query.resourceVersion));
        for (const { type, object } of changes.slice(known + 1)) send(type, object);
        watchers.add(send);
      };

      const workMs = query.continue ? Math.floor(network.random() * longestPageMs) : 0;
      new Pipe(network, route).send(() => network.scheduler.after(workMs, undefined, serve));
    });
  }

  #answer(info: ResourceInfo, query, sent): Answer {
    const { verb, resource, subresource, namespace, name = sent?.metadata?.name } = info;
    if (resource.endsWith('accessreviews')) return [201, { status: { allowed: true } }];
    if (subresource === 'token') return [201, { status: { token: 'token' } }];
    if (resource === 'events') return [201, sent];
    if (resource === 'clusterprofiles') return failure(404, 'the resource is not served');
    if (query.watch) return failure(410, 'the resource version is too old');
    if (verb === 'list') return this.#list(info, query);
    const stored = this.collection(resource).objects.get(name);
    const save = (object): Answer => [
      200,
      this.put(resource, { ...object, metadata: { ...object.metadata, namespace } }),
    ];
    if (verb === 'create') return stored ? failure(409, `${name} exists`) : save(sent);
    if (!stored) return failure(404, `${name} not found`);
    const { resourceVersion = stored.metadata.resourceVersion } = sent?.preconditions ?? sent?.metadata ?? {};
    if (resourceVersion !== stored.metadata.resourceVersion) return failure(409, `${name} has changed`);
    if (verb === 'get') return [200, stored];
    if (verb === 'delete') return [200, this.remove(resource, name)];
    return save(verb === 'patch' ? merged(stored, sent) : sent);
  }

  #list(info: ResourceInfo, query): Answer {
    const { items, resourceVersion } = this.#pages.get(query.continue) ?? {
      items: [...this.collection(info.resource).objects.values()].filter((one) => matches(one, info, query)),
      resourceVersion: String(this.#version),
    };
    const size = info.resource === 'pods' && query.limit ? podsPerPage : Infinity;
    const token = items.length > size ? String(this.#pages.size) : undefined;
    if (token) this.#pages.set(token, { items: items.slice(size), resourceVersion });
    return [200, { metadata: { resourceVersion, continue: token }, items: items.slice(0, size) }];
  }

  #record<T extends KubeObject>(resource: string, type: string, given: T): T {
    const { objects, changes, watchers } = this.collection(resource);
    const version = ++this.#version;
    const object = { ...given, metadata: { ...given.metadata, resourceVersion: String(version) } };
    if (type === 'DELETED') objects.delete(object.metadata.name);
    else objects.set(object.metadata.name, object);
    changes.push({ version, type, object });
    for (const watcher of watchers) watcher(type, object);
    return object;
  }
}

function matches({ metadata }: KubeObject, { namespace }: ResourceInfo, query) {
  const [, name = metadata.name] = /^metadata\.name=(.*)$/.exec(query.fieldSelector ?? '') ?? [];
  return metadata.name === name && (namespace ?? metadata.namespace) === metadata.namespace;
}

/** Applies a JSON merge patch. */
function merged(object, patch) {
  if (typeof patch !== 'object' || Array.isArray(patch)) return patch;
  const result = { ...object };
  for (const [key, value] of Object.entries(patch)) {
    if (value === null) delete result[key];
    else result[key] = merged(result[key], value);
  }
  return result;
}

/** This is far cheaper than a stream. */
function bodyOf(value: unknown) {
  const chunks = [Buffer.from(JSON.stringify(value))].values();
  return { on() {}, [Symbol.asyncIterator]: () => ({ next: async () => chunks.next() }) };
}
