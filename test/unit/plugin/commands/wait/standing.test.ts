import { expect, test } from 'vitest';
import { parseGoal } from '../../../../../plugin/commands/wait/goal.ts';
import { describeProgress, outcomeOfWait, renderTable } from '../../../../../plugin/commands/wait/report.ts';
import { decide, type Standing, type Survey } from '../../../../../plugin/commands/wait/standing.ts';
import { ClusterColumns } from '../../../../../plugin/output/cluster-columns.ts';
import { conclude } from '../../../../../plugin/output/conclusion.ts';

const states = { S: 'Satisfied', W: 'Waiting', F: 'Failed', U: 'Unknown', X: 'Unknown' } as const;

/** Each letter is a cluster's state. `X` is forbidden, `h` is hidden, and a lower-case one may be the first cluster again. */
function surveyOf(letters: string, message = 'why'): Survey {
  const shown = letters.replaceAll('h', '').split('');
  const standings = shown.map((letter, index): Standing => {
    const state = states[letter.toUpperCase() as keyof typeof states];
    const reason = { U: 'Offline', X: 'Forbidden' }[letter] ?? 'Some';
    return { name: `c${index}`, state, reason, message, sameAs: /[a-z]/.test(letter) ? 'c0' : undefined };
  });
  const coverage = standings.map((each) => ({
    ...each,
    state: each.state === 'Unknown' ? ('missing' as const) : ('fresh' as const),
  }));
  return { standings, coverage, hidden: letters.length - shown.length, findings: [] };
}

const concluded = (survey: Survey, minClusters?: number) =>
  conclude(outcomeOfWait(survey, { goal: parseGoal({}), minClusters, timeoutMs: 5000 }, 'read'));

test.each<[string, number | undefined, number, 'at once' | 'at the timeout']>([
  ['SS', undefined, 0, 'at once'],
  ['SW', undefined, 4, 'at the timeout'],
  ['SU', undefined, 3, 'at the timeout'],
  ['UU', undefined, 3, 'at the timeout'],
  ['SX', undefined, 3, 'at the timeout'],
  ['XX', undefined, 1, 'at the timeout'],
  ['SWU', undefined, 4, 'at the timeout'],
  ['FWU', undefined, 4, 'at once'],
  ['Sh', undefined, 3, 'at once'],
  ['Wh', undefined, 4, 'at the timeout'],
  ['hh', undefined, 1, 'at once'],
  ['', undefined, 4, 'at once'],
  ['Ss', undefined, 0, 'at once'],
  ['Sw', undefined, 4, 'at the timeout'],
  ['SSFUh', 2, 0, 'at once'],
  ['SWF', 2, 4, 'at the timeout'],
  ['SUF', 2, 3, 'at the timeout'],
  ['SWU', 2, 3, 'at the timeout'],
  ['SFF', 2, 4, 'at once'],
  ['SWh', 2, 3, 'at the timeout'],
  ['SS', 3, 4, 'at once'],
  ['Ss', 2, 4, 'at once'],
])('%s with a minimum of %s exits %i %s', (letters, min, code, when) => {
  const survey = surveyOf(letters);
  expect([concluded(survey, min).code, decide(survey, min).isFinal]).toEqual([code, when === 'at once']);
});

test('a doubtful query proves nothing', () => {
  const { code, lines } = concluded({ ...surveyOf('SS'), flaw: 'it is misspelt' });
  expect([code, lines]).toEqual([3, ['warning: --for=ready is unproven: it is misspelt']]);
});

test('the closing line and the progress name the laggards', () => {
  expect(concluded(surveyOf('SWUW')).lines.at(-1)).toBe(
    'error: --for=ready is not met after 5s: it holds in 1 of 4 clusters; still waiting for c1, c3; cannot tell for c2',
  );
  expect(describeProgress(surveyOf('SUW'), undefined)).toBe(
    '1 of 3 clusters; waiting for c2 and 1 more: why',
  );
});

test("a cluster's text stays one inert cell", async () => {
  let table = '';
  for await (const chunk of renderTable(surveyOf('W', 'a\n\u001b[2Jb'), new ClusterColumns({})))
    table += chunk.toString();
  expect(table.split('\n')[1]).toMatch(/^c0 +Waiting +Some +a\\n\^\[\[2Jb$/);
});
