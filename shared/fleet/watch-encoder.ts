import type { Clock } from '../base/clock.ts';
import { FedError } from '../base/errors.ts';
import type { Member } from '../member/member.ts';
import { reasonOf } from './coverage.ts';
import type { Fault } from './watch-events.ts';

export interface WatchedMember {
  member: Member;
  /** Tells it from an earlier cluster of that name. Empty if there is no such cluster. */
  id: string;
  /** The user named it, so it is reported even when unknown or forbidden. */
  exact: boolean;
  /** For its deadlines. */
  clock: Clock;
}

export function faultOf(failure: unknown): Fault {
  const error = FedError.from(failure);
  return { reason: reasonOf(error), message: error.message };
}
