import type { FedError } from '../base/errors.ts';
import type { Member } from './member.ts';

/** Stands in for a cluster that was asked for and cannot even be tried, so that the answer still names it. */
export function absentMember(name: string, why: FedError): Member {
  return {
    name,
    knownCatalogue: undefined,
    outage: why,
    catalogue: () => Promise.reject(why),
    request: () => Promise.reject(why),
    list() {
      throw why;
    },
    watch() {
      throw why;
    },
  };
}
