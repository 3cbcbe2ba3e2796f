import { createHash } from 'node:crypto';
import {
  type Hold,
  processBudget,
  queueWithProgress,
  sourceAccount,
} from '../../../../shared/base/budget.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import { type Clock, Scope } from '../../../../shared/base/runtime.ts';
import type { Member } from '../../../../shared/member/member.ts';
import { overrideMember } from '../../../../shared/member/wrappers.ts';
import { initialWindow, maxDataBytes } from '../../../../shared/tunnel/frame.ts';

/** Each followed log is a request, so this allows ten in each of 1,000 clusters. */
export const maxRequestsPerUser = 10_000;
/** This is three quarters of a tunnel, so that one user leaves room for the others and for the hub's own watches. */
export const maxStreamsPerUser = 384;

/** What the hub holds of a list that it only passes on, if its reader stops: the stream's window, and a record. */
const passingBytes = initialWindow + 2 * maxDataBytes;
/** A list is not charged until it is larger than this, so a small query of a large fleet costs nothing. */
const freeBytes = 8 << 10;
/** How long a request waits for memory. It equals the default of the plugin's `--timeout`. */
const queueTimeoutMs = 10_000;

export class UserQuotas {
  /** Requests are counted by user, and streams by user and cluster. */
  readonly #counts = new Map<string, number>();

  /** Counts the user's streams to a member. Past the limit only that member fails, so a fleet's answer names it. */
  meter(user: string, member: Member): Member {
    const hold = (signal: AbortSignal): void => this.admit(user, signal, member.name);
    async function* holding<T>(events: () => AsyncIterable<T>, signal: AbortSignal): AsyncGenerator<T> {
      using scope = new Scope(signal);
      hold(scope.signal);
      yield* events();
    }
    const { cache } = member;
    const charged = <Request>(request: Request): Request => ({ ...request, account: accountOf(user) });
    return overrideMember(member, {
      list: (request, signal) => holding(() => member.list(charged(request), signal), signal),
      watch: (request, signal) => holding(() => member.watch(charged(request), signal), signal),
      cache: cache && {
        listCached: (request, signal) => cache.listCached(charged(request), signal),
        listPast: (request, atMs, signal) => cache.listPast(charged(request), atMs, signal),
        listChanges: (request, period, signal) => cache.listChanges(charged(request), period, signal),
      },
      async request(request, signal) {
        hold(signal);
        return member.request(request, signal);
      },
    });
  }

  /** Counts a request, or a stream to `cluster`, until the signal aborts. */
  admit(user: string, signal: AbortSignal, cluster?: string): void {
    // The work ends at once, and no abort event would release the slot.
    if (signal.aborted) return;
    const [max, what] =
      cluster === undefined
        ? [maxRequestsPerUser, 'open requests']
        : [maxStreamsPerUser, 'streams to one cluster'];
    const key = JSON.stringify([user, cluster]);
    const count = this.#counts.get(key) ?? 0;
    if (count >= max) {
      const remedy = 'end some watches, logs or port-forwards';
      throw new FedError('Throttled', `user "${user}" is at the limit of ${max} ${what}; ${remedy}`);
    }
    this.#counts.set(key, count + 1);
    signal.addEventListener('abort', () => {
      const left = (this.#counts.get(key) ?? 0) - 1;
      if (left > 0) this.#counts.set(key, left);
      else this.#counts.delete(key);
    });
  }
}

/** A user's account in the memory budgets of hubs and agents. It is a hash, as an agent needs no user's name. */
export function accountOf(user: string): string {
  return createHash('sha256').update(user).digest('base64url').slice(0, 16);
}

export function chargeWindows(member: Member, account: string, clock: Clock): Member {
  return overrideMember(member, {
    async *list(request, signal) {
      let hold: Hold | undefined;
      try {
        for (;;) {
          let [bytes, hasRoom] = [0, true];
          for await (const event of member.list(request, signal)) {
            if (event.type === 'chunk' && (bytes += event.bytes.length) > freeBytes)
              hasRoom = (hold ??= processBudget.hold(sourceAccount(account), signal)).tryGrow(passingBytes);
            if (!hasRoom) break;
            yield event;
          }
          if (hasRoom || !hold) return;
          yield { type: 'restart' };
          yield* queueWithProgress(hold, passingBytes, { clock, timeoutMs: request.timeoutMs, signal });
          hold.shrink(passingBytes);
        }
      } finally {
        hold?.[Symbol.dispose]();
      }
    },
  });
}

/** Waits for room to pass on one answer, and keeps it until the signal aborts. */
export async function reserveWindow(account: string, signal: AbortSignal): Promise<void> {
  const hold = processBudget.hold(sourceAccount(account), signal);
  if (!hold.tryGrow(passingBytes)) await hold.queue(passingBytes, queueTimeoutMs);
  hold.shrink(passingBytes);
}
