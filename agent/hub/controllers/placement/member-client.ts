import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import pLimit from 'p-limit';
import type { Manifest } from '../../../../shared/api/placement.ts';
import { bounded } from '../../../../shared/base/bounded.ts';
import type { Clock } from '../../../../shared/base/clock.ts';
import { formatSeconds } from '../../../../shared/base/duration.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { parseJson, stringifyBody } from '../../../../shared/base/json.ts';
import type { Runtime } from '../../../../shared/base/runtime.ts';
import { Scope } from '../../../../shared/base/scope.ts';
import type { KubeList } from '../../../../shared/kube/objects.ts';
import type { RawRequest } from '../../../../shared/kube/raw-request.ts';
import { succeeded } from '../../../../shared/kube/transport.ts';
import type { ApiResource, Catalogue } from '../../../../shared/member/catalogue.ts';
import { groupVersionPath } from '../../../../shared/member/reader.ts';
import { autoscalerType } from '../../../../shared/placement/apply.ts';
import { groupOf, type Kind } from '../../../../shared/placement/workloads.ts';
import type { ClusterEntry } from '../../clusters/entry.ts';
import { CopyCache } from './copy-cache.ts';

/** One object, and several times what etcd stores in one. */
export const maxAnswerBytes = 8 << 20;
/** However many Placements change at once, a member sees no more writes than this from one replica. */
const concurrentWrites = 8;
/** Kinds that a member lacks share one discovery in this time. */
const catalogueLifeMs = 5000;

/** One member, as all the Placements of this replica share it. */
export class MemberClient {
  /** Long enough for a member's admission webhooks, which get 10 s by default. */
  readonly timeoutMs = 15_000;
  readonly inTurn = pLimit(concurrentWrites);
  readonly entry: ClusterEntry;
  readonly life: Scope;
  readonly clock: Clock;
  /** Has the Placement with this UID looked at again. */
  readonly wake: (uid: string) => void;
  /** The Placements that are writing here. The end of their writes wakes them, so each changed copy need not. */
  readonly writers = new Set<string>();
  readonly #watches = new Map<string, CopyCache>();
  readonly #narrowKinds = new Set<string>();
  #discovery: { at: number; catalogue: Promise<Catalogue> } | undefined;

  constructor(entry: ClusterEntry, wake: (uid: string) => void, { clock, signal }: Runtime) {
    this.entry = entry;
    this.wake = wake;
    this.clock = clock;
    this.life = new Scope(signal);
  }

  /**
   * It runs until its last user leaves it. One covers all namespaces where the member allows that, since a tunnel
   * has only so many streams, and users' reads need them.
   */
  watch(namespace: string, kind: Kind, user: string): CopyCache {
    const wide = `${kind.apiVersion}/${kind.kind}`;
    const state = this.#watches.get(wide)?.state;
    if (state?.type === 'lost' && state.error.code === 'Forbidden') this.#narrowKinds.add(wide);
    const only = this.#narrowKinds.has(wide) ? namespace : undefined;
    const key = only === undefined ? wide : `${wide} in ${only}`;
    let watch = this.#watches.get(key);
    if (!watch) {
      this.#watches.set(key, (watch = new CopyCache(this, only, kind)));
      watch.life.signal.addEventListener('abort', () => this.#watches.delete(key));
    }
    watch.users.add(user);
    return watch;
  }

  noteChangedCopy(owner: string): void {
    if (!this.writers.has(owner)) this.wake(owner);
  }

  /** In any served version if not in the kind's own, so that its copies can still be found. */
  async resolve(kind: Kind, mayBeGone: boolean): Promise<ApiResource | undefined> {
    const group = groupOf(kind);
    const versions = (catalogue: Catalogue | undefined): ApiResource[] =>
      catalogue?.resources.filter((resource) => resource.group === group && resource.kind === kind.kind) ??
      [];
    const isExact = ({ version }: ApiResource): boolean => version === kind.apiVersion.split('/').at(-1);
    const known = versions(this.entry.member.knownCatalogue).find(isExact);
    if (known && !mayBeGone) return known;
    if (!this.#discovery || this.clock.now() - this.#discovery.at > catalogueLifeMs)
      this.#discovery = { at: this.clock.now(), catalogue: this.#discover() };
    const catalogue = await this.#discovery.catalogue;
    const served = versions(catalogue);
    if (served.length === 0 && catalogue.failedGroups.includes(group))
      throw new FedError('DiscoveryFailed', `its API for ${group} does not answer`);
    return served.find(isExact) ?? served[0];
  }

  /** Whether the resource has a status subresource, which a catalogue does not say. */
  async hasStatus(resource: ApiResource): Promise<boolean> {
    const { resources } = await this.send<{ resources: { name: string }[] }>(
      'GET',
      groupVersionPath(resource),
    );
    return resources.some(({ name }) => name === `${resource.plural}/status`);
  }

  async send<T>(method: RawRequest['method'], path: string, body?: unknown, type = 'json'): Promise<T> {
    using scope = this.#deadline();
    const request = {
      method,
      path,
      headers: { accept: 'application/json', 'content-type': `application/${type}` },
      body: body === undefined ? undefined : Readable.from([Buffer.from(stringifyBody(body))]),
    };
    const answer = await this.entry.member.request(request, scope.signal);
    const whole = await succeeded({ ...answer, body: bounded(answer.body, maxAnswerBytes) });
    return parseJson(await text(whole.body)) as T;
  }

  async #discover(): Promise<Catalogue> {
    using scope = this.#deadline();
    return await this.entry.member.catalogue(this.timeoutMs, scope.signal);
  }

  #deadline(): Scope {
    const late = (): string => `no answer in ${formatSeconds(this.timeoutMs)}`;
    return new Scope(this.life.signal).setDeadline(this.clock, this.timeoutMs, late);
  }
}

/** The autoscalers of a member, which need not be a Placement's, so no watch of ours shows them. */

/** The writes of this long share one list. An autoscaler that is newer than that has hardly set a count yet. */
const shareMs = 2000;

const recentLists = new WeakMap<MemberClient, Map<string, Promise<Manifest[]>>>();

export async function listAutoscalers(site: MemberClient, namespace: string): Promise<Manifest[]> {
  const path = `/apis/${autoscalerType.apiVersion}/namespaces/${namespace}/horizontalpodautoscalers`;
  const { items } = await site.send<KubeList<Manifest>>('GET', path);
  return items.map((item) => ({ ...item, ...autoscalerType }));
}

/** Only for a workload that has shown no sign of an autoscaler so far. */
export function recentAutoscalers(site: MemberClient, namespace: string): Promise<Manifest[]> {
  const lists = recentLists.get(site) ?? new Map<string, Promise<Manifest[]>>();
  recentLists.set(site, lists);
  let list = lists.get(namespace);
  if (!list) {
    lists.set(namespace, (list = listAutoscalers(site, namespace)));
    site.clock.after(shareMs, () => lists.delete(namespace));
  }
  return list;
}
