import { FedError } from '../../../shared/base/errors.ts';
import { Scope } from '../../../shared/base/scope.ts';
import type { Member } from '../../../shared/member/member.ts';
import { overrideMember } from '../../../shared/member/wrappers.ts';
import { accountOf } from '../accounts.ts';

/** Each followed log is one: ten in each of 1,000 clusters. */
export const maxRequestsPerUser = 10_000;
/** Three quarters of a tunnel, so that one user leaves room for the others and for the hub's own watches. */
export const maxStreamsPerUser = 384;

const next = 'end some watches, logs or port-forwards';

/** What each user has open on this replica. A place is given back when its signal aborts, at the latest. */
export class UserQuotas {
  readonly #requests = new Map<string, number>();
  /** By cluster and user. */
  readonly #streams = new Map<string, number>();

  /** Counts a request until the signal aborts. */
  admit(user: string, signal: AbortSignal): void {
    if (take(this.#requests, user, maxRequestsPerUser, signal)) return;
    throw new FedError(
      'Throttled',
      `user "${user}" is at the limit of ${maxRequestsPerUser} open requests; ${next}`,
    );
  }

  /** The member as this user reaches it. Past the limit it alone fails, so a fleet's answer names it. */
  meter(user: string, member: Member): Member {
    const hold = (signal: AbortSignal): void => {
      if (take(this.#streams, `${member.name}/${user}`, maxStreamsPerUser, signal)) return;
      throw new FedError(
        'Throttled',
        `user "${user}" is at the limit of ${maxStreamsPerUser} streams to one cluster; ${next}`,
      );
    };
    async function* holding<T>(events: () => AsyncIterable<T>, signal: AbortSignal): AsyncGenerator<T> {
      using scope = new Scope(signal);
      hold(scope.signal);
      yield* events();
    }
    const { memory } = member;
    const charged = <Request>(request: Request): Request => ({ ...request, account: accountOf(user) });
    return overrideMember(member, {
      list: (request, signal) => holding(() => member.list(charged(request), signal), signal),
      watch: (request, signal) => holding(() => member.watch(charged(request), signal), signal),
      memory: memory && { recall: (request, signal) => memory.recall(charged(request), signal) },
      async request(request, signal) {
        hold(signal);
        return member.request(request, signal);
      },
    });
  }
}

function take(counts: Map<string, number>, key: string, max: number, signal: AbortSignal): boolean {
  // Its work ends at once, and no event would give the place back.
  if (signal.aborted) return true;
  const count = counts.get(key) ?? 0;
  if (count >= max) return false;
  counts.set(key, count + 1);
  signal.addEventListener('abort', () => {
    const left = (counts.get(key) ?? 0) - 1;
    if (left > 0) counts.set(key, left);
    else counts.delete(key);
  });
  return true;
}
