/** Past moments as users type them. History is dated by the hub's clock, so only that clock can settle `15m`. */
import { parseDuration } from './duration.ts';
import { FedError } from './errors.ts';

/** `flag` and `text` are kept for messages. */
export type PastMoment = { flag: string; text: string } & ({ agoMs: number } | { epochMs: number });

const timePattern = /^(\d{4}-\d\d-\d\d)[T ](\d\d:\d\d)(:\d\d(?:\.\d+)?)?(Z|[+-]\d\d:\d\d)?$/i;
const examples = 'write it like 15m, 1h30m or 2027-01-02T10:00:00Z';

/** Reads a duration before now (`15m`, `1h30m`) or an RFC 3339 time, whose seconds may be left out. */
export function parseMoment(text: string, flag: string): PastMoment {
  const refusal = (why: string): FedError => new FedError('Usage', `${flag}: "${text}" ${why}`);
  const [, day, minute, second = ':00', zone] = timePattern.exec(text) ?? [];
  if (day) {
    const local = `${day}T${minute}${second}`;
    const asUtc = Date.parse(`${local}Z`);
    const epochMs = Date.parse(local + (zone?.toUpperCase() ?? 'Z'));
    // `Date.parse` takes 30 February for a day in March.
    if (!(epochMs >= 0) || !formatMoment(asUtc).startsWith(day))
      throw refusal(`is not a valid time; ${examples}`);
    if (!zone) throw refusal(`has no time zone; write ${local}Z for UTC, or add an offset such as +01:00`);
    return { flag, text, epochMs };
  }
  let agoMs: number;
  try {
    agoMs = parseDuration(text, flag);
  } catch {
    throw refusal(`is neither a duration nor a time with a date and a zone; ${examples}`);
  }
  if (agoMs === 0) throw refusal(`is not in the past; ${examples}`);
  return { flag, text, agoMs };
}

/** Gives the moment in milliseconds since the epoch. `nowMs` is the hub's present time. */
export function resolveMoment(moment: PastMoment, nowMs: number): number {
  if ('agoMs' in moment) return Math.max(0, nowMs - moment.agoMs);
  if (moment.epochMs <= nowMs) return moment.epochMs;
  throw new FedError(
    'Usage',
    `${moment.flag}: "${moment.text}" is in the future, as the hub's clock reads ${formatMoment(nowMs)}; give an earlier time, or a duration such as 15m`,
  );
}

/** RFC 3339 in UTC, to the second, for people. */
export function formatMoment(epochMs: number): string {
  return new Date(epochMs).toISOString().replace(/\.\d+Z$/, 'Z');
}
