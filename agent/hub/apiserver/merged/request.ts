import type { FleetContext } from '../../../../shared/api/endpoints.ts';
import type { Clock } from '../../../../shared/base/clock.ts';
import type { Notifier } from '../../../../shared/base/notifier.ts';
import type { Member } from '../../../../shared/member/member.ts';
import type { RbacAuthorizer } from '../auth/rbac.ts';
import type { Cursors, VersionVector } from './cursors.ts';
import type { Subject } from './subject.ts';

export interface JoinedCluster {
  member: Member;
  /** Tells a cluster from a later one of the same name. */
  uid: string | undefined;
}

/** One request to a fleet context. */
export interface MergedRequest {
  context: FleetContext;
  /** The fleet as it is now, by name. */
  clusters(): Map<string, JoinedCluster>;
  /** Notified when a cluster joins or leaves. */
  changes: Notifier;
  rights: Pick<RbacAuthorizer, 'allows' | 'refusal' | 'maySee' | 'sightRefusal'>;
  /** The caller's account in the memory budget. */
  account: string;
  cursors: Cursors;
  /** As `cursors.resume`, for a cursor of any replica. */
  resume(subject: Subject, cursor: string, signal: AbortSignal): Promise<VersionVector>;
  clock: Clock;
  signal: AbortSignal;
  /** Adds `Warning` headers, to an error too. Call it before the body starts. */
  warn(lines: string[]): void;
}
