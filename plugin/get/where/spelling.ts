import { nearest } from '../../cli/nearest.ts';

/**
 * Whether one letter is added, dropped, changed or swapped within a word of four letters or more. Names that differ
 * in a digit, a short suffix or a last letter, such as `node-a` and `node-b`, are siblings and no slips.
 */
export function isSlip(typed: string, real: string): boolean {
  if (Math.abs(typed.length - real.length) > 1 || typed === real) return false;
  let start = 0;
  while (typed[start] === real[start]) start++;
  let end = 0;
  while (end < Math.min(typed.length, real.length) - start && typed.at(-1 - end) === real.at(-1 - end)) end++;
  const [a, b] = [typed.slice(start, typed.length - end), real.slice(start, real.length - end)];
  const isSwap = a.length === 2 && b === `${a[1]}${a[0]}`;
  if (!/^[a-z]+$/.test(a + b) || (!isSwap && Math.max(a.length, b.length) > 1)) return false;
  const before = real.slice(Math.max(0, start - 4), start).replace(/.*[^a-z]/s, '');
  const after = real.slice(real.length - end).replace(/[^a-z].*/s, '');
  if (a.length === 1 && b.length === 1 && after === '') return false;
  return before.length + b.length + after.length >= 4;
}

export function isSameText(a: string, b: string): boolean {
  return a.toLowerCase() === b.toLowerCase();
}

/** The value that was probably meant, or else some that exist. */
export function choose(typed: string, values: string[]): string {
  const near = nearest(
    typed,
    values.map((value) => value.toLowerCase()),
  );
  const meant = values.find((value) => value.toLowerCase() === near);
  if (meant) return `did you mean ${meant}?`;
  return `${values.length > 8 ? 'some are' : 'they are'} ${values.slice(0, 8).join(', ')}`;
}
