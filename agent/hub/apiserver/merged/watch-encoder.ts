import { FedError } from '../../../../shared/base/errors.ts';
import { backoffMs } from '../../../../shared/base/retry.ts';
import { Notifier, sleep } from '../../../../shared/base/runtime.ts';
import { missingCluster } from '../../../../shared/fleet/coverage.ts';
import type {
  RunningFeed,
  Sink,
  WatchedMember,
  WatchEncoder,
} from '../../../../shared/fleet/watch-encoder.ts';
import { qualifiedName } from '../../../../shared/member/resolve-resource.ts';
import type { Failure } from '../../../../shared/member/store.ts';
import { notJoined } from '../query/request.ts';
import { ClientStore, isRefusal, type StoreUpdate } from './client-store.ts';
import type { VersionVector } from './cursors.ts';
import {
  describeGaps,
  describeHidden,
  type Freshness,
  gapError,
  requireEnough,
  versionGap,
} from './freshness.ts';
import { bookmarkEveryMs, type ObjectRequest, refusedBackoff, renewMs, timeoutMs } from './request.ts';

type KubernetesEvent =
  /** No update comes before `start`. */
  { type: 'start' } | { type: 'bookmark' } | (StoreUpdate & { cluster: string; uid: string });

export interface EncoderOptions {
  /** What the client holds at the start. */
  vector: VersionVector;
  freshness: Freshness;
  bookmarks: boolean;
  lastsMs?: number;
}

/**
 * Adapts a fleet watch to a Kubernetes client, which knows nothing of clusters or outages. Each feed runs into a
 * `ClientStore`. A live watch starts only once every cluster has answered, and fails when one is lost.
 */
export class KubernetesEncoder implements WatchEncoder<KubernetesEvent> {
  readonly renewMs = renewMs;
  readonly #call: ObjectRequest;
  readonly #options: EncoderOptions;
  /** The UID of each cluster of which the client may hold objects. */
  #clusters: Map<string, string>;
  /** The clusters for which the start is waiting. It is unset before the first selection. */
  #awaited: Set<string> | undefined;
  readonly #progress = new Notifier();
  #hasStarted = false;

  constructor(call: ObjectRequest, options: EncoderOptions) {
    this.#call = call;
    this.#options = options;
    this.#clusters = new Map([...options.vector.positions].map(([name, { uid = '' }]) => [name, uid]));
  }

  /** A client cannot be told to drop a cluster's objects, so it must list again when one goes. */
  async checkSelection(shown: WatchedMember[], hidden: WatchedMember[]): Promise<void> {
    const { rights, subject } = this.#call;
    const { freshness } = this.#options;
    const { resource, namespace, cluster: only } = subject;
    const access = { verb: 'watch', resource: qualifiedName(resource), namespace } as const;
    const clusters = new Map(shown.map(({ member, id }) => [member.name, id]));
    for (const [name, uid] of this.#clusters) {
      if (clusters.get(name) === uid) continue;
      if (hidden.some(({ member, id }) => member.name === name && id === uid))
        throw new FedError('Forbidden', rights.refusal(name, access));
      throw hasLeft(name);
    }
    this.#clusters = clusters;
    if (this.#awaited) return;

    if (shown.length === 0) {
      if (!(await rights.allows(only ?? '', access)))
        throw new FedError('Forbidden', rights.refusal('', access));
      throw new FedError('Unavailable', only ? notJoined(only) : 'no cluster has joined');
    }
    const gaps = shown.flatMap(({ member: { name, outage } }) => {
      if (!outage) return [];
      const gap = missingCluster(name, outage);
      if (!freshness.isLive) gap.message = `its changes come when it is back: ${outage.message}`;
      return gap;
    });
    this.#call.warn([...describeGaps(gaps), ...describeHidden(hidden.length)]);
    if (freshness.isLive) requireEnough(gaps, freshness);
    this.#awaited = new Set(freshness.isLive ? clusters.keys() : []);
    this.#progress.notify();
  }

  retryDelayMs(failure: Failure): number | undefined {
    return failure.isRestart || isRefusal(failure) ? backoffMs(refusedBackoff, 0) : undefined;
  }

  encode(feed: RunningFeed, output: Sink<KubernetesEvent>): Promise<void> {
    const { vector, freshness } = this.#options;
    const { member, id: uid } = feed.watched;
    const cluster = member.name;
    const send = async (update: StoreUpdate): Promise<void> => {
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

  async keepAlive(output: Sink<KubernetesEvent>, signal: AbortSignal): Promise<void> {
    const { clock, changes } = this.#call;
    const { bookmarks, lastsMs = Infinity } = this.#options;
    // The next selection finds a departure too, but it may have to wait for a review.
    changes.listen((name) => {
      const uid = this.#clusters.get(name);
      if (uid !== undefined && (this.#call.clusters().get(name)?.uid ?? '') !== uid)
        output.fail(hasLeft(name));
    }, signal);
    await this.#progress.until(() => this.#awaited?.size === 0, signal);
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
  async #requireFresh(feed: RunningFeed, update: StoreUpdate): Promise<void> {
    const { freshness } = this.#options;
    const { name } = feed.watched.member;
    if (update.type === 'lost') {
      const error = update.error.code === 'NotFound' ? await gapOfUnserved(feed) : update.error;
      if (error) throw gapError([missingCluster(name, error)], this.#clusters.size === 1, freshness);
    }
    if (this.#awaited?.delete(name) && this.#awaited.size === 0) this.#progress.notify();
    await this.#progress.until(() => this.#hasStarted, feed.signal);
  }
}

function hasLeft(cluster: string): FedError {
  return new FedError('Expired', `cluster ${cluster} has left the fleet; list again`);
}

/** Returns why a cluster that answers 404 is a gap. One that lacks the resource in every version is not. */
function gapOfUnserved({ watched: { member }, request, signal }: RunningFeed): Promise<FedError | undefined> {
  return member.catalogue(timeoutMs, signal).then(
    () => versionGap(member, request.resource),
    (cause: unknown) => FedError.from(cause),
  );
}
