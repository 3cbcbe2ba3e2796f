import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { compareAnswer, verdictOf } from '../../../../../plugin/commands/diff/comparison.ts';
import { renderJson, renderText } from '../../../../../plugin/commands/diff/render.ts';
import { ClusterColumns } from '../../../../../plugin/output/cluster-columns.ts';
import { conclude } from '../../../../../plugin/output/conclusion.ts';
import type { Answer, ClusterAnswer } from '../../../../../shared/fleet/answer.ts';
import { answerOf, fresh, missing, stale } from '../../../support/answers.ts';

function holding(name: string, data: object) {
  const object = { apiVersion: 'v1', kind: 'ConfigMap', metadata: { name: 'a' }, data };
  return fresh(name, [{ rows: [{ object }] }]);
}
const [a1, b1, b2, c1, c2] = await Promise.all(
  ['a1', 'b1', 'b2', 'c1', 'c2'].map(([name, x]) => holding(name, { x })),
);
const lacking = await fresh('c', []);
const twin: ClusterAnswer = { ...b1, coverage: { ...b1.coverage, sameAs: 'a' } };

test.each<[string, Answer, number]>([
  ['all the same', answerOf(a1, b1, c1), 0],
  ['one differs', answerOf(a1, b1, c2), 4],
  ['one lacks it', answerOf(a1, b1, lacking), 4],
  ['two differ, and one is missing', answerOf(a1, b2, missing('c', 'Offline')), 4],
  ['two agree, and one is missing', answerOf(a1, b1, missing('c', 'Offline')), 3],
  ['a stale one agrees', answerOf(a1, b1, stale(c1)), 3],
  ['a stale one differs', answerOf(a1, b1, stale(c2)), 3],
  ['a stale one lacks it', answerOf(a1, b1, stale(lacking)), 3],
  ['only a stale one has it', answerOf(stale(a1), lacking), 3],
  ['one is hidden', { ...answerOf(a1, b1), hidden: 1 }, 3],
  ['only one cluster', answerOf(a1), 3],
  ['two contexts that may be one cluster', answerOf(a1, twin), 3],
])('%s', (_, answer, code) => {
  const comparison = compareAnswer(answer);
  const clusters = answer.clusters.map(({ coverage }) => coverage);
  const findings = verdictOf(comparison, 'cm/a');
  expect(conclude({ coverage: { clusters, hidden: answer.hidden, action: 'read' }, findings }).code).toBe(
    code,
  );
  expect(comparison.result).toBe({ 0: 'same', 3: 'unproven', 4: 'different' }[code]);
});

test('the verdict accounts for a variant that only a stale cluster has', async () => {
  const answer = answerOf(a1, b2, stale(await holding('c', { x: '3' })));
  expect(verdictOf(compareAnswer(answer), 'cm/a')[0]?.message).toBe(
    'cm/a has 2 variants in 2 fresh clusters; stale copies show 1 more variant',
  );
});

async function printed(...data: object[]) {
  const answer = answerOf(...(await Promise.all(data.map((each, index) => holding(`c${index}`, each)))));
  const screen = { width: Infinity, hasColour: false };
  const all = await text(
    Readable.from(renderText(compareAnswer(answer), answer, new ClusterColumns({}), screen)),
  );
  return all
    .slice(all.indexOf('\n\n') + 2)
    .trimEnd()
    .split('\n');
}

test('a file is shown as a line diff against the commonest one', async () => {
  const [usual, odd] = ['x\ny\n', 'x\nz\n'].map((file) => ({ 'app.conf': file }));
  expect(await printed(odd, usual, usual, {})).toEqual([
    '.data["app.conf"]',
    ...['--- A', '+++ B', '@@ -1,2 +1,2 @@', ' x', '-y', '+z', 'C   <unset>'].map((line) => `  ${line}`),
  ]);
});

test('line ends are visible', async () => {
  expect(await printed({ f: 'x\n' }, { f: 'x\r\n' }, { f: 'x' })).toEqual(
    expect.arrayContaining(['  +x\\r', '  \\ No newline at end of file']),
  );
});

test('values that look alike are told apart', async () => {
  const values = [3, '3', '3 ', '3\u00a0', '', '<unset>', undefined];
  const lines = await printed(...values.map((x) => ({ x })));
  expect(lines.slice(1).map((line) => line.slice(6))).toEqual([
    '3',
    '"3"',
    '"3 "',
    '"3\\u00a0"',
    '""',
    '"<unset>"',
    '<unset>',
  ]);
});

test('hostile keys and values stay text', async () => {
  const hostile = '\u001b[2J\u009b\u202e';
  const lines = await printed({ [hostile]: hostile, file: `${hostile}\n` }, { file: 'x\n' });
  expect(lines.join('')).toMatch(/^[ -~]+$/);
});

test('JSON keeps every digit, and marks stale clusters', async () => {
  const answer = answerOf(
    await holding('a', { x: 2n ** 60n }),
    stale(await holding('b', { x: 2n ** 60n + 1n })),
  );
  const json = renderJson(compareAnswer(answer), answer);
  expect(json).toContain('"value": 1152921504606846977');
  expect(JSON.parse(json).groups).toEqual([
    { clusters: ['a'], stale: [] },
    { clusters: ['b'], stale: ['b'] },
  ]);
});
