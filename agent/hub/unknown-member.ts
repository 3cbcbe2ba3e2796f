import { FedError } from '../../shared/base/errors.ts';
import type { Member } from '../../shared/member/member.ts';
import { absentMember } from '../../shared/member/wrappers.ts';

export function notJoined(name: string): string {
  return `no cluster named "${name}" has joined; see: kubectl fed clusters`;
}

/** Stands in for a name that was asked for and has not joined. */
export function unknownMember(name: string): Member {
  return absentMember(name, new FedError('UnknownCluster', notJoined(name)));
}
