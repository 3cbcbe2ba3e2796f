import { createHash } from 'node:crypto';
import { type Manifest, placementLabel } from '../../../../shared/api/placement.ts';
import { sleep } from '../../../../shared/base/clock.ts';
import { FedError, hasCode } from '../../../../shared/base/errors.ts';
import { stringifyJson } from '../../../../shared/base/json.ts';
import { Scope } from '../../../../shared/base/scope.ts';
import {
  outcomeOf,
  type Readiness,
  readinessOf,
  readyAnnotation,
  runsOldPods,
} from '../../../../shared/kube/readiness.ts';
import type { ApiResource } from '../../../../shared/member/catalogue.ts';
import { followList, retryPauseMs } from '../../../../shared/member/follow-list.ts';
import { type Change, unpackPage } from '../../../../shared/member/page.ts';
import { isOlder } from '../../../../shared/member/resource-version.ts';
import { limitList } from '../../../../shared/member/wrappers.ts';
import { marksOf, type Version, versionAnnotations } from '../../../../shared/placement/render.ts';
import { type Kind, runsOnce } from '../../../../shared/placement/workloads.ts';
import type { MemberClient } from './member-client.ts';

type Address = Pick<AppliedObject, 'namespace' | 'name'>;

/** What a member refuses or does not serve changes only when somebody acts there. */
const refusedPauseMs = 10_000;

export type CacheState =
  | { type: 'loading' }
  | { type: 'live'; resource: ApiResource }
  /** The member can hold no such object. */
  | { type: 'unserved'; message: string }
  | { type: 'lost'; error: FedError };

/** Our copies of one kind in one member, for all Placements that use it. */
export class CopyCache {
  /** The UIDs of those Placements. */
  readonly users = new Set<string>();
  readonly kind: Kind;
  readonly life: Scope;
  state: CacheState = { type: 'loading' };
  readonly #site: MemberClient;
  readonly #namespace: string | undefined;
  readonly #byName = new Map<string, AppliedObject>();
  readonly #byOwner = new Map<string, Set<AppliedObject>>();
  /** By owner: the last state of each Job and Pod that was deleted since the owner last asked. */
  readonly #deletedRuns = new Map<string, AppliedObject[]>();
  #hasStatus: boolean | undefined;
  #seenVersion = '0';

  /** Without a namespace, it covers all. */
  constructor(site: MemberClient, namespace: string | undefined, kind: Kind) {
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

  get({ namespace, name }: Address): AppliedObject | undefined {
    return this.#byName.get(`${namespace}/${name}`);
  }

  ownedBy(uid: string, namespace: string): AppliedObject[] {
    return [...(this.#byOwner.get(uid) ?? [])].filter((copy) => copy.namespace === namespace);
  }

  /** Takes the answer to a request of ours, unless the watch is past it. */
  learn(copy: AppliedObject): void {
    if (isOlder(this.#seenVersion, copy.resourceVersion)) this.#store(copy, copy);
  }

  /** A finalizer may hold it, so only the watch says when it is gone. */
  markDeleted(copy: AppliedObject): void {
    const known = this.get(copy);
    if (known && known.uid === copy.uid) this.#store(copy, { ...known, isTerminating: true });
  }

  takeDeletedRuns(owner: string): AppliedObject[] {
    const copies = this.#deletedRuns.get(owner) ?? [];
    this.#deletedRuns.delete(owner);
    return copies;
  }

  copyOf(object: unknown): AppliedObject {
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
      renewMs: entry.health.timers.watchRoundMs,
    } as const;
    let chunks: Uint8Array[] = [];
    let listed: AppliedObject[] = [];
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

  #replace(copies: AppliedObject[], resource: ApiResource): void {
    this.#byName.clear();
    this.#byOwner.clear();
    for (const copy of copies) this.#store(copy, copy);
    this.#enter({ type: 'live', resource });
  }

  #store(address: Address, copy: AppliedObject | undefined): void {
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
    this.#byOwner.set(copy.owner, (this.#byOwner.get(copy.owner) ?? new Set<AppliedObject>()).add(copy));
    this.#site.noteChangedCopy(copy.owner);
  }

  #enter(state: CacheState): void {
    const old = this.state;
    if (old.type === 'lost' && state.type === 'lost' && old.error.code === state.error.code) return;
    if (old.type === 'unserved' && state.type === 'unserved') return;
    this.state = state;
    for (const uid of this.users) this.#site.wake(uid);
  }
}

export interface MemberObject extends Manifest {
  status?: { readyReplicas?: unknown };
}

/** All that the hub keeps of an object in a member. */
export interface AppliedObject {
  namespace: string;
  name: string;
  uid?: string;
  resourceVersion: string;
  /** The UID of its Placement, if we made it. */
  owner?: string;
  /** Of the manifest that it was written from. */
  hash?: string;
  version: Version;
  /** For `parseKinds`. */
  kinds?: string;
  /** Of everything that a manifest can set. */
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
export function copyOf(object: MemberObject, hasStatus?: boolean): AppliedObject {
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
    fingerprint: createHash('sha256')
      .update(stringifyJson([uid, labels, annotations, fields]))
      .digest('base64'),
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
