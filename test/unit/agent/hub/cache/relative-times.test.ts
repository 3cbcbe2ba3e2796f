import { describe, expect, test } from 'vitest';
import { cellsAt, findOrigins } from '../../../../../agent/hub/cache/relative-times.ts';

describe('an hour later', () => {
  const now = Date.parse('2030-01-01T12:00:00Z');
  const ago = (minutes: number) => new Date(now - minutes * 60_000).toISOString();

  test.for([
    [
      'an age counts from the exact time',
      'Age',
      'string',
      '23h',
      { metadata: { creationTimestamp: ago(23 * 60 + 59) } },
      '25h',
    ],
    [
      "an age is trusted if the member's clock is off",
      'Age',
      'string',
      '5m',
      { metadata: { creationTimestamp: ago(-5) } },
      '66m',
    ],
    [
      'restarts',
      'Restarts',
      'string',
      '3 (5m ago)',
      { status: [{ finishedAt: ago(5) }, { finishedAt: ago(9) }] },
      '3 (66m ago)',
    ],
    ["a CRD's date column", 'Synced', 'date', '30s', { status: { at: ago(0.5) } }, '61m'],
    ['a job that runs', 'Duration', 'string', '10m', { kind: 'Job', status: { startTime: ago(10) } }, '71m'],
    [
      'a job that has ended',
      'Duration',
      'string',
      '10m',
      { kind: 'Job', status: { completionTime: ago(1) } },
      '10m',
    ],
    ['a name that looks like an age', 'Name', 'string', '5m', {}, '5m'],
    ['no age', 'Last Schedule', 'string', '<none>', {}, '<none>'],
  ] as const)('%s', ([, name, type, cell, object, expected]) => {
    const origins = findOrigins({ cells: [cell], object }, [{ name, type }], now);
    expect(cellsAt([cell], origins, now + 61 * 60_000)).toEqual([expected]);
  });
});
