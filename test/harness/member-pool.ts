import { test } from 'vitest';
import type { Member } from './create-member.ts';
import type { Fleet } from './start-fleet.ts';
import { waitFor } from './wait-for.ts';

/**
 * A `test` that lends each case one of these members, as `broken`, and takes it back healed and Ready. A fault
 * is mostly waiting, so with `test.concurrent` several cost little more time than one.
 */
export function testWithMemberPool(fleetOf: () => Fleet, names: string[]) {
  const free = [...names];
  return test.extend<{ broken: Member }>({
    // oxlint-disable-next-line no-empty-pattern -- vitest reads a fixture's needs from this pattern
    async broken({}, use) {
      const fleet = fleetOf();
      const name = (await waitFor(() => free.shift(), { what: 'a free member', timeoutMs: 120_000 }))!;
      try {
        await use(fleet.member(name));
        await fleet.member(name).heal();
        await fleet.waitForState(name, 'Ready');
      } finally {
        free.push(name);
      }
    },
  });
}
