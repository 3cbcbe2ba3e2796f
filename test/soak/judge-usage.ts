import { median } from '../bench/measure.ts';

/** One process at the end of a calm spell, after a full garbage collection. */
export interface Sample {
  /** From the start of the run. */
  atMs: number;
  /** The JavaScript heap and its buffers. */
  liveMB: number;
  residentMB: number;
  descriptors: number;
  /** The spell has outlasted idle connections, of which a storm leaves anything from none to twenty. */
  isDrained: boolean;
}

/** The most that each may be late in a run, from what it was early. */
const limits = {
  // V8 goes on compiling for a while, and its code is on the heap.
  liveMB: (early: number) => early + 3,
  // Allocators keep freed pages, so this finds only large leaks outside the heap.
  residentMB: (early: number) => early * 1.25,
  // A few connections are being opened or closed at any moment.
  descriptors: (early: number) => early + 5,
};

/** The first quarter is warm-up, and in less than this the faults have not run most of the code. */
const minWarmUpMs = 150_000;
/** The fewest of which a median ignores one. */
const minSamples = 3;

/**
 * Compares memory by the medians of the second and last quarters, and descriptors by the first and last drained
 * samples. Undefined if the run is too short to tell.
 */
export function judgeUsage(samples: Sample[], runMs: number) {
  const quarter = (index: number) =>
    samples.filter(({ atMs }) => Math.min(Math.floor((4 * atMs) / runMs), 3) === index);
  const parts = [quarter(1), quarter(3)];
  const drained = samples.filter(({ isDrained }) => isDrained);
  if (runMs / 4 < minWarmUpMs || parts.some(({ length }) => length < minSamples) || drained.length < 2)
    return undefined;
  return Object.entries(limits).map(([measure, limitOf]) => {
    const compared = measure === 'descriptors' ? [drained.slice(0, 1), drained.slice(-1)] : parts;
    const [early, late] = compared.map((part) => median(part.map((sample) => sample[measure])));
    const limit = limitOf(early!);
    return { measure, early: early!, late: late!, limit, isFlat: late! <= limit };
  });
}
