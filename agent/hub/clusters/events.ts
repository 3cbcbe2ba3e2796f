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

export type EventRecorder = (object: KubeObject, event: ClusterEvent) => Promise<void>;

/** An Event for a namespace that is gone is dropped. */
export function createEventRecorder(api: ApiClient, replica: string): EventRecorder {
  const limit = pLimit(concurrentWrites);
  return async ({ kind = 'MemberCluster', metadata: { name, namespace, uid } }, { at, ...event }) => {
    // The Events of cluster-scoped objects go to `default`.
    const events = api.resource(builtIn.events, namespace ?? 'default');
    const stored = {
      ...event,
      metadata: { generateName: `${name}-` },
      involvedObject: { apiVersion, kind, name, namespace, uid },
      source: { component: hub.name, host: replica },
      firstTimestamp: at,
      lastTimestamp: at,
      count: 1,
    };
    await limit(() => ignoreNotFound(events.create(stored)));
  };
}
