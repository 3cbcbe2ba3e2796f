import { FedError } from '../fed-error.ts';

const unitMs: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
const term = /(\d+(?:\.\d+)?|\.\d+)(ms|s|m|h)/g;

/** Reads a duration as kubectl does (`500ms`, `1.5s`, `1h30m`, `0`), in milliseconds. `what` names its source. */
export function parseDuration(text: string, what: string): number {
  if (text === '0') return 0;
  if (text === '' || text.replaceAll(term, '') !== '') {
    throw new FedError('Usage', `${what}: "${text}" is not a duration; write it like 500ms, 10s or 1h30m`);
  }
  let ms = 0;
  for (const [, amount, unit = ''] of text.matchAll(term)) ms += Number(amount) * (unitMs[unit] ?? 0);
  return Math.round(ms);
}

export function formatSeconds(ms: number): string {
  return `${Number((ms / 1000).toFixed(2))}s`;
}
