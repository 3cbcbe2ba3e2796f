import { isDeepStrictEqual } from 'node:util';
import { type Clock, sleep } from '../../../../shared/base/clock.ts';
import { isOlder } from '../../../../shared/member/resource-version.ts';
import type { LeaseMarks } from '../../../../shared/tunnel/messages.ts';

/**
 * Tells whether two agents read one etcd or two, from consistent reads that alternate between them.
 *
 * If one agent finds the same value twice, and that value cannot recur, then a single etcd held it all the time in
 * between. The other agent's read in between must therefore find it too, and a different answer proves a second etcd.
 * A write that races with the reads changes the first agent's answer, so it proves nothing; nor does a failed read.
 * Nothing is written for this: an active agent has already put its random ID into a Lease, and renews that.
 */

/** The reads of a proof are this far apart, which also forgives an API server whose storage lags a little. */
export const readGapMs = 1500;
/** Enough for one of the proofs to fall between two renewals of a Lease. */
export const maxSpacedReads = 5;

/** The ways to read one agent's API server. */
export interface StoreReader {
  /** Gives no marks if the agent has no Leases, may not list them, or is too old to be asked. */
  leaseMarks(): Promise<LeaseMarks>;
  /** The current revision of its etcd. */
  revision(): Promise<string>;
}

/** `alike` is weaker than `same`: the revisions of two etcds may be close by chance. */
export type Comparison = 'same' | 'alike' | 'different' | 'unknown';

interface Method<Value> {
  read(reader: StoreReader): Promise<Value>;
  /** `before` and `after` are one agent's answers, and `between` is the other's. */
  judge(before: Value, between: Value, after: Value): Comparison;
}

const byLeases: Method<LeaseMarks> = {
  async read(reader) {
    const marks = await reader.leaseMarks();
    if (isEmpty(marks)) throw new Error('its Leases are gone');
    return marks;
  },
  judge(before, between, after) {
    if (isDeepStrictEqual(between, before) || isDeepStrictEqual(between, after)) return 'same';
    const isMissed = Object.entries(before).some(
      ([key, mark]) => after[key] === mark && between[key] !== mark,
    );
    return isMissed ? 'different' : 'unknown';
  },
};

/** For agents without Leases. A revision never goes back, so the other agent's lies between the two. */
const byRevision: Method<string> = {
  read: (reader) => reader.revision(),
  judge(before, between, after) {
    // The cluster was restored in place meanwhile.
    if (isOlder(after, before)) return 'unknown';
    return isOlder(between, before) || isOlder(after, between) ? 'different' : 'alike';
  },
};

/** Give the slower reader first, so that the other's read follows its answer closely. Never rejects. */
export async function compareStores(
  readers: [StoreReader, StoreReader],
  clock: Clock,
  signal: AbortSignal,
): Promise<Comparison> {
  const [first, second] = readers;
  try {
    const marks = [await first.leaseMarks(), await second.leaseMarks()] as const;
    if (!marks.some(isEmpty)) return isDeepStrictEqual(...marks) ? 'same' : await alternate(byLeases, marks);
    return await alternate(byRevision, [await first.revision(), await second.revision()]);
  } catch {
    return 'unknown';
  }

  async function alternate<Value>(
    method: Method<Value>,
    start: readonly [Value, Value],
  ): Promise<Comparison> {
    let [before, between] = start;
    for (let gaps = 0; gaps <= maxSpacedReads; gaps++) {
      // The third read comes at once, since that settles nearly every race.
      if (gaps > 0) await sleep(clock, readGapMs, signal);
      signal.throwIfAborted();
      const after = await method.read(gaps % 2 === 0 ? first : second);
      const comparison = method.judge(before, between, after);
      const isSpaced = gaps >= 2;
      if (comparison === 'different' ? isSpaced : comparison !== 'unknown') return comparison;
      [before, between] = [between, after];
    }
    return 'unknown';
  }
}

function isEmpty(marks: LeaseMarks): boolean {
  return Object.keys(marks).length === 0;
}
