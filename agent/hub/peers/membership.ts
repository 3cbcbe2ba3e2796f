import { hash } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { LRUCache } from 'lru-cache';
import { FedError, hasCode, ignoring } from '../../../shared/base/errors.ts';
import { type Backoff, backoffMs } from '../../../shared/base/retry.ts';
import { Notifier, outcomeLogger, type Runtime, Scope, sleep } from '../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { startInformer } from '../../../shared/kube/informer.ts';
import { decodeLease } from '../../../shared/kube/lease.ts';
import type { Lease } from '../../../shared/kube/objects.ts';
import {
  leaseOf,
  leasesOf,
  listReplicas,
  renewEveryMs,
  type Replica,
  replicaOf,
  steadyMs,
  termMs,
  trustMs,
} from './replica.ts';

/** A failed renewal is retried at least four times in each period, so that a short outage costs no Lease. */
const renewalBackoff: Backoff = { initialMs: renewEveryMs / 4, maxMs: renewEveryMs / 4 };

/**
 * The hub's replicas: exactly those that have a Lease. A replica leaves only by the deletion of its Lease, so all come
 * to agree on the membership, and it stands still while the control plane is away.
 */
export class Membership {
  /** Notified when the membership changes, and when our own Lease is renewed after a lapse. */
  readonly changes = new Notifier();
  self: Replica;
  replicas: readonly Replica[] = [];
  /** When our Lease was last renewed. */
  renewedAt = -Infinity;
  /** The wall time of the last renewal that we have seen of another process's Lease, or zero if there has been none. */
  attendedUntilMs = 0;
  readonly #api: ApiClient;
  readonly #runtime: Runtime;
  readonly #rankings = new LRUCache<string, Replica[]>({ max: 50_000 });
  /** When we first saw each resource version of the other Leases, on our own clock. */
  #seen = new Map<string | undefined, number>();
  /** When the watch last showed each instance's Lease, on our own clock. */
  readonly #observedAt = new LRUCache<string, number>({ max: 1000 });
  /** Since when our renewals have succeeded without a gap. */
  #steadySince = 0;
  /** Aborting this starts the next renewal round. */
  #wait = new Scope();

  constructor(self: Replica, api: ApiClient, runtime: Runtime) {
    this.self = self;
    this.#api = api;
    this.#runtime = runtime;
  }

  get others(): Replica[] {
    return this.replicas.filter((replica) => !this.isSelf(replica));
  }

  /** Whether our Lease was renewed so recently that no other replica can have deleted it. */
  get holdsLease(): boolean {
    return this.#runtime.clock.now() - this.renewedAt < trustMs;
  }

  /** Whether this replica has ever had its Lease. Until then it has not heard what the others know. */
  get hasJoined(): boolean {
    return this.renewedAt > -Infinity;
  }

  isSelf(replica: Replica | undefined): boolean {
    return replica?.instanceId === this.self.instanceId;
  }

  /** Returns the key's owner, followed by the replicas that would own it next. */
  ranking(key: string): readonly Replica[] {
    let ranking = this.#rankings.get(key);
    if (!ranking) {
      const staying = this.replicas.filter(({ draining }) => !draining);
      this.#rankings.set(key, (ranking = rankReplicas(staying.length > 0 ? staying : this.replicas, key)));
    }
    return ranking;
  }

  owns(key: string): boolean {
    return this.isSelf(this.ranking(key)[0]);
  }

  /** Whether the replica has missed a renewal. It is measured against ours, so a lagging watch makes nobody late. */
  isLate({ instanceId }: Replica): boolean {
    const ownAt = this.#observedAt.get(this.self.instanceId) ?? -Infinity;
    return ownAt - (this.#observedAt.get(instanceId) ?? Infinity) > 1.5 * renewEveryMs;
  }

  /** Whether the replica has been seen to renew its Lease after the time, which proves that it still ran then. */
  hasRenewedSince({ instanceId }: Replica, at: number): boolean {
    return (this.#observedAt.get(instanceId) ?? -Infinity) > at + renewEveryMs / 2;
  }

  /** Watches the Leases, so that any change other than a renewal starts the next renewal round at once. */
  async load(): Promise<void> {
    const observe = (isDeleted: boolean) => (lease: Lease) => {
      const replica = replicaOf(lease);
      if (!replica) return;
      if (!this.isSelf(replica))
        this.attendedUntilMs = Math.max(this.attendedUntilMs, decodeLease(lease).renewedAtMs || 0);
      this.#observedAt.set(replica.instanceId, this.#runtime.clock.now());
      if (this.replicas.some((known) => isDeepStrictEqual(known, replica)) === isDeleted) this.#wait.abort();
    };
    await startInformer(
      leasesOf(this.#api),
      { changed: observe(false), deleted: observe(true) },
      this.#runtime,
    );
  }

  drain(): void {
    this.self = { ...this.self, draining: true };
    this.#wait.abort();
  }

  /**
   * Holds our Lease until the signal aborts. Throws if another process takes our name. Each time that this replica
   * joins, it first learns of the others and waits for `prepare`, so that it takes no share that it knows nothing of.
   */
  async run(prepare: () => Promise<void>, signal: AbortSignal): Promise<void> {
    const { clock, log } = this.#runtime;
    const logOutcome = outcomeLogger(log, "renewing this replica's Lease");
    let lease: Lease | undefined;
    while (!signal.aborted) {
      this.#wait.abort();
      const wait = (this.#wait = new Scope(signal));
      let pauseMs = renewEveryMs;
      try {
        lease = await this.#renew(prepare);
        logOutcome();
      } catch (error) {
        if (hasCode(error, 'NameTaken')) throw error;
        logOutcome(FedError.from(error));
        pauseMs = backoffMs(renewalBackoff, 0);
      }
      await sleep(clock, pauseMs, wait.signal);
    }
    // The last replica leaves its Lease, which tells the next one since when there has been no hub.
    if (lease && this.others.some(({ draining }) => !draining))
      await this.#delete(lease).catch((error: unknown) => logOutcome(FedError.from(error)));
  }

  async #renew(prepare: () => Promise<void>, prepared?: readonly Replica[]): Promise<Lease> {
    const { clock, log } = this.#runtime;
    const { self } = this;
    const startedAt = clock.now();
    using scope = this.#deadline();
    const { signal } = scope;
    const found = await listReplicas(this.#api, signal);
    const own = found.find(({ replica }) => replica.name === self.name);
    const others = found.filter((entry) => entry !== own);
    if (this.replicas.some((replica) => this.isSelf(replica)) && !this.isSelf(own?.replica)) {
      if (own)
        throw new FedError(
          'NameTaken',
          `another hub has started as "${self.name}"; give each its own --name`,
        );
      log.warn('this replica was removed from the membership, and joins it again');
    }
    if (!this.isSelf(own?.replica)) {
      this.#setReplicas(others.map(({ replica }) => replica));
      const { replicas } = this;
      // Another replica may have joined during the wait.
      if (replicas !== prepared) return await prepare().then(() => this.#renew(prepare, replicas));
    }
    const lease = await leasesOf(this.#api).save(leaseOf(self, own?.lease), { signal });

    const now = clock.now();
    // If we could not renew for a while, the others may not have been able to either, so their terms start again.
    if (now - this.renewedAt > steadyMs) this.#steadySince = now;
    const seen = others.map(({ lease: { metadata } }) => metadata.resourceVersion);
    this.#seen = new Map(seen.map((version) => [version, this.#seen.get(version) ?? now]));
    const heldLease = this.holdsLease;
    this.renewedAt = startedAt;
    this.#setReplicas([self, ...others.map(({ replica }) => replica)]);
    if (!heldLease) this.changes.notify();

    for (const other of others) {
      const quietSince = Math.max(
        this.#seen.get(other.lease.metadata.resourceVersion) ?? now,
        this.#steadySince,
      );
      if (startedAt - quietSince < termMs) continue;
      log.warn({ replica: other.replica.name }, "a replica's Lease has expired");
      await this.#delete(other.lease);
      this.#wait.abort();
    }
    return lease;
  }

  /** Deletes the Lease unless it has been renewed since it was read. */
  async #delete({ metadata: { name, resourceVersion } }: Lease): Promise<void> {
    using scope = this.#deadline();
    const options = { preconditions: { resourceVersion }, signal: scope.signal };
    await leasesOf(this.#api).delete(name, options).catch(ignoring('NotFound', 'Conflict'));
  }

  #deadline(): Scope {
    const { clock, signal } = this.#runtime;
    return new Scope(signal).setDeadline(clock, 2 * renewEveryMs, () => 'the control plane does not answer');
  }

  #setReplicas(replicas: Replica[]): void {
    replicas.sort((a, b) => (a.name < b.name ? -1 : 1));
    if (isDeepStrictEqual(replicas, this.replicas)) return;
    this.replicas = replicas;
    this.#rankings.clear();
    const staying = replicas.filter(({ draining }) => !draining).map(({ name }) => name);
    this.#runtime.log.info({ replicas: staying }, 'the replicas have changed');
    this.changes.notify();
  }
}

/** Rendezvous hashing: a replica that comes or goes moves only the keys that it gains or had. */
export function rankReplicas<R extends { name: string }>(replicas: readonly R[], key: string): R[] {
  return replicas
    .map((replica) => ({ replica, score: hash('sha256', `${replica.name}\n${key}`) }))
    .sort((a, b) => (a.score < b.score ? 1 : -1))
    .map(({ replica }) => replica);
}
