import { createRandom as createSlowRandom } from '../soak/random.ts';

export type Random = ReturnType<typeof createRandom>;

/** Each `stream` of a seed is a sequence of its own. Every packet draws a number, so this is a xorshift, not a hash. */
export function createRandom(seed: number, stream: string) {
  let state = createSlowRandom(seed, stream).between(1, 2 ** 32 - 1);
  const fraction = () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
  /** A whole number, both ends included. */
  const between = (low: number, high: number) => low + Math.floor(fraction() * (high - low + 1));
  return { fraction, between, pick: <T>(choices: readonly T[]) => choices[between(0, choices.length - 1)] };
}
