import type { FleetContext } from '../../../../shared/api/endpoints.ts';
import type { Notifier } from '../../../../shared/base/runtime.ts';
import type { Clock } from '../../../../shared/base/time.ts';
import type { Member } from '../../../../shared/member/member.ts';
import type { RbacAuthorizer } from '../auth/rbac.ts';
import type { Cursors, ResumeCursor } from './cursors.ts';

/** One request to a fleet context. */
export interface MergedRequest {
  context: FleetContext;
  /** Returns the fleet as it is now, by name. The UID tells a cluster from a later one of the same name. */
  clusters(): Map<string, { member: Member; uid: string | undefined }>;
  /** It is notified when a cluster joins or leaves. */
  changes: Notifier;
  rights: Pick<RbacAuthorizer, 'allows' | 'refusal' | 'maySee' | 'visibilityRefusal'>;
  /** The caller's account in the memory budget. */
  account: string;
  cursors: Cursors;
  /** It works as `cursors.resume` does, for a cursor of any replica. */
  resume: ResumeCursor;
  clock: Clock;
  signal: AbortSignal;
  /** Adds `Warning` headers, to an error too. Call it before the body starts. */
  warn(lines: string[]): void;
}
