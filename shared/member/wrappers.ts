import { FedError } from '../base/errors.ts';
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

/** Returns the member with some methods replaced. Its other properties keep following the original. */
export function overrideMember(
  member: Member,
  methods: Partial<Pick<Member, 'catalogue' | 'list' | 'watch' | 'request' | 'cache'>>,
): Member {
  return {
    name: member.name,
    get knownCatalogue() {
      return member.knownCatalogue;
    },
    get outage() {
      return member.outage;
    },
    get cache() {
      return member.cache;
    },
    catalogue: (...args) => member.catalogue(...args),
    list: (...args) => member.list(...args),
    watch: (...args) => member.watch(...args),
    request: (...args) => member.request(...args),
    ...methods,
  };
}

/** The limit counts compressed bytes, so it allows about a gigabyte of JSON. */
export const maxHeldBytes = 128 << 20;

/** Bounds the lists that the hub holds until they are whole, so that an endless one fails only its cluster. */
export function limitList(member: Member): Member {
  return overrideMember(member, {
    async *list(request, signal) {
      let size = 0;
      for await (const event of member.list(request, signal)) {
        if (event.type === 'restart') size = 0;
        if (event.type === 'chunk' && (size += event.bytes.length) > maxHeldBytes)
          throw listTooLarge(maxHeldBytes);
        yield event;
      }
    },
  });
}

export function listTooLarge(maxBytes: number): FedError {
  return new FedError(
    'TooLarge',
    `the list is over the hub's limit of ${maxBytes >> 20} MiB, compressed; kubectl fed get can read it`,
  );
}
