import { createContext, Script } from 'node:vm';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type ErrorCode, FedError } from '../../../shared/base/errors.ts';

const longRunMs = Number(process.env.FUZZ_SECONDS ?? 0) * 1000;
const seed = Number(process.env.FUZZ_SEED ?? (longRunMs ? Date.now() : 1));
if (!(longRunMs >= 0) || !Number.isInteger(seed))
  throw new Error('FUZZ_SECONDS and FUZZ_SEED must be numbers');

const shortRuns = 300;
/** For one input. A sound parser takes a hundredth of it, so a busy machine does not reach it. */
const caseMs = 5000;

/** A test that `check` holds for every input: a few seeded ones, or as many as fit in `FUZZ_SECONDS`. */
export function fuzz<T>(name: string, inputs: fc.Arbitrary<T>, check: (input: T) => unknown): void {
  const extent = longRunMs
    ? { numRuns: 2 ** 31, interruptAfterTimeLimit: longRunMs }
    : { numRuns: shortRuns };
  test(`${name} (seed ${seed})`, { timeout: longRunMs + 60_000 }, async () => {
    const property = fc.asyncProperty(inputs, async (input) => {
      await inTime(() => check(input));
    });
    await fc.assert(property, { seed, includeErrorInReport: true, ...extent });
  });
}

const [call, context] = [new Script('work()'), createContext()];

/** Unlike a timer, this interrupts a loop or a regular expression that never yields. */
export function inTime<T>(work: () => T): T {
  context.work = work;
  return call.runInContext(context, { timeout: caseMs });
}

export const refused = Symbol('refused');

/** Fails on anything but a `FedError` with one of these codes. */
export function asRefusal(error: unknown, ...codes: ErrorCode[]): typeof refused {
  if (!(error instanceof FedError)) throw error;
  expect(codes).toContain(error.code);
  return refused;
}

export function outcomeOf<T>(work: () => T, ...codes: ErrorCode[]): T | typeof refused {
  try {
    return work();
  } catch (error) {
    return asRefusal(error, ...codes);
  }
}

/** Text from a grammar's words, with some noise. At times a part is repeated, to find what grows too fast. */
export function textOf(words: string[], longest = 32_000): fc.Arbitrary<string> {
  const noise = fc.oneof(
    fc.string({ maxLength: 3 }),
    fc.constantFrom('\0', '\n', '\ud800', 'é', '😀', '\u00a0'),
  );
  const word = fc.oneof({ weight: 12, arbitrary: fc.constantFrom(...words) }, noise);
  const run = (maxLength: number) => fc.array(word, { maxLength }).map((parts) => parts.join(''));
  const pumped = fc
    .tuple(run(4), run(3), fc.constantFrom(40, 300, longest), run(3))
    .map(([before, part, length, after]) => before + part.repeat(length / (part.length || 1)) + after);
  return fc.oneof({ weight: 6, arbitrary: run(4) }, { weight: 6, arbitrary: run(12) }, pumped);
}

/** The bytes with a few of them changed, or cut short. */
export function damaged(whole: fc.Arbitrary<Buffer>): fc.Arbitrary<Buffer> {
  const edits = fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 2 });
  return fc.tuple(whole, edits, fc.option(fc.nat(), { freq: 2 })).map(([bytes, changes, cut]) => {
    const copy = Buffer.from(bytes);
    for (const [at, byte] of changes) copy[at % (copy.length || 1)] = byte;
    return cut === null ? copy : copy.subarray(0, cut % (copy.length + 1));
  });
}
