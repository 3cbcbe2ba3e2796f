import pLimit from 'p-limit';
import type { MemberCluster, MemberClusterStatus } from '../../../shared/api/member-cluster.ts';
import { apiVersion, hub, memberClustersPath, revokeFinalizer } from '../../../shared/api/names.ts';
import { hasCode } from '../../../shared/base/errors.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { type DataObject, dataPath, type KubeObject } from '../../../shared/kube/objects.ts';
import type { ApiRequest } from '../../../shared/kube/transport.ts';

/** When a whole fleet changes state at once, the control plane sees no more requests than this. */
const concurrentWrites = 8;

export interface ClusterEvent {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
  at: string;
}

/** The hub's writes about clusters. A write for a cluster that is gone, or was made again, is dropped. */
export class ClusterRecords {
  readonly #api: ApiClient;
  readonly #replica: string;
  readonly #limit = pLimit(concurrentWrites);

  constructor(api: ApiClient, replica: string) {
    this.#api = api;
    this.#replica = replica;
  }

  /** Returns false, and writes nothing, if the object has changed since: a new owner may have written it. */
  async writeStatus(
    { metadata: { name, uid, resourceVersion } }: MemberCluster,
    status: MemberClusterStatus,
  ): Promise<boolean> {
    try {
      await this.#patch(`${memberClustersPath}/${name}/status`, {
        metadata: { uid, resourceVersion },
        status,
      });
      return true;
    } catch (error) {
      if (hasCode(error, 'Conflict')) return false;
      throw error;
    }
  }

  /** About a MemberCluster, or another of our objects. */
  async writeEvent(
    { kind = 'MemberCluster', metadata }: KubeObject,
    { at, ...event }: ClusterEvent,
  ): Promise<void> {
    const { name, namespace, uid } = metadata;
    await this.#send({
      method: 'POST',
      // Events of cluster-scoped objects go to `default`.
      path: `/api/v1/namespaces/${namespace ?? 'default'}/events`,
      body: {
        ...event,
        metadata: { generateName: `${name}-` },
        involvedObject: { apiVersion, kind, name, namespace, uid },
        source: { component: hub.name, host: this.#replica },
        firstTimestamp: at,
        lastTimestamp: at,
        count: 1,
      },
    });
  }

  /** Keeps the finalizer on a member, and takes it off a deleted one once its key is gone. */
  async settleFinalizer({ metadata: { name, uid } }: MemberCluster): Promise<void> {
    const secretPath = dataPath('secrets', hub.namespace, hub.enrolment(name));
    // Read in this order, the Secret cannot be that of a newer cluster with the same name.
    const secret = await this.#send<DataObject>({ path: secretPath });
    const current = await this.#send<MemberCluster>({ path: `${memberClustersPath}/${name}` });
    if (!current || current.metadata.uid !== uid) return;
    const { deletionTimestamp, resourceVersion, finalizers = [] } = current.metadata;
    if (deletionTimestamp && secret) {
      await this.#send({
        method: 'DELETE',
        path: secretPath,
        body: { preconditions: { uid: secret.metadata.uid } },
      });
    }
    const others = finalizers.filter((finalizer) => finalizer !== revokeFinalizer);
    const metadata = {
      resourceVersion,
      finalizers: deletionTimestamp ? others : [...others, revokeFinalizer],
    };
    await this.#patch(`${memberClustersPath}/${name}`, { metadata });
  }

  #patch(path: string, body: unknown): Promise<unknown> {
    return this.#send({
      method: 'PATCH',
      path,
      headers: { 'content-type': 'application/merge-patch+json' },
      body,
    });
  }

  async #send<T>(request: ApiRequest): Promise<T | undefined> {
    try {
      return await this.#limit(() => this.#api.json<T>(request));
    } catch (error) {
      if (hasCode(error, 'NotFound')) return undefined;
      throw error;
    }
  }
}
