import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import type { Manifest } from '../../../../shared/api/placement.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { type Clock, type Runtime, Scope } from '../../../../shared/base/runtime.ts';
import { type KubeObject, parseApiVersion, type ResourceRef } from '../../../../shared/kube/objects.ts';
import type { RawRequest, RawResponse } from '../../../../shared/kube/raw-request.ts';
import { parseRequestInfo } from '../../../../shared/kube/request-info.ts';
import { listApiResources, ResourceClient } from '../../../../shared/kube/resource-client.ts';
import { rawTransport, type Transport } from '../../../../shared/kube/transport.ts';
import { attribute, type Attribution } from '../../../../shared/member/attribution.ts';
import type { ApiResource, Catalogue, Member } from '../../../../shared/member/member.ts';
import { autoscalerType } from '../../../../shared/placement/apply.ts';
import type { Kind } from '../../../../shared/placement/workloads.ts';
import type { ClusterEntry } from '../../clusters/index.ts';
import { logAudit } from '../../links/index.ts';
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
  readonly #log: Runtime['log'];
  /** By namespace. */
  readonly #autoscalers = new Map<string, Promise<Manifest[]>>();
  #discovery: { at: number; catalogue: Promise<Catalogue> } | undefined;

  constructor(entry: ClusterEntry, { clock, log, signal }: Runtime) {
    this.entry = entry;
    this.clock = clock;
    this.life = new Scope(signal);
    this.#log = log;
  }

  /** For reads. `attribution` names the user whose request needs them. */
  resource<T extends KubeObject>(
    resource: ResourceRef<T>,
    namespace: string,
    attribution?: Attribution,
  ): ResourceClient<T> {
    return new ResourceClient(this.#reader(attribution), resource, namespace);
  }

  /** Each request names the Placement in the member's audit log, and each write is in the hub's. */
  resourceFor<T extends KubeObject>(
    placement: string,
    resource: ResourceRef<T>,
    namespace: string,
  ): ResourceClient<T> {
    const requester = { placement: `${namespace}/${placement}` };
    const transport = this.#transport(async (request, signal) => {
      const auditID = randomUUID();
      const sent = this.#send(request, signal, attribute(requester, auditID));
      if (request.method === 'GET') return await sent;
      const outcome = await sent.then(
        ({ status }) => ({ status }),
        (error: unknown) => ({ reason: FedError.from(error).code }),
      );
      const attempt = parseRequestInfo(
        request.method,
        request.path.replace(/\?.*/, ''),
        new URLSearchParams(),
      );
      logAudit(this.#log, {
        audit: 'write',
        auditID,
        requester,
        clusters: [this.entry.name],
        attempt,
        ...outcome,
      });
      return await sent;
    });
    return new ResourceClient(transport, resource, namespace);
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
    const resources = await listApiResources(this.#reader(), resource);
    return resources.some(({ name }) => name === `${resource.plural}/status`);
  }

  /** An autoscaler need not belong to a Placement, so the caches do not show them all. */
  async listAutoscalers(namespace: string, attribution?: Attribution): Promise<Manifest[]> {
    return (await this.resource(autoscalerType, namespace, attribution).list()).items;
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

  #reader(attribution?: Attribution): Transport {
    return this.#transport((request, signal) => this.#send(request, signal, attribution));
  }

  #transport(send: Member['request']): Transport {
    const { clock, life } = this;
    return rawTransport(send, { clock, timeoutMs: memberTimeoutMs, maxAnswerBytes, signal: life.signal });
  }

  #send(request: RawRequest, signal: AbortSignal, attribution?: Attribution): Promise<RawResponse> {
    return this.entry.member.request({ ...request, headers: { ...request.headers, ...attribution } }, signal);
  }

  async #discover(): Promise<Catalogue> {
    using scope = new Scope(this.life.signal);
    scope.setDeadline(this.clock, memberTimeoutMs);
    return await this.entry.member.catalogue(memberTimeoutMs, scope.signal);
  }
}
