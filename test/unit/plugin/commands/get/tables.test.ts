import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { renderTables } from '../../../../../plugin/commands/get/render.ts';
import { formatAge } from '../../../../../shared/base/duration.ts';
import type { Answer } from '../../../../../shared/fleet/answer.ts';
import { mergeColumns } from '../../../../../shared/fleet/rows.ts';
import { answerOf, fresh, table } from '../../../support/answers.ts';

async function linesOf(answer: Answer, options = {}) {
  const chunks = renderTables(answer, { wide: false, allNamespaces: false, ...options });
  return (await text(Readable.from(chunks))).split('\n').slice(0, -1);
}

test('members print different columns', async () => {
  const answer = answerOf(
    await fresh('a', [table(['Name', 'Size', 'Zone*', 'Age'], ['x', 1, 'z1', '1d'])]),
    await fresh('b', [
      table(['Name', 'Colour', 'Zone', 'SIZE', 'Age', 'IP*'], ['y', 'red', 'z2', 2, '2d', 'ip']),
    ]),
    await fresh('c', [table(['Name', 'Unused'])]),
  );
  expect(await linesOf(answer, { allNamespaces: true })).toEqual([
    'CLUSTER   NAMESPACE   NAME   COLOUR   SIZE   ZONE   AGE',
    'a         shop        x      <n/a>    1      z1     1d',
    'b         shop        y      red      2      z2     2d',
  ]);
});

test('whatever the columns, each cell appears once and under its own header', () => {
  const column = fc.record({ name: fc.constantFrom('a', 'A', 'b', 'c', 'd'), type: fc.constant('string') });
  const property = fc.property(fc.array(fc.array(column)), (layouts) => {
    const merged = mergeColumns(layouts, true);
    for (const [layout, columns] of layouts.entries()) {
      const placed = merged.filter(({ sources }) => sources[layout] !== undefined);
      expect(placed).toHaveLength(columns.length);
      expect(new Map(placed.map(({ header, sources }) => [sources[layout], header]))).toEqual(
        new Map(columns.map(({ name }, index) => [index, name.toUpperCase()])),
      );
    }
  });
  fc.assert(property, { seed: 1 });
});

test('rows have too few cells, too many, and wide characters', async () => {
  const page = table(['Name', 'Note', 'Age'], ['a', '日本語', '1d', 'extra'], ['b', null, '2d'], ['c']);
  expect(await linesOf(answerOf(await fresh('eu', [page])))).toEqual([
    'CLUSTER   NAME   NOTE     AGE',
    'eu        a      日本語   1d',
    'eu        b               2d',
    'eu        c',
  ]);
});

test('ages have the steps of kubectl', () => {
  const seconds = [
    -5,
    119,
    120,
    125,
    601,
    3 * 3600 + 60,
    47 * 3600,
    49 * 3600,
    9 * 86_400,
    800 * 86_400,
    4e8,
  ];
  expect(seconds.map((age) => formatAge(age * 1000)).join(' ')).toBe(
    '0s 119s 2m 2m5s 10m 3h1m 47h 2d1h 9d 2y70d 12y',
  );
});
