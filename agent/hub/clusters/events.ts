import pLimit from 'p-limit';
import { apiVersion, hub } from '../../../shared/api/names.ts';
import { ignoreNotFound } from '../../../shared/base/errors.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { builtIn, type KubeObject } from '../../../shared/kube/objects.ts';

/** This protects the control plane when a whole fleet changes state at once. */
const concurrentWrites = 8;

export interface ClusterEvent {
  type: 'Normal' | 'Warning';
  reason: string;
  message: string;
  at: string;
}

/** An Event for a namespace that is gone is dropped. */
export class EventRecorder {
  readonly #api: ApiClient;
  readonly #replica: string;
  readonly #limit = pLimit(concurrentWrites);

  constructor(api: ApiClient, replica: string) {
    this.#api = api;
    this.#replica = replica;
  }

  async writeEvent(
    { kind = 'MemberCluster', metadata }: KubeObject,
    { at, ...event }: ClusterEvent,
  ): Promise<void> {
    const { name, namespace, uid } = metadata;
    // The Events of cluster-scoped objects go to `default`.
    const events = this.#api.resource(builtIn.events, namespace ?? 'default');
    const stored = {
      ...event,
      metadata: { generateName: `${name}-` },
      involvedObject: { apiVersion, kind, name, namespace, uid },
      source: { component: hub.name, host: this.#replica },
      firstTimestamp: at,
      lastTimestamp: at,
      count: 1,
    };
    await this.#limit(() => ignoreNotFound(events.create(stored)));
  }
}
