import { expect, test } from 'vitest';
import { parseDuration } from '../../../../shared/base/duration.ts';

test('durations are read as kubectl reads them', () => {
  expect(['0', '500ms', '1.5s', '.5m', '1h30m'].map((text) => parseDuration(text, '--x'))).toEqual([
    0, 500, 1500, 30_000, 5_400_000,
  ]);
  for (const text of ['', '10', '-1s', '1d', 's', '1s '])
    expect(() => parseDuration(text, '--x')).toThrow(/^--x: .* is not a duration/);
});
