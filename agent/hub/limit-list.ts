import { FedError } from '../../shared/base/errors.ts';
import type { Member } from '../../shared/member/member.ts';
import { overrideMember } from './override-member.ts';

/** Compressed, which is about a gigabyte of JSON. */
export const maxHeldBytes = 128 << 20;

/** For a list that the hub holds until it is whole: one that never ends must fail its cluster, not the hub. */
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
