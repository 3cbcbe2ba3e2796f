import type { FleetContext } from '../../../shared/api/endpoints.ts';
import type { Clock } from '../../../shared/base/clock.ts';
import type { Notifier } from '../../../shared/base/notifier.ts';
import type { ApiResource } from '../../../shared/member/catalogue.ts';
import type { Member } from '../../../shared/member/member.ts';
import type { Rights } from '../api/rights.ts';
import type { Cursors } from './cursors.ts';
import type { Holdings } from './holdings.ts';

/** As the plugin's `--timeout`: how long one cluster may make no progress. */
export const timeoutMs = 10_000;

export interface Joined {
  member: Member;
  /** Tells a cluster from a later one of the same name. */
  uid: string | undefined;
}

/** One request to a fleet context. */
export interface FleetCall {
  context: FleetContext;
  /** The fleet as it is now, by name. */
  clusters(): Map<string, Joined>;
  /** Notified when a cluster joins or leaves. */
  changes: Notifier;
  rights: Pick<Rights, 'allows' | 'refusal' | 'maySee' | 'sightRefusal'>;
  /** The caller's account in the memory budget. */
  account: string;
  cursors: Cursors;
  /** As `cursors.resume`, for a cursor of any replica. */
  resume(subject: Subject, cursor: string, signal: AbortSignal): Promise<Holdings>;
  clock: Clock;
  signal: AbortSignal;
  /** Adds `Warning` headers, to an error too. Call it before the body starts. */
  warn(lines: string[]): void;
}

/** Which objects a request is about, in the members' terms. */
export interface Subject {
  resource: ApiResource;
  /** Set when a name ended in `@CLUSTER`. */
  cluster?: string;
  /** Set when one object is asked for, in the path or by `metadata.name`. It has no `@CLUSTER`. */
  name?: string;
  namespace?: string;
  labelSelector?: string;
  fieldSelector?: string;
}
