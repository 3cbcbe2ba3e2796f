import type { KubernetesListObject, KubernetesObject, Watch } from '@kubernetes/client-node';
import { ListWatch } from '@kubernetes/client-node/dist/cache.js';
import { sleep } from '../base/clock.ts';
import { FedError } from '../base/errors.ts';
import { Notifier } from '../base/notifier.ts';
import { outcomeLogger, type Runtime } from '../base/runtime.ts';
import { Scope } from '../base/scope.ts';
import type { ApiClient } from './client.ts';
import type { KubeObject } from './objects.ts';
import { succeeded } from './transport.ts';
import { watchEvents } from './watch.ts';

/** The server ends each watch after this long, so one that outlives it has gone silent. */
const watchSeconds = 30;
const graceSeconds = 5;
const retryMs = 1000;
/** Makes the informer list again. After any failure we do, since the control plane may have been restored. */
const relist = { code: 410 };

export interface Handlers<T> {
  changed(object: T): void;
  deleted(object: T): void;
}

/**
 * Keeps the handlers up to date with a collection on the control plane, and resolves after the first list.
 * client-node's informer does the bookkeeping. Its own transport would stop at the first error, and never
 * notice a silent connection.
 */
export async function follow<T extends KubeObject>(
  api: ApiClient,
  path: string,
  handlers: Handlers<T>,
  runtime: Runtime,
  fieldSelector?: string,
): Promise<void> {
  const { clock, log, signal } = runtime;
  const logOutcome = outcomeLogger(log, `following ${path}`);
  const listed = new Notifier();
  let synced = false;

  async function stream(
    query: Record<string, string>,
    onEvent: (type: string, object: unknown) => void,
  ): Promise<void> {
    using scope = new Scope(signal).setDeadline(
      clock,
      (watchSeconds + graceSeconds) * 1000,
      () => 'the watch went silent',
    );
    const request = {
      path,
      query: {
        ...query,
        fieldSelector,
        watch: true,
        allowWatchBookmarks: true,
        timeoutSeconds: watchSeconds,
      },
      signal: scope.signal,
    };
    const { body } = await succeeded(await api.request(request));
    logOutcome();
    for await (const { type, object } of watchEvents(body)) onEvent(type, object);
  }

  async function pause(error?: unknown): Promise<boolean> {
    if (error && !signal.aborted) logOutcome(FedError.from(error));
    await sleep(clock, error ? retryMs : retryMs / 10, signal);
    return !signal.aborted;
  }

  const transport: Pick<Watch, 'watch'> = {
    watch(_, query, onEvent, done) {
      synced = true;
      listed.notify();
      void stream(query as Record<string, string>, onEvent).then(
        async () => (await pause()) && done(null),
        async (error: unknown) => (await pause(error)) && done(relist),
      );
      return Promise.resolve(new AbortController());
    },
  };
  const list = (): Promise<KubernetesListObject<KubernetesObject>> =>
    api.json({ path, query: { fieldSelector }, signal });
  const informer = new ListWatch(path, transport as Watch, list, false);
  informer.on('add', (object) => handlers.changed(object as T));
  informer.on('update', (object) => handlers.changed(object as T));
  informer.on('delete', (object) => handlers.deleted(object as T));
  informer.on('error', (error) => void pause(error).then((goOn) => (goOn ? informer.start() : undefined)));
  void informer.start();
  await listed.until(() => synced, signal);
}
