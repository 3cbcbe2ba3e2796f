/** Keeps the ages in cached table cells running, so that an old row prints as the member would print it now. */
import { formatAge, parseAge } from '../../../shared/base/duration.ts';
import type { Column, Row } from '../../../shared/member/page.ts';

/** A cell's index, and the wall-clock second that the age in it counts from. */
export type TimeOrigin = [cell: number, second: number];

/** An age is a whole cell, or the end of `3 (5m ago)`. */
const age = /^(?:\d+[smhdy]){1,2}$|(?<=\()(?:\d+[smhdy]){1,2}(?= ago\)$)/;
/** Allows for the delay between the member's printing and our reading, and for the usual clock skew. */
const slackSeconds = 3;

/** The built-in columns that hold an age have the type `string`. Each comes with the fields that it counts from. */
const sourcesByColumn: Record<string, RegExp | undefined> = {
  Age: /^creationTimestamp$/,
  Restarts: /^finishedAt$/,
  Duration: /^startTime$/,
  'Last Schedule': /^lastScheduleTime$/,
  'Last Seen': /^(lastObservedTime|lastTimestamp|firstTimestamp|eventTime)$/,
  'First Seen': /^(firstTimestamp|eventTime)$/,
};

/**
 * Finds what the ages in a row count from. A printed age is rounded, so the exact time is taken from the object where
 * one fits it. If none does, as with a wrong clock, the age is trusted.
 */
export function findOrigins({ cells = [], object }: Row, columns: Column[], nowMs: number): TimeOrigin[] {
  const now = Math.floor(nowMs / 1000);
  return columns.flatMap(({ name, type }, index): TimeOrigin[] => {
    const cell = cells[index];
    const keys = type === 'date' ? /./ : sourcesByColumn[name];
    const [printed] = (keys && typeof cell === 'string' && age.exec(cell)) || [];
    if (!keys || !printed) return [];
    if (type !== 'date' && name === 'Duration' && !isRunningJob(object)) return [];
    const seconds = parseAge(printed) ?? 0;
    const fits = (second: number): boolean =>
      [-slackSeconds, 0, slackSeconds].some(
        (slack) => formatAge((now - second + slack) * 1000) === printed,
      ) || Math.abs(now - second - seconds) <= slackSeconds;
    const fitting = timesIn(object, keys).filter(fits);
    return [[index, fitting.length > 0 ? Math.max(...fitting) : now - seconds]];
  });
}

export function cellsAt(cells: unknown[], origins: TimeOrigin[], nowMs: number): unknown[] {
  const current = [...cells];
  for (const [index, second] of origins) {
    current[index] = String(cells[index]).replace(age, formatAge(nowMs - second * 1000));
  }
  return current;
}

function isRunningJob({ kind, status }: Row['object'] & { status?: { completionTime?: string } }): boolean {
  return kind === 'Job' && !status?.completionTime;
}

function timesIn(value: object, keys: RegExp, found: number[] = []): number[] {
  for (const [key, inner] of Object.entries(value) as [string, unknown][]) {
    if (typeof inner === 'object' && inner !== null) timesIn(inner, keys, found);
    else if (typeof inner === 'string' && keys.test(key) && /^\d{4}-\d\d-\d\dT/.test(inner)) {
      found.push(Math.floor(Date.parse(inner) / 1000));
    }
  }
  return found;
}
