import { once } from 'node:events';
import { hasCode } from '../base/errors.ts';
import type { Semaphore } from '../base/limiters.ts';
import { type Backoff, backoffMs } from '../base/retry.ts';
import { Notifier, Scope, sleep } from '../base/runtime.ts';
import { escapeFieldValue } from '../kube/selectors.ts';
import type { Catalogue } from '../member/member.ts';
import { Reflector, reflectorBackoff } from '../member/reflector.ts';
import { findAmbiguity, qualifiedName, resolveResource, resolveTarget } from '../member/resolve-resource.ts';
import type { Failure } from '../member/store.ts';
import { proveUnserved } from './absence.ts';
import { ClusterRights, type RightsContext } from './authorizer.ts';
import { timeoutScope } from './coverage.ts';
import type { Sink, WatchedMember, WatchEncoder } from './watch-encoder.ts';
import { type ControlEvent, faultOf, type Feed } from './watch-events.ts';

/** The wait for what only a person can fix: a right, a login (whose program may open a browser), a CRD to install. */
const slowBackoff: Backoff = { initialMs: 30_000, maxMs: 30_000, jitter: 0.2 };
/** An API server that is starting refuses everybody for a moment, so the first few refusals are retried quickly. */
const startingRefusals = 3;

export interface FleetWatch<Event> extends RightsContext {
  /** This replaces every member's discovery, if the reader already knows its resource. */
  known?: Catalogue;
  encoder: WatchEncoder<Event>;
  output: Sink<ControlEvent | Event>;
  fanOut: Semaphore;
  signal: AbortSignal;
}

type WantedFeed = Feed & { fieldSelector: string | undefined };

/** One cluster's part of a fleet watch: it resolves the names, checks the user's rights, and runs the feeds. */
export class ClusterWatch<Event> {
  readonly watched: WatchedMember;
  readonly #fleet: FleetWatch<Event>;
  readonly #life: Scope;
  readonly #rights: ClusterRights;
  /** The reader's versions. Each is used only for the first start of its feed. */
  readonly #versions: Map<string, string>;
  readonly #running = new Map<string, Scope>();
  /** It is notified when a feed finds that its resource is no longer served. */
  readonly #vanished = new Notifier();
  #stage: 'new' | 'hidden' | 'started' = 'new';

  constructor(watched: WatchedMember, versions: Map<string, string>, fleet: FleetWatch<Event>) {
    this.watched = watched;
    this.#versions = versions;
    this.#fleet = fleet;
    this.#life = new Scope(fleet.signal);
    this.#rights = new ClusterRights(watched.member.name, fleet, 'watch');
  }

  get knownCatalogue(): Catalogue | undefined {
    return this.#fleet.known ?? this.watched.member.knownCatalogue;
  }

  async isShown(): Promise<boolean> {
    // The catalogue cannot change, so each change of the fleet would only repeat the same review.
    if (this.#stage === 'hidden' && this.#fleet.known) return false;
    return !(await this.#rights.checkVisible(this.knownCatalogue)) || this.watched.exact;
  }

  /** Runs until `stop`, or until the whole watch ends. Further calls do nothing. */
  start(): void {
    if (this.#stage !== 'started') this.#run().catch(this.#fleet.fail);
    this.#stage = 'started';
  }

  stop(): void {
    this.#life.abort();
  }

  /** The catalogue of a hidden cluster may yet show that the user has the right. The reader is told nothing. */
  learnCatalogue(onLearned: () => void): void {
    if (this.#stage !== 'new') return;
    this.#stage = 'hidden';
    if (!this.knownCatalogue) this.#discoverUntilKnown().then(onLearned, this.#fleet.fail);
  }

  async #discoverUntilKnown(): Promise<void> {
    const { clock } = this.watched;
    const { signal } = this.#life;
    for (let failures = 1; !signal.aborted && !this.knownCatalogue; failures++)
      await this.#discover().catch(() => sleep(clock, backoffMs(reflectorBackoff, failures), signal));
  }

  async #run(): Promise<void> {
    const { member, clock } = this.watched;
    const { signal } = this.#life;
    for (let failures = 0, mustDiscover = false; !signal.aborted;) {
      try {
        await this.#syncFeeds(mustDiscover);
        failures = 0;
        await this.#untilOutdated();
        mustDiscover = true;
      } catch (error) {
        if (signal.aborted) return;
        if (hasCode(error, 'Forbidden')) this.#stopFeedsExcept([]);
        // Feeds that are running report their own faults.
        if (this.#running.size === 0)
          await this.#send({ type: 'down', cluster: member.name, fault: faultOf(error) });
        await sleep(clock, retryDelayMs(error, ++failures), signal);
      }
    }
  }

  /** Brings the running feeds in line with what the query means in this cluster now. */
  async #syncFeeds(mustDiscover: boolean): Promise<void> {
    const { targets, fieldSelector } = this.#fleet.query;
    const catalogue = await this.#authorizedCatalogue(mustDiscover);
    const wanted = new Map<string, WantedFeed>();
    const unserved: string[] = [];
    for (const target of targets) {
      const resources = resolveTarget(catalogue, target.resource);
      if (resources.length === 0) {
        proveUnserved(catalogue, target.resource, this.#fleet.meaningsElsewhere(target.resource));
        unserved.push(target.resource);
      }
      for (const resource of resources) {
        await this.#rights.require(target, resource);
        const kind = qualifiedName(resource);
        if (target.names.length === 0) wanted.set(kind, { key: kind, resource, fieldSelector });
        for (const name of target.names) {
          const key = `${kind}/${name}`;
          wanted.set(key, { key, resource, fieldSelector: `metadata.name=${escapeFieldValue(name)}` });
        }
      }
    }

    const feeds = [...wanted.values()].map(({ key, resource }) => ({ key, resource }));
    this.#stopFeedsExcept(feeds);
    const { failedGroups } = catalogue;
    const ambiguous = targets.flatMap(({ resource }) => findAmbiguity(catalogue, resource) ?? []);
    const cluster = this.watched.member.name;
    await this.#send({ type: 'feeds', cluster, feeds, unserved, failedGroups, ambiguous });
    for (const feed of wanted.values()) if (!this.#running.has(runningKey(feed))) this.#startFeed(feed);
  }

  async #authorizedCatalogue(mustDiscover: boolean): Promise<Catalogue> {
    try {
      return (!mustDiscover && this.#isSettled && this.knownCatalogue) || (await this.#discover());
    } finally {
      // A refusal replaces any other error, since whoever may not read a cluster must not learn of its health.
      await this.#rights.requireVisible(this.knownCatalogue);
    }
  }

  async #discover(): Promise<Catalogue> {
    if (this.#fleet.known) return this.#fleet.known;
    const { member, clock } = this.watched;
    const { timeoutMs } = this.#fleet.query;
    using scope = timeoutScope(clock, timeoutMs, this.#life.signal);
    return await member.catalogue(timeoutMs, scope.signal);
  }

  /** It is false for a category, which a CRD may join, and for a resource that is not served yet. */
  get #isSettled(): boolean {
    const catalogue = this.knownCatalogue;
    return this.#fleet.query.targets.every(
      ({ resource }) => catalogue && resolveResource(catalogue, resource),
    );
  }

  async #untilOutdated(): Promise<void> {
    using scope = new Scope(this.#life.signal);
    this.#vanished.listen(() => scope.abort(), scope.signal);
    if (!this.#isSettled) await sleep(this.watched.clock, backoffMs(slowBackoff, 0), scope.signal);
    else if (!scope.signal.aborted) await once(scope.signal, 'abort');
  }

  #startFeed(feed: WantedFeed): void {
    const { key, resource, fieldSelector } = feed;
    const { watched } = this;
    const { query, encoder, output, fanOut, fail } = this.#fleet;
    const scope = new Scope(this.#life.signal);
    const { signal } = scope;
    this.#running.set(runningKey(feed), scope);
    const resourceVersion = this.#versions.get(key);
    this.#versions.delete(key);

    const { namespace, labelSelector, table, detail, timeoutMs } = query;
    const { renewMs } = encoder;
    const request = { resource, namespace, labelSelector, fieldSelector, table, detail, timeoutMs, renewMs };
    const delay = (failure: Failure, failures: number): number => {
      if (failure.error.code === 'NotFound') this.#vanished.notify();
      return encoder.retryDelayMs?.(failure) ?? retryDelayMs(failure.error, failures);
    };
    const { member, clock } = watched;
    const admitList = (): Promise<Disposable> => fanOut.acquire(clock);
    const reflector = new Reflector({ member, request, resourceVersion, admitList, delay, clock, signal });
    encoder.encode({ watched, key, request, reflector, signal }, output).catch((error: unknown) => {
      if (!signal.aborted) fail(error);
    });
  }

  #stopFeedsExcept(feeds: Feed[]): void {
    const kept = new Set(feeds.map(runningKey));
    for (const [key, scope] of this.#running) {
      if (kept.has(key)) continue;
      scope.abort();
      this.#running.delete(key);
    }
  }

  #send(event: ControlEvent): Promise<void> {
    this.#life.signal.throwIfAborted();
    return this.#fleet.output.send(event);
  }
}

/** A feed starts again when the cluster comes to prefer another version of its resource. */
function runningKey({ key, resource }: Feed): string {
  return `${resource.version} ${key}`;
}

function retryDelayMs(error: unknown, failures: number): number {
  const isLasting =
    hasCode(error, 'ContextLoginFailed') ||
    (failures > startingRefusals && hasCode(error, 'Forbidden', 'BadRequest', 'DiscoveryFailed', 'NotFound'));
  return backoffMs(isLasting ? slowBackoff : reflectorBackoff, failures);
}
