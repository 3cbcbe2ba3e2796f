/**
 * What the hub knows of the copies in a member. One reflector for each kind lists and watches the objects that have a
 * Placement's label, and keeps a small record of each. A cache is `live` only while its watch has run unbroken since
 * its list, since nothing may be decided from a watch that is catching up.
 */
import { hash } from 'node:crypto';
import { type Manifest, placementLabel } from '../../../../shared/api/placement.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { stringifyJson } from '../../../../shared/base/json.ts';
import { Scope } from '../../../../shared/base/runtime.ts';
import type { WorkQueue } from '../../../../shared/base/work-queue.ts';
import type { Readiness } from '../../../../shared/kube/live-object.ts';
import { readinessOf, readyAnnotation } from '../../../../shared/kube/readiness.ts';
import { outcomeOf, runsOldPods } from '../../../../shared/kube/workload-readiness.ts';
import type { ApiResource } from '../../../../shared/member/member.ts';
import { type Change, unpackPage } from '../../../../shared/member/page.ts';
import { Reflector } from '../../../../shared/member/reflector.ts';
import { isOlder } from '../../../../shared/member/resource-version.ts';
import type { PendingList } from '../../../../shared/member/store.ts';
import { limitList } from '../../../../shared/member/wrappers.ts';
import { marksOf, type PlacementMarks, versionAnnotations } from '../../../../shared/placement/render.ts';
import { type Kind, runsOnce } from '../../../../shared/placement/workloads.ts';
import type { MemberClient } from './member-client.ts';
import { memberTimeoutMs, refusedKindRetryMs } from './timing.ts';

/** The caches of one member, shared by all Placements of this replica. A change in one queues its Placement. */
export class MemberCaches {
  readonly client: MemberClient;
  readonly queue: Pick<WorkQueue, 'add' | 'addAfter'>;
  /** The Placements that are writing here. The end of their writes queues them, so each changed copy need not. */
  readonly writers = new Set<string>();
  readonly #caches = new Map<string, KindCache>();
  readonly #forbiddenClusterWide = new Set<string>();

  constructor(client: MemberClient, queue: MemberCaches['queue']) {
    this.client = client;
    this.queue = queue;
  }

  /**
   * The cache runs until the last Placement releases it. It covers all namespaces where the member allows that, since a
   * tunnel has only so many streams, and users' reads need them.
   */
  acquire(namespace: string, kind: Kind, placementUid: string): KindCache {
    const type = `${kind.apiVersion}/${kind.kind}`;
    const state = this.#caches.get(type)?.state;
    if (state?.type === 'lost' && state.error.code === 'Forbidden') this.#forbiddenClusterWide.add(type);
    const only = this.#forbiddenClusterWide.has(type) ? namespace : undefined;
    const key = only === undefined ? type : `${type} in ${only}`;
    let cache = this.#caches.get(key);
    if (!cache) {
      this.#caches.set(key, (cache = new KindCache(this, only, kind)));
      cache.life.signal.addEventListener('abort', () => this.#caches.delete(key));
    }
    cache.users.add(placementUid);
    return cache;
  }
}

type CacheState =
  | { type: 'loading' }
  | { type: 'live'; resource: ApiResource }
  /** `unserved` means that the member can hold no such object. */
  | { type: 'unserved' | 'lost'; error: FedError };

export class KindCache {
  /** The UIDs of the Placements that have acquired it. */
  readonly users = new Set<string>();
  readonly kind: Kind;
  readonly life: Scope;
  state: CacheState = { type: 'loading' };
  readonly #member: MemberCaches;
  readonly #byName = new Map<string, AppliedObject>();
  readonly #byOwner = new Map<string, Set<AppliedObject>>();
  /** The last state of each Job and Pod that was deleted since its owner last asked, by owner. */
  readonly #deletedRuns = new Map<string, AppliedObject[]>();
  #hasStatus: boolean | undefined;
  #seenVersion = '0';

  /** Without a namespace, the cache covers all of them. */
  constructor(member: MemberCaches, namespace: string | undefined, kind: Kind) {
    this.#member = member;
    this.kind = kind;
    this.life = new Scope(member.client.life.signal);
    // It rejects only when its life ends. A write that still holds the cache must not find it live.
    this.#reflect(namespace).catch((error: FedError) => this.#setState({ type: 'lost', error }));
  }

  release(placementUid: string): void {
    this.users.delete(placementUid);
    this.#deletedRuns.delete(placementUid);
    if (this.users.size === 0) this.life.abort();
  }

  get({ namespace, name }: Pick<AppliedObject, 'namespace' | 'name'>): AppliedObject | undefined {
    return this.#byName.get(`${namespace}/${name}`);
  }

  ownedBy(uid: string, namespace: string): AppliedObject[] {
    return [...(this.#byOwner.get(uid) ?? [])].filter((copy) => copy.namespace === namespace);
  }

  /** Stores the answer to a write of ours, unless the watch is already past it. */
  recordWrite(copy: AppliedObject): void {
    if (isOlder(this.#seenVersion, copy.resourceVersion)) this.#set(copy);
  }

  /** A finalizer may hold the object, so only the watch says when it is gone. */
  markDeleted(copy: AppliedObject): void {
    const known = this.get(copy);
    if (known && known.uid === copy.uid) this.#set({ ...known, isTerminating: true });
  }

  takeDeletedRuns(owner: string): AppliedObject[] {
    const copies = this.#deletedRuns.get(owner) ?? [];
    this.#deletedRuns.delete(owner);
    return copies;
  }

  summarize(object: unknown): AppliedObject {
    return summarize(object as MemberObject, this.#hasStatus);
  }

  #reflect(namespace: string | undefined): Promise<void> {
    const { client } = this.#member;
    let resource: ApiResource;
    const reflector = new Reflector({
      member: limitList(client.entry.member),
      request: async () => ({
        resource: (resource = await this.#resolve()),
        namespace,
        labelSelector: placementLabel,
        table: false,
        detail: 'object',
        timeoutMs: memberTimeoutMs,
        renewMs: client.entry.health.timers.watchRoundMs,
      }),
      restartsOn: () => true,
      delay: ({ error }) =>
        error instanceof UnservedKind || error.code === 'Forbidden' ? refusedKindRetryMs : undefined,
      clock: client.clock,
      signal: this.life.signal,
    });
    return reflector.run({
      replace: () => this.#replace(resource),
      apply: (changes, resourceVersion) => this.#apply(unpackPage<Change>(changes).rows, resourceVersion),
      synced: (resourceVersion) => void (this.#seenVersion = resourceVersion),
      lost: ({ error }) =>
        this.#setState({ type: error instanceof UnservedKind ? 'unserved' : 'lost', error }),
    });
  }

  async #resolve(): Promise<ApiResource> {
    const { client } = this.#member;
    const { kind, state } = this;
    const resource = await client.resolve(kind, state.type === 'lost' && state.error.code === 'NotFound');
    if (!resource?.namespaced) {
      const why = resource ? 'is not namespaced, so it cannot be placed' : 'is not served there';
      throw new UnservedKind('NotFound', `${kind.kind} of ${kind.apiVersion} ${why}`);
    }
    // Only a custom resource's readiness depends on whether it has a status subresource.
    if (resource.group.includes('.')) this.#hasStatus = await client.hasStatus(resource);
    return resource;
  }

  #replace(resource: ApiResource): PendingList {
    // The member may have been restored, so nothing is decided from the copies that it had before.
    if (this.state.type === 'live') this.#setState({ type: 'loading' });
    const listed: AppliedObject[] = [];
    return {
      add: (page) => {
        for (const { object } of unpackPage(page).rows) listed.push(this.summarize(object));
      },
      commit: (resourceVersion) => {
        this.#seenVersion = resourceVersion;
        this.#byName.clear();
        this.#byOwner.clear();
        for (const copy of listed) this.#set(copy);
        this.#setState({ type: 'live', resource });
      },
    };
  }

  #apply(changes: Change[], resourceVersion: string): void {
    this.#seenVersion = resourceVersion;
    for (const { change, object } of changes) {
      const copy = this.summarize(object);
      if (Number(copy.resourceVersion) < Number(this.get(copy)?.resourceVersion)) continue;
      const { owner = '' } = copy;
      if (change === 'DELETED' && copy.outcome && this.users.has(owner))
        this.#deletedRuns.set(owner, [...this.takeDeletedRuns(owner), copy]);
      this.#set(copy, change === 'DELETED');
    }
  }

  #set(copy: AppliedObject, isGone = false): void {
    const name = `${copy.namespace}/${copy.name}`;
    const old = this.get(copy);
    this.#byName.delete(name);
    if (old?.owner) {
      const owned = this.#byOwner.get(old.owner);
      owned?.delete(old);
      if (owned?.size === 0) this.#byOwner.delete(old.owner);
      this.#enqueueOwner(old.owner);
    }
    if (isGone || !copy.owner) return;
    this.#byName.set(name, copy);
    this.#byOwner.set(copy.owner, (this.#byOwner.get(copy.owner) ?? new Set<AppliedObject>()).add(copy));
    this.#enqueueOwner(copy.owner);
  }

  #enqueueOwner(uid: string): void {
    if (!this.#member.writers.has(uid)) this.#member.queue.add(uid);
  }

  #setState(state: CacheState): void {
    const old = this.state;
    if ('error' in old && 'error' in state && old.type === state.type && old.error.code === state.error.code)
      return;
    this.state = state;
    for (const uid of this.users) this.#member.queue.add(uid);
  }
}

/** The member has no namespaced resource of a kind. */
class UnservedKind extends FedError {}

interface MemberObject extends Manifest {
  status?: { readyReplicas?: unknown };
}

/** The hub's record of a copy in a member. The object itself is not kept. */
export interface AppliedObject extends PlacementMarks {
  namespace: string;
  name: string;
  uid?: string;
  resourceVersion: string;
  /** A hash of everything that a manifest can set. */
  fingerprint: string;
  isTerminating: boolean;
  replicas?: number;
  readyReplicas: number;
  readiness: Readiness;
  runsOldPods: boolean;
  /** How a Job or a Pod has ended. */
  outcome?: 'Succeeded' | 'Failed';
}

/** `hasStatus` says whether the kind has a status subresource. */
export function summarize(object: MemberObject, hasStatus?: boolean): AppliedObject {
  const { metadata, status, ...content } = object;
  const { namespace = '', name, uid, resourceVersion = '', labels } = metadata;
  const annotations = Object.entries(metadata.annotations ?? {}).filter(
    ([key]) => !versionAnnotations.includes(key),
  );
  const fields = Object.entries(content).sort(([a], [b]) => (a < b ? -1 : 1));
  return {
    namespace,
    name,
    uid,
    resourceVersion,
    ...marksOf(object),
    fingerprint: hash('sha256', stringifyJson([uid, labels, annotations, fields]), 'base64'),
    isTerminating: metadata.deletionTimestamp !== undefined,
    replicas: countOf(object.spec?.replicas),
    readyReplicas: countOf(status?.readyReplicas) ?? 0,
    readiness: readinessOf(runsOnce(object) ? undeclared(object) : object, { hasStatus }),
    runsOldPods: runsOldPods(object),
    outcome: runsOnce(object) ? outcomeOf(object) : undefined,
  };
}

const countOf = (value: unknown): number | undefined =>
  typeof value === 'number' && Number.isSafeInteger(value) ? value : undefined;

/** A run is not applied again when its declared readiness changes, so only the manifest's declaration counts. */
function undeclared(object: MemberObject): MemberObject {
  const { [readyAnnotation]: _, ...annotations } = object.metadata.annotations ?? {};
  return { ...object, metadata: { ...object.metadata, annotations } };
}
