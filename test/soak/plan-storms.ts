import { type Fault, type FaultKind, faultKinds } from './faults.ts';
import { createRandom } from './random.ts';

/** Times are from the start of the storm. */
export type Storm = (Fault & { atMs: number; forMs: number })[];

/** Faults begin within this time. With its calm spell a round takes under a minute, so usage is sampled often. */
const onsetMs = 15_000;
/** Shorter than most faults, so that they overlap. */
const gapMs = [500, 5000] as const;
/** From a blip to longer than any detection time, a replica's Lease and the tolerance for `asOf`. */
const lengthMs = [1000, 20_000] as const;

/** Storms without end, the same for the same seed. Every kind of fault comes once before any comes again. */
export function* planStorms(seed: number): Generator<Storm, never> {
  const random = createRandom(seed, 'faults');
  const deck: FaultKind[] = [];
  for (;;) {
    const storm: Storm = [];
    for (let atMs = 0; atMs < onsetMs; atMs += random.between(...gapMs)) {
      if (deck.length === 0) deck.push(...faultKinds);
      const index = random.between(0, deck.length - 1);
      const fault = deck[index]!(random);
      if (storm.some(({ target }) => target === fault.target)) continue;
      deck.splice(index, 1);
      storm.push({ ...fault, atMs, forMs: random.between(...lengthMs) });
    }
    yield storm;
  }
}
