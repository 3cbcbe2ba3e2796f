import type { Member } from '../../shared/member/member.ts';

/** The same member, live in all else, with some of its methods replaced. */
export function overrideMember(
  member: Member,
  methods: Partial<Pick<Member, 'list' | 'watch' | 'request' | 'memory'>>,
): Member {
  return {
    name: member.name,
    get knownCatalogue() {
      return member.knownCatalogue;
    },
    get outage() {
      return member.outage;
    },
    get memory() {
      return member.memory;
    },
    catalogue: (...args) => member.catalogue(...args),
    list: (...args) => member.list(...args),
    watch: (...args) => member.watch(...args),
    request: (...args) => member.request(...args),
    ...methods,
  };
}
