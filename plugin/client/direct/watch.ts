import type { Clock } from '../../../shared/base/clock.ts';
import { Notifier } from '../../../shared/base/notifier.ts';
import { allowAll } from '../../../shared/fleet/authorizer.ts';
import type { FleetQuery } from '../../../shared/fleet/query.ts';
import { pluginEncoder } from '../../../shared/fleet/watch-encoder.ts';
import type { FleetWatchEvent } from '../../../shared/fleet/watch-events.ts';
import { watchFleet } from '../../../shared/fleet/watch-fleet.ts';
import type { Member } from '../../../shared/member/member.ts';
import { overrideMember } from '../../../shared/member/wrappers.ts';
import type { Duplicates } from './duplicates.ts';
import type { ContextMember } from './member.ts';

/** Follows every context, each on its own clock, until the reader stops. One that repeats another leaves the watch. */
export function watchContexts(
  duplicates: Duplicates,
  query: FleetQuery,
  clock: Clock,
): AsyncIterable<FleetWatchEvent> {
  const membership = new Notifier();
  const members = duplicates.contexts.map((context) => {
    context.isWatched = true;
    duplicates.warnOfAliases(context);
    const member = unlessRepeat(context, duplicates, membership);
    return { context, member, id: context.name, exact: true, clock: context.clock };
  });
  return watchFleet({
    members: () => members.filter(({ context }) => !duplicates.isRepeat(context)),
    membership,
    query,
    authorizer: allowAll,
    encoder: pluginEncoder(clock),
  });
}

/** Holds back a context's first rows until it is known that no other context has delivered that cluster's. */
function unlessRepeat(context: ContextMember, duplicates: Duplicates, membership: Notifier): Member {
  return overrideMember(context, {
    async *list(request, signal) {
      duplicates.prepare([context], request.timeoutMs);
      for await (const event of context.list(request, signal)) {
        if (event.type !== 'progress') {
          await duplicates.compare([context], request.timeoutMs);
          duplicates.warnOfDoubt(context);
        }
        if (duplicates.isRepeat(context)) {
          duplicates.warnOfAliases(duplicates.keptFor(context), [context.name]);
          membership.notify();
          // The watch now drops this member, which aborts the signal.
          await membership.until(() => false, signal);
        }
        yield event;
      }
    },
  });
}
