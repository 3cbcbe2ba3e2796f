import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { describe, expect, test } from 'vitest';
import type { GetFlags } from '../../../../../plugin/commands/get/command.ts';
import { chooseRenderer } from '../../../../../plugin/commands/get/render.ts';
import { readStaleness } from '../../../../../plugin/client/query.ts';
import { filterAnswer } from '../../../../../plugin/output/where/filter.ts';
import { parseCondition } from '../../../../../plugin/output/where/parse.ts';
import { customColumnsOfFile } from '../../../../../plugin/output/columns.ts';
import type { Answer } from '../../../../../shared/fleet/answer.ts';
import type { FleetQuery } from '../../../../../shared/fleet/query.ts';
import { answerOf, fresh, stale, table } from '../../../support/answers.ts';

const query: FleetQuery = {
  targets: [{ resource: 'pods', names: [] }],
  table: true,
  detail: 'object',
  timeoutMs: 1,
};
const formatOf = (flags: Partial<GetFlags>) => chooseRenderer({ timeout: '1s', ...flags } as GetFlags);
const render = (answer: Answer, flags: Partial<GetFlags>) =>
  text(Readable.from(formatOf(flags).render(answer, query)));

/** A cluster with a pod for each size. */
function sized(cluster: string, ...sizes: unknown[]) {
  const page = table(['Name', 'Size'], ...sizes.map((size, index) => [`p${index}`, size]));
  for (const { object, cells } of page.rows) Object.assign(object, { size: cells![1] });
  return fresh(cluster, [page]);
}

describe('stale rows', async () => {
  const answer = answerOf(await sized('a', 1), stale(await sized('b', 1, 2)), stale(await sized('c')));

  test('carry their age in every table', async () => {
    expect(await render(answer, {})).toMatch(/SIZE +STALE\na +p0 +1\nb +p0 +1 +3h\n/);
    expect(await render(answer, { output: 'custom-columns=n:.size' })).toMatch(/n +STALE\na +1\nb +1 +3h\n/);
    expect(await render(answer, { groupBy: '.size' })).toMatch(
      /STALE\n1 +2 +a,b +b=3h\n2 +1 +b +b=3h\n<unknown> +\? +c\n$/,
    );
    expect(await render(answerOf(answer.clusters[0]!, answer.clusters[2]!), {})).not.toContain('STALE');
  });

  test('carry their time in a List', async () => {
    const { items } = JSON.parse(await render(answer, { output: 'json' }));
    expect(items[0].metadata.annotations).toEqual({ 'kubectl-fed.dev/cluster': 'a' });
    expect(items[1].metadata.annotations['kubectl-fed.dev/stale-as-of']).toBe(
      answer.clusters[1]!.coverage.asOf,
    );
  });

  test.each([
    [{}, 86_400_000],
    [{ output: 'name' }, 0],
    [{ output: 'jsonpath={.items}' }, 0],
    [{ output: 'name', maxStale: '1m' }, 60_000],
    [{ output: 'name', cached: true }, 86_400_000],
  ])('with %j may be %i ms old', (flags: Partial<GetFlags>, ms) => {
    expect(readStaleness(flags, formatOf(flags).marksStale).maxStaleMs).toBe(ms);
  });

  test('cannot be both asked for and ruled out', () => {
    expect(() => readStaleness({ cached: true, maxStale: '0s' }, true)).toThrow(/--max-stale 0/);
    expect(() => readStaleness({ cached: true, contexts: ['a'] }, true)).toThrow(/--contexts/);
  });
});

test('quantities sort by size across clusters, after objects that lack the field', async () => {
  const answer = answerOf(await sized('a', '1Gi', '500m'), await sized('b', '900Mi', undefined, 2));
  expect(await render(answer, { output: 'name', sortBy: 'size' })).toBe(
    'b\tpod/p1\na\tpod/p1\nb\tpod/p2\nb\tpod/p0\na\tpod/p0\n',
  );
  await expect(render(answer, { sortBy: '.sise' })).rejects.toThrow(/no object has \.sise/);
});

test('a sorted List is too large to hold as text', async () => {
  const rows = Array.from({ length: 70 }, (_, index) => ({
    object: { metadata: { name: `${69 - index}` }, data: 'x'.repeat(1 << 20) },
  }));
  const output = await render(answerOf(await fresh('a', [{ rows }])), {
    output: 'json',
    sortBy: '.metadata.name',
  });
  expect(
    JSON.parse(output).items.map((item: (typeof rows)[0]['object']) => [
      +item.metadata.name,
      item.data.length,
    ]),
  ).toEqual(rows.map((_, index) => [index, 1 << 20]));
}, 30_000);

test('tables shorten the name of a context, and -o name keeps it whole', async () => {
  const context = 'gke_shop_us-east1_prod';
  const answer = answerOf(await sized(context, 1));
  await filterAnswer(answer, [parseCondition('CLUSTER=prod')]);
  expect(await render(answer, { noHeaders: true })).toMatch(/^prod +p0/);
  expect(await render(answer, { groupBy: '.size' })).toMatch(/ prod\n$/);
  expect(await render(answer, { output: 'name' })).toBe(`${context}\tpod/p0\n`);
});

test('--group-by refuses a path that no object has, and takes one that only some have', async () => {
  const answer = answerOf(await sized('a', 1), await sized('b', undefined));
  expect(await render(answer, { groupBy: '.size' })).toMatch(/\n1 +1 +a\n<none> +1 +b\n$/);
  expect(() => render(answer, { groupBy: '.sise' })).toThrow('--group-by: no object has .sise');
  expect(await render(answerOf(await sized('a')), { groupBy: '.sise' })).toMatch(/<absent> +0 +a/);
});

test('values that differ after a line break are different groups', async () => {
  const answer = answerOf(await sized('a', 'x\n1'), await sized('b', 'x\n2'));
  expect(await render(answer, { groupBy: '.size', noHeaders: true })).toMatch(/^x\\n1 +1 +a\nx\\n2 +1 +b\n$/);
});

test('a template prints inert text on a terminal, and exact text into a pipe', async () => {
  const answer = answerOf(await sized('a', '\u001b[2J\r\n'));
  const print = (isTerminal: boolean) =>
    text(
      Readable.from(
        chooseRenderer({ timeout: '1s', output: 'jsonpath={.items[*].size}' }, isTerminal).render(
          answer,
          query,
        ),
      ),
    );
  expect([await print(true), await print(false)]).toEqual(['^[[2J\\r\n', '\u001b[2J\r\n']);
});

test.each([
  [{ output: 'xml' }, /--output is one of/],
  [{ output: 'json', template: 'x' }, /--template does not go with -o json/],
  [{ template: '' }, /Go template is empty/],
  [{ output: 'custom-columns=NAME' }, /not HEADER:PATH/],
  [{ output: 'jsonpath=' }, /template is empty/],
  [{ output: 'jsonpath-file=absent.txt' }, /cannot read absent.txt/],
  [{ output: 'json', showLabels: true }, /does not go with/],
  [{ output: 'json', groupBy: '.a' }, /table of its own/],
])('%j is refused', (flags, message) => {
  expect(() => formatOf(flags)).toThrow(message);
});

test('a columns file lacks a path', () => {
  expect(() => customColumnsOfFile('A B\n.a\n', 'f')).toThrow('f has 2 headers and 1 paths');
});

describe('--where', () => {
  test.each([
    ['SIZE=3', '3 (5m ago)', 1],
    ['SIZE != Running', 'Running', 0],
    ['SIZE>9', '10 (5m ago)', 1],
    ['SIZE>10', '10', 0],
    ['SIZE>=0.7', '700m', 1],
    ['SIZE<1Gi', '1000Mi', 1],
    ['SIZE>90m', '2d3h', 1],
    ['SIZE<1h', '59m30s', 1],
    ['SIZE>1', '<none>', 0],
    ['SIZE<1Gi', '<none>', 0],
    ['SIZE!=<pending>', '<pending>', 0],
    ['SIZE= >3', '>3', 1],
  ])('%s on %s keeps %i', async (condition, cell, items) => {
    const answer = answerOf(await sized('a', cell));
    expect(await filter(answer, condition)).toEqual([]);
    expect(answer.clusters[0]!.coverage.items).toBe(items);
  });

  const filter = (answer: Answer, ...conditions: string[]) =>
    filterAnswer(answer, conditions.map(parseCondition));

  test('one cluster lacks the column', async () => {
    const answer = answerOf(await sized('a', 1, 5), await fresh('b', [table(['Name'], ['x'])]));
    expect(await filter(answer, 'size>2')).toEqual([
      '--where "size>2" left out pods that have no column size, in b',
    ]);
    expect(answer.clusters.map(({ coverage }) => coverage.items)).toEqual([1, 0]);
    expect(await render(answer, { output: 'name' })).toBe('a\tpod/p1\n');
  });

  test('no cluster has the column, or a cell that can be compared', async () => {
    await expect(filter(answerOf(await sized('a')), 'SISE=1')).rejects.toThrow(/prints SISE; .*SIZE/);
    await expect(filter(answerOf(await sized('a', 'big')), 'SIZE>1')).rejects.toThrow(/such as "big"/);
  });

  test('a custom column is a printed column', async () => {
    const answer = answerOf(await sized('a', 1, 5));
    await filterAnswer(
      answer,
      [parseCondition('MINE=5')],
      formatOf({ output: 'custom-columns=MINE:.size' }).table,
    );
    expect(await render(answer, { output: 'name' })).toBe('a\tpod/p1\n');
  });
});

test('columns with no header give nothing but their values, and so no stale ones unasked', async () => {
  const flags = { output: 'custom-columns=:metadata.name', noHeaders: true };
  expect(await render(answerOf(await sized('a', 1, 2)), flags)).toBe('p0\np1\n');
  expect(formatOf(flags).marksStale).toBe(false);
  const mixed = { ...flags, output: 'custom-columns=:metadata.name,SIZE:size' };
  expect(await render(answerOf(await sized('a', 1)), mixed)).toMatch(/^a +p0 +1\n$/);
});

test.each([
  ['{range .size}{.items[*]}{end}', 'x'],
  ['{.size.items[]}', 'x'],
  ['{.kind} {.items[*].metadata.name}', 'List p0'],
  ["{['coverage'].complete}", 'true'],
])('for one named object, %s prints %s', async (template, printed) => {
  const named = { ...query, targets: [{ resource: 'pods', names: ['p0'] }] };
  const answer = answerOf(await sized('a', { items: ['x'] }));
  expect(await text(Readable.from(formatOf({ output: 'jsonpath', template }).render(answer, named)))).toBe(
    printed,
  );
});
