import { placementLabel } from '../../../shared/api/placement.ts';
import { FedError, hasCode } from '../../../shared/fed-error.ts';
import type { ApiResource } from '../../../shared/member/catalogue.ts';
import { followList, retryPauseMs } from '../../../shared/member/follow-list.ts';
import { type Change, unpackPage } from '../../../shared/member/page.ts';
import { isOlder } from '../../../shared/member/resource-version.ts';
import type { Kind } from '../../../shared/placement/render.ts';
import { sleep } from '../../../shared/time/clock.ts';
import { Scope } from '../../../shared/time/scope.ts';
import { limitList } from '../limit-list.ts';
import { type Copy, copyOf, type MemberObject } from './copy.ts';
import type { Site } from './site.ts';

type Address = Pick<Copy, 'namespace' | 'name'>;

/** What a member refuses or does not serve changes only when somebody acts there. */
const refusedPauseMs = 10_000;

export type WatchState =
  | { type: 'loading' }
  | { type: 'live'; resource: ApiResource }
  /** The member can hold no such object. */
  | { type: 'unserved'; message: string }
  | { type: 'lost'; error: FedError };

/** Our copies of one kind in one member, for all Placements that use it. */
export class CopyWatch {
  /** The UIDs of those Placements. */
  readonly users = new Set<string>();
  readonly kind: Kind;
  readonly life: Scope;
  state: WatchState = { type: 'loading' };
  readonly #site: Site;
  readonly #namespace: string | undefined;
  readonly #byName = new Map<string, Copy>();
  readonly #byOwner = new Map<string, Set<Copy>>();
  /** By owner: the last state of each Job and Pod that was deleted since the owner last asked. */
  readonly #deletedRuns = new Map<string, Copy[]>();
  #hasStatus: boolean | undefined;
  #seenVersion = '0';

  /** Without a namespace, it covers all. */
  constructor(site: Site, namespace: string | undefined, kind: Kind) {
    this.#site = site;
    this.#namespace = namespace;
    this.kind = kind;
    this.life = new Scope(site.life.signal);
    void this.#run();
  }

  leave(user: string): void {
    this.users.delete(user);
    this.#deletedRuns.delete(user);
    if (this.users.size === 0) this.life.abort();
  }

  get({ namespace, name }: Address): Copy | undefined {
    return this.#byName.get(`${namespace}/${name}`);
  }

  ownedBy(uid: string, namespace: string): Copy[] {
    return [...(this.#byOwner.get(uid) ?? [])].filter((copy) => copy.namespace === namespace);
  }

  /** Takes the answer to a request of ours, unless the watch is past it. */
  learn(copy: Copy): void {
    if (isOlder(this.#seenVersion, copy.resourceVersion)) this.#store(copy, copy);
  }

  /** A finalizer may hold it, so only the watch says when it is gone. */
  markDeleted(copy: Copy): void {
    const known = this.get(copy);
    if (known && known.uid === copy.uid) this.#store(copy, { ...known, isTerminating: true });
  }

  takeDeletedRuns(owner: string): Copy[] {
    const copies = this.#deletedRuns.get(owner) ?? [];
    this.#deletedRuns.delete(owner);
    return copies;
  }

  copyOf(object: unknown): Copy {
    return copyOf(object as MemberObject, this.#hasStatus);
  }

  async #run(): Promise<void> {
    const { signal } = this.life;
    for (let failures = 1; !signal.aborted; failures++) {
      try {
        const mayBeGone = this.state.type === 'lost' && this.state.error.code === 'NotFound';
        const resource = await this.#site.resolve(this.kind, mayBeGone);
        if (resource?.namespaced) await this.#follow(resource, () => (failures = 0));
        const why = resource ? 'is not namespaced, so it cannot be placed' : 'is not served there';
        this.#enter({ type: 'unserved', message: `${this.kind.kind} of ${this.kind.apiVersion} ${why}` });
      } catch (error) {
        this.#enter({ type: 'lost', error: FedError.from(error) });
      }
      const { state } = this;
      const isRefused = state.type !== 'lost' || hasCode(state.error, 'Forbidden');
      await sleep(this.#site.clock, isRefused ? refusedPauseMs : retryPauseMs(failures), signal);
    }
  }

  /** Ends only with an error. It is never resumed, as nothing may be decided from a watch that is catching up. */
  async #follow(resource: ApiResource, onSynced: () => void): Promise<void> {
    const { entry, clock } = this.#site;
    // Only a custom resource's readiness depends on it.
    if (resource.group.includes('.')) this.#hasStatus = await this.#site.hasStatus(resource);
    const request = {
      resource,
      namespace: this.#namespace,
      labelSelector: placementLabel,
      table: false,
      detail: 'object',
      timeoutMs: this.#site.timeoutMs,
      renewMs: entry.cluster.timers.watchRoundMs,
    } as const;
    let chunks: Uint8Array[] = [];
    let listed: Copy[] = [];
    for await (const event of followList({
      member: limitList(entry.member),
      request,
      clock,
      signal: this.life.signal,
    })) {
      if (event.type === 'lost') throw event.error;
      if (event.type === 'listing' || event.type === 'restart') {
        [chunks, listed] = [[], []];
        // The member may have been restored, so nothing is decided from the copies that it had before.
        if (this.state.type === 'live') this.#enter({ type: 'loading' });
      } else if (event.type === 'chunk') chunks.push(event.bytes);
      else if (event.type === 'page') {
        const { rows } = unpackPage(Buffer.concat(chunks.splice(0)));
        for (const { object } of rows) listed.push(this.copyOf(object));
      } else {
        this.#seenVersion = event.resourceVersion;
        if (event.type === 'synced') onSynced();
        else if (event.type === 'changes') this.#change(unpackPage<Change>(event.bytes).rows);
        else this.#replace(listed.splice(0), resource);
      }
    }
  }

  #change(rows: Change[]): void {
    for (const { change, object } of rows) {
      const copy = this.copyOf(object);
      if (Number(copy.resourceVersion) < Number(this.get(copy)?.resourceVersion)) continue;
      const { owner = '' } = copy;
      if (change === 'DELETED' && copy.outcome && this.users.has(owner))
        this.#deletedRuns.set(owner, [...this.takeDeletedRuns(owner), copy]);
      this.#store(copy, change === 'DELETED' ? undefined : copy);
    }
  }

  #replace(copies: Copy[], resource: ApiResource): void {
    this.#byName.clear();
    this.#byOwner.clear();
    for (const copy of copies) this.#store(copy, copy);
    this.#enter({ type: 'live', resource });
  }

  #store(address: Address, copy: Copy | undefined): void {
    const name = `${address.namespace}/${address.name}`;
    const old = this.get(address);
    this.#byName.delete(name);
    if (old?.owner) {
      const owned = this.#byOwner.get(old.owner);
      owned?.delete(old);
      if (owned?.size === 0) this.#byOwner.delete(old.owner);
      this.#site.noteChangedCopy(old.owner);
    }
    if (!copy?.owner) return;
    this.#byName.set(name, copy);
    this.#byOwner.set(copy.owner, (this.#byOwner.get(copy.owner) ?? new Set<Copy>()).add(copy));
    this.#site.noteChangedCopy(copy.owner);
  }

  #enter(state: WatchState): void {
    const old = this.state;
    if (old.type === 'lost' && state.type === 'lost' && old.error.code === state.error.code) return;
    if (old.type === 'unserved' && state.type === 'unserved') return;
    this.state = state;
    for (const uid of this.users) this.#site.wake(uid);
  }
}
