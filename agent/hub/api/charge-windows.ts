import { processBudget, queueWithProgress } from '../../../shared/base/budget.ts';
import type { Clock } from '../../../shared/base/clock.ts';
import type { Member } from '../../../shared/member/member.ts';
import { overrideMember } from '../../../shared/member/wrappers.ts';
import { initialWindow, maxDataBytes } from '../../../shared/tunnel/frame.ts';
import { sourceAccount } from '../accounts.ts';

/** What the hub holds of a list that it only passes on, if its reader stops: the stream's window, and a record. */
export const passingBytes = initialWindow + 2 * maxDataBytes;
/** A list is not charged until it is larger than this, so a small query of a large fleet costs nothing. */
const freeBytes = 8 << 10;
/** As the plugin's `--timeout`. */
const patienceMs = 10_000;

/** The member, with each list that the hub passes on charged to the account. */
export function chargeWindows(member: Member, account: string, clock: Clock): Member {
  return overrideMember(member, {
    async *list(request, signal) {
      using hold = processBudget.hold(sourceAccount(account), signal);
      for (;;) {
        let [bytes, hasRoom] = [0, true];
        for await (const event of member.list(request, signal)) {
          if (event.type === 'chunk' && (bytes += event.bytes.length) > freeBytes)
            hasRoom = hold.tryGrow(passingBytes);
          if (!hasRoom) break;
          yield event;
        }
        if (hasRoom) return;
        yield { type: 'restart' };
        yield* queueWithProgress(hold, passingBytes, { clock, timeoutMs: request.timeoutMs, signal });
        hold.shrink(passingBytes);
      }
    },
  });
}

/** Waits for room to pass on one answer, and keeps it until the signal aborts. */
export async function reserveWindow(account: string, signal: AbortSignal): Promise<void> {
  const hold = processBudget.hold(sourceAccount(account), signal);
  if (!hold.tryGrow(passingBytes)) await hold.queue(passingBytes, patienceMs);
  hold.shrink(passingBytes);
}
