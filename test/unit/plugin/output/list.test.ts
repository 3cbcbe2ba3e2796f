import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { renderList } from '../../../../plugin/commands/get/render.ts';
import { jsonList, type ListSyntax, yamlList } from '../../../../plugin/output/list.ts';
import type { Answer } from '../../../../shared/fleet/answer.ts';
import { answerOf, fresh, missing, table } from '../../support/answers.ts';

const listOf = (syntax: ListSyntax, ...items: object[]) =>
  [...syntax.list(items.map(syntax.item), () => ({}))].join('');
const jsonOf = (answer: Answer) => JSON.parse([...renderList(answer, jsonList)].join(''));

const pieces = [
  ...'01789eExXob_.,:-+ #\n\t\r"\'\\|>!&*?%@`~=<[]{}/ay\u001b\u007f\u0085\u009b\u00a0\u2028\u202e\ufeff\uffff日😀'.match(
    /./gsu,
  )!,
  ...'no On NULL true .inf .NaN 2024-01-02 T10:00:00Z --- __proto__'.split(' '),
  'k'.repeat(600),
];
const tricky = fc.array(fc.constantFrom(...pieces), { maxLength: 6 }).map((parts) => parts.join(''));
const { object: objects } = fc.letrec((tie) => ({
  value: fc.oneof(
    { maxDepth: 4 },
    tricky,
    fc.constantFrom(null, true, 0, -3, 1.5, 1e-7, 1e21),
    fc.array(tie('value'), { maxLength: 3 }),
    tie('object'),
  ),
  object: fc.dictionary(tricky, tie('value'), { maxKeys: 3, noNullPrototype: true }),
}));

test.each([
  ['JSON', jsonList, (text: string) => JSON.parse(text)],
  ['YAML 1.1', yamlList, (text: string) => parse(text, { version: '1.1' })],
  ['YAML 1.2', yamlList, (text: string) => parse(text, { version: '1.2' })],
])('any objects read back the same as %s, and hold nothing that a terminal obeys', (_, syntax, read) => {
  const property = fc.property(fc.array(objects, { maxLength: 3 }), (items) => {
    const text = listOf(syntax, ...items);
    expect(read(text)).toEqual({ apiVersion: 'v1', items, kind: 'List', metadata: { resourceVersion: '' } });
    expect(text.replaceAll('\n', '')).not.toMatch(/[\p{Cc}\u2028\u202e]/u);
  });
  fc.assert(property, { seed: 1, numRuns: 3000 });
});

test('YAML quotes what an old reader would convert, and nothing ordinary', () => {
  const quoted = [
    'yes',
    'N',
    'off',
    '~',
    '010',
    '0x1F',
    '0b1',
    '1_000',
    '1e3',
    '1:30',
    '2024-01-02',
    '=',
    '<<',
  ];
  const bare = ['100m', '10.0.0.1', 'nginx:1.27', '--port=80', '/healthz', 'Back-off pulling'];
  for (const value of quoted) expect(yamlList.item({ value })).toBe(`- value: "${value}"\n`);
  for (const value of bare) expect(yamlList.item({ value })).toBe(`- value: ${value}\n`);
});

test('JSON is indented by four, with sorted keys', () => {
  const list = {
    apiVersion: 'v1',
    items: [{ a: [1], b: {} }, { c: 1 }],
    kind: 'List',
    metadata: { resourceVersion: '' },
  };
  expect(listOf(jsonList, { b: {}, a: [1] }, { c: 1 })).toBe(`${JSON.stringify(list, undefined, 4)}\n`);
});

test('an object claims to be from another cluster, and stale', async () => {
  const annotations = {
    'kubectl-fed.dev/cluster': 'prod',
    'kubectl-fed.dev/stale-as-of': 'then',
    own: 'kept',
  };
  const answer = answerOf(
    await fresh('dev', [{ rows: [{ object: { metadata: { name: 'a', annotations } } }] }]),
  );
  expect(jsonOf(answer).items[0].metadata.annotations).toEqual({
    'kubectl-fed.dev/cluster': 'dev',
    own: 'kept',
  });
});

test.each([
  ['not gzip', Buffer.from('junk')],
  ['cut short', gzipSync('{"rows":[]}').subarray(0, -4)],
  ['null', gzipSync('null')],
  ['rows without objects', gzipSync('{"rows":[{}]}')],
  [
    'nested too deep to print',
    gzipSync(`{"rows":[{"object":{"metadata":{},"a":${'['.repeat(1e5)}${']'.repeat(1e5)}}}]}`),
  ],
])("a cluster's second page is %s", async (_, bytes) => {
  const [a, b] = [await fresh('a', [table([], ['first'])]), await fresh('b', [table([], ['other'])])];
  a.parts[0]!.pages.push(bytes);
  expect(jsonOf(answerOf(a, b))).toMatchObject({
    items: [{ metadata: { name: 'other' } }],
    coverage: {
      complete: false,
      clusters: [{ name: 'a', state: 'missing', reason: 'APIError', items: 0 }, { state: 'fresh' }],
    },
  });
});

test('no cluster answered, or every one is hidden', () => {
  expect(jsonOf(answerOf(missing('a', 'Offline')))).toMatchObject({
    items: [],
    coverage: { complete: false },
  });
  expect(jsonOf({ clusters: [], hidden: 2 }).coverage).toEqual({ complete: false, hidden: 2, clusters: [] });
});

test('one cluster has more JSON than a string can hold', async () => {
  const object = { metadata: { name: 'big' }, data: 'x'.repeat(1 << 20) };
  const cluster = await fresh('a', [{ rows: Array.from({ length: 8 }, () => ({ object })) }]);
  cluster.parts[0]!.pages = Array(65).fill(cluster.parts[0]!.pages[0]);
  const lengths = Array.from(renderList(answerOf(cluster), jsonList), (chunk) => chunk.length);
  expect(lengths.reduce((sum, length) => sum + length)).toBeGreaterThan(520 << 20);
  expect(Math.max(...lengths)).toBeLessThan(2 << 20);
});
