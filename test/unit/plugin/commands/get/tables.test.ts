import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { problemsFirst, tabulateClusters } from '../../../../../plugin/commands/clusters/table.ts';
import { renderTables } from '../../../../../plugin/commands/get/render.ts';
import { formatCell } from '../../../../../plugin/output/table.ts';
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

test.each([
  ['one\nfake row', 'one...'],
  ['\u001b[2J\u0007\u009b\u202e\t', '^[[2J\\u0007\\u009b\\u202e\\t'],
  [9007199254740993n, '9007199254740993'],
  [false, 'false'],
  [0, '0'],
  [[1, null, { b: 'x', a: 0.5 }], '[1 <nil> map[a:0.5 b:x]]'],
])('cell %# is one inert line', (cell, expected) => {
  expect(formatCell(cell)).toBe(expected);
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

test('clusters with problems come first', () => {
  const cluster = (name: string, status: object) => ({
    metadata: { name },
    status: { since: '2030-01-01T00:00:00Z', nodes: [], ...status },
  });
  const clusters = [
    cluster('a', { state: 'Ready', heartbeatAgeMs: 1200, roundTripMs: 0.4, kubernetesVersion: 'v1.34.0' }),
    cluster('b', { state: 'Degraded', reason: 'HeartbeatLost' }),
    cluster('c', { state: 'Offline', reason: 'Silent' }),
  ] as Parameters<typeof tabulateClusters>[0];
  expect(tabulateClusters(clusters.sort(problemsFirst), false, Date.parse('2030-01-01T00:20:00Z'))).toEqual([
    ['CLUSTER', 'STATE', 'HEARTBEAT', 'RTT', 'VERSION', 'SINCE', 'REASON'],
    ['c', 'Offline', '<none>', '<none>', '<none>', '20m', 'Silent'],
    ['b', 'Degraded', '<none>', '<none>', '<none>', '20m', 'HeartbeatLost'],
    ['a', 'Ready', '1s', '1ms', 'v1.34.0', '20m', '<none>'],
  ]);
});
