import pLimit from 'p-limit';
import type { Manifest } from '../../../../shared/api/placement.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { type Clock, type Runtime, Scope } from '../../../../shared/base/runtime.ts';
import { type KubeObject, parseApiVersion, type ResourceRef } from '../../../../shared/kube/objects.ts';
import { listApiResources, ResourceClient } from '../../../../shared/kube/resource-client.ts';
import { rawTransport, type Transport } from '../../../../shared/kube/transport.ts';
import type { ApiResource, Catalogue } from '../../../../shared/member/member.ts';
import { autoscalerType } from '../../../../shared/placement/apply.ts';
import type { Kind } from '../../../../shared/placement/workloads.ts';
import type { ClusterEntry } from '../../clusters/index.ts';
import { autoscalerListTtlMs, discoveryTtlMs, memberTimeoutMs } from './timing.ts';

/** An answer holds one object, and this is several times what etcd stores in one. */
export const maxAnswerBytes = 8 << 20;
/** However many Placements change at once, a member sees no more writes at a time than this from one replica. */
const concurrentWrites = 8;

/** All Placements of this replica share one client for each member. */
export class MemberClient {
  readonly entry: ClusterEntry;
  readonly clock: Clock;
  /** Ends when the cluster has left the registry. */
  readonly life: Scope;
  readonly limitWrites = pLimit(concurrentWrites);
  readonly #transport: Transport;
  /** By namespace. */
  readonly #autoscalers = new Map<string, Promise<Manifest[]>>();
  #discovery: { at: number; catalogue: Promise<Catalogue> } | undefined;

  constructor(entry: ClusterEntry, { clock, signal }: Runtime) {
    this.entry = entry;
    this.clock = clock;
    this.life = new Scope(signal);
    const options = { clock, timeoutMs: memberTimeoutMs, maxAnswerBytes, signal: this.life.signal };
    this.#transport = rawTransport((request, stop) => entry.member.request(request, stop), options);
  }

  resource<T extends KubeObject>(resource: ResourceRef<T>, namespace: string): ResourceClient<T> {
    return new ResourceClient(this.#transport, resource, namespace);
  }

  /**
   * Finds the resource of a kind. If the kind's own version is not served, any other will do, so that its copies can
   * still be found. `mayBeGone` distrusts the known catalogue.
   */
  async resolve(kind: Kind, mayBeGone: boolean): Promise<ApiResource | undefined> {
    const { group, version } = parseApiVersion(kind.apiVersion);
    const isOfKind = (each: ApiResource): boolean => each.group === group && each.kind === kind.kind;
    const isExact = (resource: ApiResource): boolean => resource.version === version;
    const known = this.entry.member.knownCatalogue?.resources.filter(isOfKind).find(isExact);
    if (known && !mayBeGone) return known;
    if (!this.#discovery || this.clock.now() - this.#discovery.at > discoveryTtlMs)
      this.#discovery = { at: this.clock.now(), catalogue: this.#discover() };
    const catalogue = await this.#discovery.catalogue;
    const served = catalogue.resources.filter(isOfKind);
    if (served.length === 0 && catalogue.failedGroups.includes(group))
      throw new FedError('DiscoveryFailed', `its API for ${group} does not answer`);
    return served.find(isExact) ?? served[0];
  }

  /** Whether the resource has a status subresource, which a catalogue does not say. */
  async hasStatus(resource: ApiResource): Promise<boolean> {
    const resources = await listApiResources(this.#transport, resource);
    return resources.some(({ name }) => name === `${resource.plural}/status`);
  }

  /** An autoscaler need not belong to a Placement, so the caches do not show them all. */
  async listAutoscalers(namespace: string): Promise<Manifest[]> {
    return (await this.resource(autoscalerType, namespace).list()).items;
  }

  /** Shares a recent list. Use it only for a workload that has shown no sign of an autoscaler so far. */
  recentAutoscalers(namespace: string): Promise<Manifest[]> {
    let list = this.#autoscalers.get(namespace);
    if (!list) {
      this.#autoscalers.set(namespace, (list = this.listAutoscalers(namespace)));
      this.clock.after(autoscalerListTtlMs, () => this.#autoscalers.delete(namespace));
    }
    return list;
  }

  async #discover(): Promise<Catalogue> {
    using scope = new Scope(this.life.signal);
    scope.setDeadline(this.clock, memberTimeoutMs);
    return await this.entry.member.catalogue(memberTimeoutMs, scope.signal);
  }
}
