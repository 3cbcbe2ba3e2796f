import { FedError } from './errors.ts';

const seconds = { ms: 0.001, s: 1, m: 60, h: 3600, d: 86_400, y: 365 * 86_400 };
type Unit = keyof typeof seconds;
const durationTerm = /(\d+(?:\.\d+)?|\.\d+)(ms|s|m|h)/g;
const ageTerm = /(\d+(?:\.\d+)?)(ms|[smhdy])/gy;

/** Reads a duration as kubectl does (`500ms`, `1.5s`, `1h30m`, `0`), in milliseconds. `what` names its source. */
export function parseDuration(text: string, what: string): number {
  const total = text === '0' ? 0 : sumTerms(text, durationTerm, 1000);
  if (total !== undefined) return Math.round(total);
  throw new FedError('Usage', `${what}: "${text}" is not a duration; write it like 500ms, 10s or 1h30m`);
}

/** Reads an age as kubectl prints it (`90s`, `3d4h`), or a round trip (`40ms`), in seconds. */
export function parseAge(text: string): number | undefined {
  return sumTerms(text, ageTerm, 1);
}

/** Returns undefined unless the whole text consists of such terms. */
function sumTerms(text: string, term: RegExp, perSecond: number): number | undefined {
  if (text === '' || text.replaceAll(term, '') !== '') return undefined;
  let total = 0;
  for (const [, amount, unit] of text.matchAll(term))
    total += Number(amount) * (seconds[unit as Unit] * perSecond);
  return total;
}

export function formatSeconds(ms: number): string {
  return `${Number((ms / 1000).toFixed(2))}s`;
}

/** Below each bound, in seconds, an age is shown in these units. The steps are those of kubectl's AGE column. */
const steps: [below: number, unit: Unit, rest?: Unit][] = [
  [2 * seconds.m, 's'],
  [10 * seconds.m, 'm', 's'],
  [3 * seconds.h, 'm'],
  [8 * seconds.h, 'h', 'm'],
  [2 * seconds.d, 'h'],
  [8 * seconds.d, 'd', 'h'],
  [2 * seconds.y, 'd'],
  [8 * seconds.y, 'y', 'd'],
];

/** A time in the future, which only a wrong clock gives, is `0s`. */
export function formatAge(ms: number): string {
  const age = Math.max(0, Math.floor(ms / 1000));
  const [, unit = 'y', rest] = steps.find(([below]) => age < below) ?? [];
  const remainder = rest ? Math.floor((age % seconds[unit]) / seconds[rest]) : 0;
  return `${Math.floor(age / seconds[unit])}${unit}${remainder > 0 ? `${remainder}${rest}` : ''}`;
}
