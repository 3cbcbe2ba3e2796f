import type { FleetContext } from '../../../../shared/api/endpoints.ts';
import type { Backoff } from '../../../../shared/base/retry.ts';
import type { Notifier, Runtime } from '../../../../shared/base/runtime.ts';
import type { Member } from '../../../../shared/member/member.ts';
import type { RbacAuthorizer } from '../auth/rbac.ts';
import type { Cursors, ResumeCursor } from './cursors.ts';
import type { Subject } from './subject.ts';
import type { View } from './view.ts';

export interface MergedRequest extends Pick<Runtime, 'clock' | 'signal'> {
  context: FleetContext;
  /** Returns the fleet as it is now, by name. The UID tells a cluster from a later one of the same name. */
  clusters(): Map<string, { member: Member; uid: string | undefined }>;
  /** Notified when a cluster joins or leaves. */
  changes: Notifier<string>;
  rights: Pick<RbacAuthorizer, 'allows' | 'refusal' | 'maySee' | 'visibilityRefusal'>;
  account: string;
  cursors: Cursors;
  /** As `cursors.resume`, but for a cursor of any replica. */
  resume: ResumeCursor;
  /** Adds `Warning` headers, to an error too. Call it before the body starts. */
  warn(lines: string[]): void;
}

export interface ObjectRequest extends MergedRequest {
  subject: Subject;
  view: View;
}

/** How long one cluster may make no progress. It matches the default of the plugin's `--timeout`. */
export const timeoutMs = 10_000;
/** How old last-known rows may be. It matches the default of the plugin's `--max-stale`. */
export const maxStaleMs = 24 * 3_600_000;
/** The wait for memory is long enough for the answers that are ahead in the queue to be put together and sent. */
export const queueTimeoutMs = 20_000;
/** Clients wait for discovery before anything else, and a slow cluster's last catalogue nearly always holds. */
export const discoveryTimeoutMs = 2000;
/** Load balancers close connections that idle for 30 s. */
export const bookmarkEveryMs = 15_000;
/** The length of a round of each member's watch, after which a dead connection to its API server is noticed. */
export const renewMs = 30_000;
/** A cluster that refuses the watch or lacks the resource seldom changes, so it is asked again this slowly. */
export const refusedBackoff: Backoff = { initialMs: 15_000, maxMs: 15_000, jitter: 0.2 };
/**
 * The least time between two reads of last-known rows, unless the watch was in sync meanwhile. Each read that finds
 * them leads to a new list, which must not be repeated at full speed on a cluster that lists but cannot be watched.
 */
export const lastKnownRetryMs = 5000;
