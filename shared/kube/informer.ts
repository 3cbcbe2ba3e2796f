/**
 * The informer for control-plane objects and Leases. client-node's `ListWatch` holds the objects and finds what a new
 * list has changed. The transport and the timers are ours, because its own stop at the first error and never notice a
 * silent connection.
 *
 * The handlers are given the latest version of every object, though not of every version in between. After any failure
 * the informer lists again instead of resuming, since the API server may have been restored from a backup. Until then
 * the cache is stale, and only `failed` says so. This module is slow to load, so the plugin does not use it.
 */
import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import type { Watch } from '@kubernetes/client-node';
import { ListWatch } from '@kubernetes/client-node/dist/cache.js';
import { FedError } from '../base/errors.ts';
import { type Backoff, backoffMs } from '../base/retry.ts';
import { Notifier, outcomeLogger, type Runtime, Scope, sleep } from '../base/runtime.ts';
import type { KubeList, KubeObject, ObjectMeta } from './objects.ts';
import type { ResourceClient } from './resource-client.ts';

/** The server ends each watch on time, so one that runs this much longer has gone silent. */
const watchGraceMs = 5000;
/** This keeps a server that ends every watch at once from causing a busy loop. */
const rewatchMs = 100;
/** The backoff is short, because the hub works from stale objects until the next list. */
const retryBackoff: Backoff = { initialMs: 500, maxMs: 1500 };
/** A watch delivers in milliseconds what another client has already seen. */
const maxLagMs = 1000;

export interface Informer<T> {
  get(name: string, namespace?: string): T | undefined;
  /**
   * Resolves once the handlers have had a version that another client has seen. If the watch does not bring it soon, a
   * new list takes its place, and counts even if it is older, as after a restore.
   */
  reach(resourceVersion: string): Promise<void>;
}

interface InformerOptions<T> {
  changed(object: T): void;
  deleted(object: T): void;
  /** A list or a watch failed. A caller with its own retry policy aborts the runtime's signal here and in `ended`. */
  failed?(error: FedError): void;
  /** The server ended a watch without an error. */
  ended?(): void;
  fieldSelector?: string;
  /** How long each watch runs, and so how long a silent connection goes unnoticed. The default is 30. */
  watchSeconds?: number;
}

/** `ListWatch` holds these in place of the objects, so that the versions which it compares need not be the server's. */
interface Entry<T> {
  metadata: Pick<ObjectMeta, 'name' | 'namespace' | 'resourceVersion'>;
  object: T;
}

/** Resolves once the handlers have had the first list, and keeps them up to date until the runtime's signal aborts. */
export async function startInformer<T extends KubeObject>(
  client: ResourceClient<T>,
  options: InformerOptions<T>,
  { clock, log, signal }: Runtime,
): Promise<Informer<T>> {
  const { fieldSelector, watchSeconds = 30 } = options;
  const logOutcome = outcomeLogger(log, `following ${client.path}`);
  let retries = 0;
  let lists = 0;
  /** What the handlers have had: the number of the last list, and the last version. */
  const handled = { list: 0, version: '' };
  const progress = new Notifier();
  let watching: Scope | undefined;

  /** `ListWatch` skips an object whose version it holds, but a restored server reuses versions for other content. */
  function toEntry(object: T): Entry<T> {
    const { name, namespace } = object.metadata;
    const known = cache.get(name, namespace);
    if (known && isDeepStrictEqual(known.object, object)) return known;
    return { metadata: { name, namespace, resourceVersion: randomUUID() }, object };
  }

  /** Returns the whole list or fails, since an object that a list lacks is taken for deleted. */
  async function list(): Promise<KubeList<Entry<T>>> {
    lists++;
    const { metadata, items } = await client.listAll({ fieldSelector, signal });
    return { metadata, items: items.map(toEntry) };
  }

  async function watch(
    resourceVersion: string,
    onEvent: (type: string, entry: Entry<T>) => void,
  ): Promise<void> {
    using scope = (watching = new Scope(signal));
    scope.setDeadline(clock, watchSeconds * 1000 + watchGraceMs, () => 'the watch went silent');
    const query = { resourceVersion, fieldSelector, allowWatchBookmarks: true, timeoutSeconds: watchSeconds };
    const events = await client.watch({ ...query, signal: scope.signal });
    logOutcome();
    for await (const { type, object } of events) {
      onEvent(type, { metadata: object.metadata, object });
      handled.version = object.metadata.resourceVersion ?? handled.version;
      progress.notify();
    }
  }

  async function reach(resourceVersion: string): Promise<void> {
    const earlierLists = lists;
    const isReached = (): boolean =>
      Number(handled.version) >= Number(resourceVersion) || handled.list > earlierLists;
    while (!isReached() && !signal.aborted) {
      using lag = new Scope(signal).setDeadline(clock, maxLagMs, () => 'the watch has fallen behind');
      await progress.until(isReached, lag.signal).catch((error: unknown) => watching?.abort(error));
    }
  }

  async function after(ms: number, next: () => unknown): Promise<void> {
    await sleep(clock, ms, signal);
    if (!signal.aborted) await next();
  }

  function retry(cause: unknown, next: () => unknown): Promise<void> {
    const error = FedError.from(cause);
    if (!signal.aborted) options.failed?.(error);
    // A server answers 429 while its watch cache starts, as for a CRD that was just installed. Only a repeat is a fault.
    if (!signal.aborted && (error.code !== 'Throttled' || retries > 0)) logOutcome(error);
    return after(backoffMs(retryBackoff, retries++), next);
  }

  const transport: Pick<Watch, 'watch'> = {
    watch(_path, { resourceVersion }, onEvent, done) {
      Object.assign(handled, { list: lists, version: String(resourceVersion) });
      progress.notify();
      void watch(String(resourceVersion), onEvent).then(
        () => {
          retries = 0;
          options.ended?.();
          return after(rewatchMs, () => done(null));
        },
        // 410 is the only error that makes `ListWatch` list again.
        (error: unknown) => retry(error, () => done({ code: 410 })),
      );
      return Promise.resolve(new AbortController());
    },
  };
  const cache: ListWatch<Entry<T>> = new ListWatch(client.path, transport as Watch, list, false);
  cache.on('add', ({ object }) => options.changed(object));
  cache.on('update', ({ object }) => options.changed(object));
  cache.on('delete', ({ object }) => options.deleted(object));
  cache.on('error', (error) => void retry(error, () => cache.start()));
  void cache.start();
  await progress.until(() => handled.list > 0, signal);
  return { get: (name, namespace) => cache.get(name, namespace)?.object, reach };
}
