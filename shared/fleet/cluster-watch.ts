import { sleep } from '../base/clock.ts';
import { formatSeconds } from '../base/duration.ts';
import { FedError, hasCode } from '../base/errors.ts';
import { Notifier } from '../base/notifier.ts';
import { Scope } from '../base/scope.ts';
import type { Catalogue } from '../member/catalogue.ts';
import { followList, retryPauseMs } from '../member/follow-list.ts';
import { findAmbiguity, qualifiedName, resolveResource, resolveTarget } from '../member/resolve-resource.ts';
import { proveUnserved } from './absence.ts';
import { ClusterRights } from './authorizer.ts';
import type { FleetRead } from './cluster-read.ts';
import { faultOf, type WatchedMember } from './watch-encoder.ts';
import type { Feed, FleetWatchEvent } from './watch-events.ts';

/** A round of a member's watch. Its dead connection is noticed 4 s after one. */
const renewMs = 10_000;
/** For what only a person mends: a right, a login (whose program may open a browser), a CRD to install. */
const slowRetryMs = 30_000;
/** An API server that is starting refuses everybody for a moment, so this many in a row are retried quickly. */
const startingRefusals = 3;

/** What the clusters' shares of one watch have in common. */
export interface FleetWatch extends Omit<FleetRead, 'send' | 'clock'> {
  send(event: FleetWatchEvent): Promise<void>;
  fail(error: unknown): void;
}

type Wanted = Feed & { fieldSelector: string | undefined };

/** One cluster's share of a fleet watch: resolve the names, check the user's rights, and follow each list. */
export class ClusterWatch {
  readonly watched: WatchedMember;
  readonly #fleet: FleetWatch;
  readonly #life: Scope;
  readonly #rights: ClusterRights;
  /** The reader's versions, each good for the first start of its feed. */
  readonly #versions: Map<string, string>;
  readonly #running = new Map<string, Scope>();
  /** Notified when a feed finds that its resource is no longer served. */
  readonly #vanished = new Notifier();

  constructor(watched: WatchedMember, versions: Map<string, string>, fleet: FleetWatch) {
    this.watched = watched;
    this.#versions = versions;
    this.#fleet = fleet;
    this.#life = new Scope(fleet.signal);
    this.#rights = new ClusterRights(watched.member, fleet, 'watch');
  }

  async isShown(): Promise<boolean> {
    return !(await this.#rights.checkVisible()) || this.watched.exact;
  }

  /** For a hidden cluster, whose catalogue may yet show that the user has the right. Tells the reader nothing. */
  async learnCatalogue(): Promise<void> {
    const { member, clock } = this.watched;
    const { signal } = this.#life;
    for (let failures = 1; !signal.aborted && !member.knownCatalogue; failures++) {
      await this.#discover().catch(() => sleep(clock, retryPauseMs(failures), signal));
    }
  }

  /** Ends with `stop`, or with the whole watch. */
  async run(): Promise<void> {
    const { member, clock } = this.watched;
    const { signal } = this.#life;
    for (let failures = 0, mustDiscover = false; !signal.aborted;) {
      try {
        await this.#arrange(mustDiscover);
        failures = 0;
        await this.#untilOutdated();
        mustDiscover = true;
      } catch (error) {
        if (signal.aborted) return;
        if (hasCode(error, 'Forbidden')) this.#stopFeeds(new Set());
        // Feeds that run report their own faults.
        if (this.#running.size === 0)
          await this.#send({ type: 'down', cluster: member.name, fault: faultOf(error) });
        await sleep(clock, pauseAfter(error, ++failures), signal);
      }
    }
  }

  stop(): void {
    this.#life.abort();
  }

  /** False for a category, which a CRD may join, and for what is not served yet. */
  get #isSettled(): boolean {
    const catalogue = this.watched.member.knownCatalogue;
    return this.#fleet.query.targets.every(
      ({ resource }) => catalogue && resolveResource(catalogue, resource),
    );
  }

  async #discover(): Promise<Catalogue> {
    const { member, clock } = this.watched;
    const { timeoutMs } = this.#fleet.query;
    const late = (): string => `no progress for ${formatSeconds(timeoutMs)}; --timeout waits longer`;
    using scope = new Scope(this.#life.signal).setDeadline(clock, timeoutMs, late);
    return await member.catalogue(timeoutMs, scope.signal);
  }

  /** Brings the running feeds in line with what the query means in this cluster now. */
  async #arrange(mustDiscover: boolean): Promise<void> {
    const { member } = this.watched;
    const { query } = this.#fleet;
    const known = !mustDiscover && this.#isSettled ? member.knownCatalogue : undefined;
    const catalogue =
      known ??
      (await this.#discover().catch(async (error: unknown) => {
        // Whoever may not read a cluster does not learn of its health either.
        throw (await this.#rights.checkVisible()) ?? error;
      }));
    const refusal = await this.#rights.checkVisible();
    if (refusal) throw refusal;

    const wanted = new Map<string, Wanted>();
    const unserved: string[] = [];
    for (const target of query.targets) {
      const resources = resolveTarget(catalogue, target.resource);
      if (resources.length === 0) {
        proveUnserved(catalogue, target.resource, this.#fleet.meaningsElsewhere(target.resource));
        unserved.push(target.resource);
      }
      for (const resource of resources) {
        await this.#rights.require(target, resource);
        const kind = qualifiedName(resource);
        if (target.names.length === 0)
          wanted.set(kind, { key: kind, resource, fieldSelector: query.fieldSelector });
        for (const name of target.names) {
          const fieldSelector = `metadata.name=${name.replaceAll(/[\\,=]/g, '\\$&')}`;
          wanted.set(`${kind}/${name}`, { key: `${kind}/${name}`, resource, fieldSelector });
        }
      }
    }

    this.#stopFeeds(new Set([...wanted.values()].map(runningKey)));
    const feeds = [...wanted.values()].map(({ key, resource }) => ({ key, resource }));
    const { failedGroups } = catalogue;
    const ambiguous = query.targets.flatMap(({ resource }) => findAmbiguity(catalogue, resource) ?? []);
    await this.#send({ type: 'feeds', cluster: member.name, feeds, unserved, failedGroups, ambiguous });
    for (const feed of wanted.values()) {
      if (this.#running.has(runningKey(feed))) continue;
      const scope = new Scope(this.#life.signal);
      this.#running.set(runningKey(feed), scope);
      this.#follow(feed, scope.signal).catch((error: unknown) => {
        if (!scope.signal.aborted) this.#fleet.fail(error);
      });
    }
  }

  #stopFeeds(kept: Set<string>): void {
    for (const [key, scope] of this.#running) {
      if (kept.has(key)) continue;
      scope.abort();
      this.#running.delete(key);
    }
  }

  async #untilOutdated(): Promise<void> {
    using scope = new Scope(this.#life.signal);
    this.#vanished.listen(() => scope.abort(), scope.signal);
    if (this.#isSettled) await new Promise((resolve) => whenAborted(scope.signal, resolve));
    else await sleep(this.watched.clock, slowRetryMs, scope.signal);
  }

  async #follow({ key, resource, fieldSelector }: Wanted, signal: AbortSignal): Promise<void> {
    const { member, clock } = this.watched;
    const { namespace, labelSelector, table, detail, timeoutMs } = this.#fleet.query;
    const resourceVersion = this.#versions.get(key);
    this.#versions.delete(key);
    const options = { namespace, labelSelector, fieldSelector, table, detail, timeoutMs };
    const request = { ...options, resource, resourceVersion, renewMs };
    const from = { cluster: member.name, feed: key };
    let lastError: FedError | undefined;
    const pause = (failures: number): Promise<void> => sleep(clock, pauseAfter(lastError, failures), signal);
    for await (const event of followList({ member, request, clock, signal, pause })) {
      signal.throwIfAborted();
      if (event.type !== 'lost') {
        await this.#send({ ...event, ...from });
        continue;
      }
      lastError = event.error;
      await this.#send({ type: 'lost', fault: faultOf(lastError), canResume: event.canResume, ...from });
      if (lastError.code === 'NotFound') this.#vanished.notify();
    }
  }

  #send(event: FleetWatchEvent): Promise<void> {
    this.#life.signal.throwIfAborted();
    return this.#fleet.send(event);
  }
}

function whenAborted(signal: AbortSignal, call: (event?: Event) => void): void {
  if (signal.aborted) call();
  else signal.addEventListener('abort', call, { once: true });
}

function runningKey({ key, resource }: Feed): string {
  return `${resource.version} ${key}`;
}

function pauseAfter(error: unknown, failures: number): number {
  const isLasting =
    hasCode(error, 'ContextLoginFailed') ||
    (failures > startingRefusals && hasCode(error, 'Forbidden', 'BadRequest', 'DiscoveryFailed', 'NotFound'));
  return isLasting ? slowRetryMs : retryPauseMs(failures);
}
