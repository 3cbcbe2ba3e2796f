import { createHash } from 'node:crypto';

export type Random = ReturnType<typeof createRandom>;

/** Each `stream` of a seed is a sequence of its own, so the timing of one part cannot change another's choices. */
export function createRandom(seed: number, stream: string) {
  let drawn = 0;
  /** A whole number, both ends included. */
  const between = (low: number, high: number) =>
    low +
    (createHash('sha256').update(`${seed} ${stream} ${drawn++}`).digest().readUInt32BE() % (high - low + 1));
  return { between, pick: <T>(choices: readonly T[]) => choices[between(0, choices.length - 1)]! };
}
