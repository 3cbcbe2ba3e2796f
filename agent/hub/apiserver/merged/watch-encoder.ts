import { sleep } from '../../../../shared/base/clock.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { Notifier } from '../../../../shared/base/notifier.ts';
import { missingCluster } from '../../../../shared/fleet/coverage.ts';
import type { Output, RunningFeed, WatchEncoder } from '../../../../shared/fleet/watch-encoder.ts';
import type { Failure } from '../../../../shared/member/store.ts';
import { ClientStore, isRefusal, type Update } from './client-store.ts';
import type { VersionVector } from './cursors.ts';
import { type Freshness, gapError, versionGap } from './freshness.ts';
import type { MergedRequest } from './request.ts';
import { bookmarkEveryMs, refusedRetryMs, renewMs, timeoutMs } from './timers.ts';

export type KubernetesEvent =
  /** No update comes before it. */
  { type: 'start' } | { type: 'bookmark' } | (Update & { cluster: string; uid: string });

export interface EncoderOptions {
  /** What the client holds at the start. */
  vector: VersionVector;
  freshness: Freshness;
  /** The clusters that are watched from the start. */
  clusters: string[];
  bookmarks: boolean;
  lastsMs?: number;
}

/**
 * Adapts a fleet watch to a Kubernetes client, which knows nothing of clusters or outages. Each feed runs into a
 * `ClientStore`. A live watch starts only once every cluster has answered, and fails when one is lost.
 */
export class KubernetesEncoder implements WatchEncoder<KubernetesEvent> {
  readonly renewMs = renewMs;
  readonly #call: MergedRequest;
  readonly #options: EncoderOptions;
  /** The clusters that are watched by now. */
  readonly #clusters: Set<string>;
  /** The clusters for which the start is waiting. */
  readonly #awaited: Set<string>;
  readonly #progress = new Notifier();
  #hasStarted = false;

  constructor(call: MergedRequest, options: EncoderOptions) {
    this.#call = call;
    this.#options = options;
    this.#clusters = new Set(options.clusters);
    this.#awaited = new Set(options.freshness.isLive ? options.clusters : []);
  }

  retryDelayMs(failure: Failure): number | undefined {
    return failure.isRestart || isRefusal(failure) ? refusedRetryMs : undefined;
  }

  encode(feed: RunningFeed, output: Output<KubernetesEvent>): Promise<void> {
    const { vector, freshness } = this.#options;
    const { member, id: uid } = feed.watched;
    const cluster = member.name;
    this.#clusters.add(cluster);
    const send = async (update: Update): Promise<void> => {
      if (freshness.isLive) await this.#requireFresh(feed, update);
      await output.send({ ...update, cluster, uid });
    };
    const store = new ClientStore(feed, {
      start: vector.positions.get(cluster),
      usesLastKnown: !freshness.isLive,
      account: this.#call.account,
      send,
      push: (batch) => output.push({ ...batch, cluster, uid }),
    });
    return feed.reflector.run(store);
  }

  async keepAlive(output: Output<KubernetesEvent>, signal: AbortSignal): Promise<void> {
    const { clock } = this.#call;
    const { bookmarks, lastsMs = Infinity } = this.#options;
    await this.#progress.until(() => this.#awaited.size === 0, signal);
    output.push({ type: 'start' });
    this.#hasStarted = true;
    this.#progress.notify();
    const endAt = clock.now() + lastsMs;
    while (!signal.aborted && clock.now() < endAt) {
      await sleep(clock, Math.min(bookmarkEveryMs, endAt - clock.now()), signal);
      if (bookmarks) output.push({ type: 'bookmark' });
    }
  }

  /** Fails unless the update is from a fresh cluster, and holds it back until all clusters have answered. */
  async #requireFresh(feed: RunningFeed, update: Update): Promise<void> {
    const { freshness } = this.#options;
    const { name } = feed.watched.member;
    if (update.type === 'lost') {
      const error = await unlessUnserved(feed, update.error);
      if (error) throw gapError([missingCluster(name, error)], this.#clusters.size === 1, freshness);
    }
    if (this.#awaited.delete(name) && this.#awaited.size === 0) this.#progress.notify();
    await this.#progress.until(() => this.#hasStarted, feed.signal);
  }
}

/** Returns the error, unless it only says that the cluster lacks the resource in every version. */
async function unlessUnserved(
  { watched: { member }, request, signal }: RunningFeed,
  error: FedError,
): Promise<FedError | undefined> {
  if (error.code !== 'NotFound') return error;
  return member.catalogue(timeoutMs, signal).then(
    () => versionGap(member, request.resource),
    (cause: unknown) => FedError.from(cause),
  );
}
