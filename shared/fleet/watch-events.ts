import { FedError } from '../base/errors.ts';
import type { ApiResource } from '../member/member.ts';
import type { Ambiguity } from '../member/resolve-resource.ts';
import type { ReflectorEvent } from '../member/store.ts';
import type { FailureEvent } from './channel.ts';
import { type FailureReason, reasonOf } from './coverage.ts';

/** A fleet watch as the plugin reads it. Clusters and feeds interleave, and each feed's events are in order. */
export type FleetWatchEvent = ControlEvent | PluginEvent;

/** The events that every fleet watch has, whatever its encoder. */
export type ControlEvent =
  /** The clusters that are watched from here on. Another `id` under one name is another cluster. */
  | { type: 'selected'; clusters: { name: string; id: string }[]; hidden: number }
  /** Lists all of the cluster's feeds from here on. `unserved` holds resources as the user typed them. */
  | {
      type: 'feeds';
      cluster: string;
      feeds: Feed[];
      unserved: string[];
      failedGroups: string[];
      ambiguous?: Ambiguity[];
    }
  /** The cluster has no feed until its next `feeds` event. */
  | { type: 'down'; cluster: string; fault: Fault }
  | FailureEvent
  /** Nothing is wrong, and the reader should resume at once. */
  | { type: 'end' };

export type PluginEvent =
  | (FeedEvent & { cluster: string; feed: string })
  /** It is sent in every quiet `aliveEveryMs`, so silence means that the connection is dead. */
  | { type: 'alive' };

/** This is far below the 30 s after which load balancers close an idle connection. */
export const aliveEveryMs = 2000;

/** One watched list in one cluster: a resource, or one named object of it. */
export interface Feed {
  /** `pods` or `deployments.apps/web`. */
  key: string;
  resource: ApiResource;
}

export type FeedEvent = ReflectorEvent<FeedLoss>;

export interface FeedLoss {
  fault: Fault;
  canResume: boolean;
}

interface Fault {
  reason: FailureReason;
  message: string;
}

export function faultOf(failure: unknown): Fault {
  const error = FedError.from(failure);
  return { reason: reasonOf(error), message: error.message };
}
