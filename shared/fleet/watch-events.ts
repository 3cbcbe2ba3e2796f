import type { ErrorCode } from '../base/errors.ts';
import type { ApiResource } from '../member/catalogue.ts';
import type { FollowEvent } from '../member/follow-list.ts';
import type { Ambiguity } from '../member/resolve-resource.ts';
import type { FailureReason } from './coverage.ts';

/** One list that is followed in one cluster: a resource, or one named object of it. */
export interface Feed {
  /** `pods` or `deployments.apps/web`. */
  key: string;
  resource: ApiResource;
}

export interface Fault {
  reason: FailureReason;
  message: string;
}

export type FeedEvent =
  | Exclude<FollowEvent, { type: 'lost' }>
  /** Stale until the next `listed` or `synced`. */
  | { type: 'lost'; fault: Fault; canResume: boolean };

/** A fleet's watch as it streams. Clusters and feeds interleave, and each feed's events are in order. */
export type FleetWatchEvent =
  /** The clusters that are watched from here on. Another `id` under one name is another cluster. */
  | { type: 'selected'; clusters: { name: string; id: string }[]; hidden: number }
  /** All that is followed in this cluster from here on. `unserved` holds resources as typed. */
  | {
      type: 'feeds';
      cluster: string;
      feeds: Feed[];
      unserved: string[];
      failedGroups: string[];
      ambiguous?: Ambiguity[];
    }
  /** Nothing is followed in this cluster until its next `feeds`. */
  | { type: 'down'; cluster: string; fault: Fault }
  | (FeedEvent & { cluster: string; feed: string })
  /** Sent in every quiet `aliveEveryMs`, so silence means that the connection is dead. */
  | { type: 'alive' }
  /** The whole request has failed. */
  | { type: 'error'; code: ErrorCode; message: string }
  /** Nothing is wrong, and the reader should resume at once. */
  | { type: 'end' };

/** Far below the 30 s after which load balancers close an idle connection. */
export const aliveEveryMs = 2000;
