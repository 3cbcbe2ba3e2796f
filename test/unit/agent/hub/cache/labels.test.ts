import { expect, test } from 'vitest';
import { formatLabel, neededUntil } from '../../../../../agent/hub/cache/history/labels.ts';

test('a month of segments is ranked in linear time', () => {
  const segment = (stamp: number, index: number) => ({
    label: formatLabel({ kind: 'segment', term: 't', stamp, index, fromMs: index, toMs: stamp, lists: [] }),
  });
  const files = [...Array.from({ length: 40_000 }, (_, at) => segment(at, at)), segment(40_000, 39_998)];
  const before = process.cpuUsage();
  const needs = [...neededUntil(files).values()];
  // A quadratic search takes several seconds.
  expect(process.cpuUsage(before).user).toBeLessThan(2_000_000);
  expect(needs.slice(-4)).toEqual([39_997, -Infinity, -Infinity, 40_000]);
});
