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

type Overrides = Partial<Omit<Member, 'name' | 'knownCatalogue'>>;

/** Returns the member with some properties replaced. The others keep following the original. */
export function overrideMember(member: Member, overrides: Overrides): Member {
  return new OverriddenMember(member, overrides);
}

/**
 * A read of a fleet makes thousands of these. It is a class because V8 keeps the getters of an object literal, and all
 * that they refer to, until a full collection.
 */
class OverriddenMember implements Member {
  readonly name: string;
  readonly catalogue: Member['catalogue'];
  readonly list: Member['list'];
  readonly watch: Member['watch'];
  readonly request: Member['request'];
  readonly #member: Member;
  readonly #overrides: Overrides;

  constructor(member: Member, overrides: Overrides) {
    this.name = member.name;
    this.catalogue = overrides.catalogue ?? ((...args) => member.catalogue(...args));
    this.list = overrides.list ?? ((...args) => member.list(...args));
    this.watch = overrides.watch ?? ((...args) => member.watch(...args));
    this.request = overrides.request ?? ((...args) => member.request(...args));
    this.#member = member;
    this.#overrides = overrides;
  }

  get knownCatalogue(): Member['knownCatalogue'] {
    return this.#member.knownCatalogue;
  }

  get outage(): Member['outage'] {
    return ('outage' in this.#overrides ? this.#overrides : this.#member).outage;
  }

  get cache(): Member['cache'] {
    return this.#overrides.cache ?? this.#member.cache;
  }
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
