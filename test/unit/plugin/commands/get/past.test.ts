import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { expect, test } from 'vitest';
import { parseCommandLine } from '../../../../../plugin/cli/parse.ts';
import type { GetFlags } from '../../../../../plugin/commands/get/command.ts';
import { evaluateGates } from '../../../../../plugin/commands/get/gates.ts';
import { chooseRenderer } from '../../../../../plugin/commands/get/render.ts';
import { commands } from '../../../../../plugin/commands/index.ts';
import { outcomeOfAnswer } from '../../../../../plugin/output/answer-outcome.ts';
import { conclude } from '../../../../../plugin/output/conclusion.ts';
import type { Answer } from '../../../../../shared/fleet/answer.ts';
import type { FleetQuery } from '../../../../../shared/fleet/query.ts';
import { answerOf, fresh, missing, past, pastMoment, table } from '../../../support/answers.ts';
import { refusal } from '../../../support/refusal.ts';

const query: FleetQuery = {
  targets: [{ resource: 'pods', names: [] }],
  table: true,
  detail: 'object',
  timeoutMs: 1,
  at: Date.parse(pastMoment),
};
const render = (answer: Answer, flags: Partial<GetFlags>) =>
  text(Readable.from(chooseRenderer({ timeout: '1s', ...flags } as GetFlags).render(answer, query)));

const web = [table(['Name'], ['web'])];
const [seen, gapped] = [past(await fresh('a', web)), past(await fresh('b', web), 300)];
const lacking = await fresh('c', [], { absent: ['pods/web'] });
const unjoined = past(missing('d', 'NotJoined'));

test('a row has its time, and one out of a gap also its age at the moment', async () => {
  expect(await render(answerOf(seen), {})).toMatch(/NAME +AS-OF\na +web +2027-01-02T10:00:00Z\n$/);
  expect(await render(answerOf(seen, gapped), { output: 'custom-columns=N:.metadata.name' })).toMatch(
    /AS-OF +STALE\na +web +2027-01-02T10:00:00Z\nb +web +2027-01-02T09:55:00Z +5m\n$/,
  );
  const { items } = JSON.parse(await render(answerOf(seen), { output: 'json' }));
  expect(items[0].metadata.annotations['kubectl-fed.dev/stale-as-of']).toBe(pastMoment);
});

test('groups tell a cluster that had none from one that the hub could not see', async () => {
  const answer = answerOf(seen, gapped, past(lacking), unjoined);
  const rows = (await render(answer, { groupBy: '.metadata.name' })).trimEnd().split('\n');
  expect(rows.map((row) => row.split(/ +/).join(' '))).toEqual([
    'VALUE COUNT CLUSTERS AS-OF STALE',
    'web 2 a,b 2027-01-02T10:00:00Z b=5m',
    '<absent> 0 c 2027-01-02T10:00:00Z',
    '<unknown> ? d 2027-01-02T10:00:00Z',
  ]);
});

test('a format with no room for a mark prints only values, and stderr has the moment', async () => {
  const answer = answerOf(seen);
  expect(await render(answer, { output: 'custom-columns=:.metadata.name', noHeaders: true })).toBe('web\n');
  expect(conclude(outcomeOfAnswer(answer, query, { isQuietWhenEmpty: true }))).toEqual({
    code: 0,
    lines: [expect.stringMatching(/^note: .*2027-01-02T10:00:00Z/)],
  });
});

test.each<[string, Answer, number, RegExp]>([
  ['one had it', answerOf(seen, past(lacking)), 0, /not found at 2027\S+ in c$/],
  ['one was in a gap', answerOf(seen, gapped), 3, /partial: 1 observed cluster, 1 stale$/],
  ['one had not joined', answerOf(seen, unjoined), 3, /covers 1 of 2 clusters$/],
  ['none had it', answerOf(past(lacking)), 1, /not found at 2027\S+ in any cluster; .* --at 2027/],
  ['it was absent before a gap', answerOf(past(lacking, 60)), 3, /partial/],
  ['there is no history', answerOf(past(missing('a', 'NotRemembered'))), 1, /history cannot answer/],
])('a named object, when %s', (_, answer, code, lastLine) => {
  const outcome = outcomeOfAnswer(answer, { ...query, targets: [{ resource: 'pods', names: ['web'] }] });
  const conclusion = conclude(outcome);
  expect([conclusion.code, conclusion.lines.at(-1)?.replace(' in shop namespace', '')]).toEqual([
    code,
    expect.stringMatching(lastLine),
  ]);
});

test.each([{ expect: 'some' }, { expect: 'none' }, { minClusters: 1 }] as const)(
  'past rows decide no gate %j',
  (gates) => {
    for (const answer of [answerOf(seen), answerOf(past(lacking))]) {
      const checks = evaluateGates(answer, query, { gates, hasUndecided: false });
      expect(conclude(outcomeOfAnswer(answer, query, { checks })).code).toBe(3);
    }
  },
);

async function run(line: string) {
  const parsed = await parseCommandLine([...line.split(' '), '--kubeconfig=absent'], commands);
  await parsed!.command.run(parsed!.flags, parsed!.operands);
}

test.each([
  'get pods --at 1h -w',
  'get pods --at 1h --watch-only',
  'get pods --at 1h --cached',
  'get pods --at 1h --contexts a',
  'get deploy/web --at 1h --subresource scale',
  'get pods --at 1h -o yaml --show-managed-fields',
  'get pods --at 1h --sort-by .metadata.managedFields[0].time',
  'get pods --at=',
  'describe pods --at 1h --contexts a',
  'diff deploy/web --at 1h --contexts a',
  'diff deploy/web --since 1h --contexts a',
])('`%s` is refused before anything is asked', async (line) => {
  await expect(run(line)).rejects.toEqual(refusal(/--at|--since/));
});

test('no other command takes --at', () => {
  const taking = commands.filter(({ options }) => 'at' in options).map(({ name }) => name);
  expect(taking.sort()).toEqual(['describe', 'diff', 'get']);
});
