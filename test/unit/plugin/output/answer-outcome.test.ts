import { expect, test } from 'vitest';
import { outcomeOfAnswer } from '../../../../plugin/output/answer-outcome.ts';
import { conclude } from '../../../../plugin/output/conclusion.ts';
import type { ClusterAnswer } from '../../../../shared/fleet/answer.ts';
import { fresh, missing, stale, table } from '../../support/answers.ts';

function judge(clusters: ClusterAnswer[], { names = [] as string[], hidden = 0, resource = 'pods' } = {}) {
  const targets = [{ resource, names }];
  const query = { targets, namespace: 'shop', table: true, detail: 'identity', timeoutMs: 1 } as const;
  const { code, lines } = conclude(outcomeOfAnswer({ clusters, hidden }, query));
  return [code, ...lines];
}

const has = await fresh('has', [table(['Name'], ['web'])]);
const empty = await fresh('empty', []);
const absent = await fresh('absent', [], { absent: ['pods/web'] });
const unserved = await fresh('unserved', [], { unserved: ['pods'] });
const down = missing('down', 'Offline');
const downLine = 'warning: down is missing (Offline): why';
const partial = 'warning: the answer is partial: it covers 1 of 2 clusters';
const like = (pattern: RegExp) => expect.stringMatching(pattern);

test('a whole answer needs no word', () => {
  expect(judge([has, empty])).toEqual([0]);
});

test('an empty answer says what it covers', () => {
  expect(judge([empty])).toEqual([0, 'No resources found in shop namespace.']);
  expect(judge([empty, down])).toEqual([
    3,
    like(/^No resources .* in the 1 cluster that answered/),
    downLine,
    partial,
  ]);
  expect(judge([empty], { hidden: 2 })).toEqual([
    0,
    like(/^No resources .* that you may read/),
    like(/left out 2 clusters/),
  ]);
});

test('some clusters lack the resource or the object', () => {
  expect(judge([has, unserved])).toEqual([0, 'note: the resource type "pods" is not served in unserved']);
  expect(judge([has, absent, unserved], { names: ['web'] })).toEqual([
    0,
    like(/^note: pods "web" .* absent, unserved$/),
  ]);
});

test('every cluster lacks the resource or the object', () => {
  expect(judge([unserved])).toEqual([1, like(/^error: .*"pods" is not served in any cluster; /)]);
  expect(judge([absent, unserved], { names: ['web'] })).toEqual([
    1,
    like(/^error: pods "web" .* any cluster; /),
  ]);
  expect(judge([absent], { names: ['web'], hidden: 1 })).toContainEqual(
    like(/^error: .* that you may read; /),
  );
});

test('one name is found, and another is nowhere', async () => {
  const cluster = await fresh('a', [table(['Name'], ['web'])], { absent: ['pods/db'] });
  expect(judge([cluster], { names: ['web', 'db'] })).toEqual([1, like(/^error: pods "db"/)]);
});

test('what the others lack may be in the missing cluster', () => {
  const doubt = like(/^warning: .* in the 1 cluster that answered, but may be in a missing one$/);
  expect(judge([unserved, down])).toEqual([3, downLine, doubt, partial]);
  expect(judge([absent, down], { names: ['web'] })).toEqual([3, downLine, doubt, partial]);
});

test('no cluster gives an answer', () => {
  expect(judge([down])).toEqual([1, downLine, like(/^error: every selected cluster is missing/)]);
  expect(judge([down]).at(-1)).toContain('--contexts');
  expect(judge([missing('a', 'NotRemembered')]).at(-1)).toContain('leave out --cached');
  expect(judge([], { hidden: 3 })).toEqual([1, like(/^error: .*3 hidden.*kubectl fed grant/)]);
});

test('a query is the mistake only if every cluster refuses it', () => {
  const [a, b] = [missing('a', 'BadRequest', 'no such field'), missing('b', 'BadRequest', 'no such field')];
  expect(judge([a, b])).toEqual([2, like(/^error: every cluster refused the query: no such field/)]);
  expect(judge([a, has])[0]).toBe(3);
  expect(judge([a, down])[0]).toBe(1);
});

test('a whole region goes dark', () => {
  const region = Array.from({ length: 50 }, (_, index) =>
    missing(`eu-${index}`, 'Offline', `silent for ${index}s`),
  );
  const names = region.map(({ coverage }) => coverage.name).join(', ');
  const others = [
    missing('a', 'Forbidden', 'x'),
    missing('b', 'Forbidden', 'y'),
    missing('c', 'Forbidden', 'x'),
  ];
  expect(judge([...region, ...others, has])).toEqual([
    3,
    expect.stringContaining(`warning: ${names} are missing (Offline): eu-0: silent for 0s`),
    'warning: a, c are missing (Forbidden): x',
    'warning: b is missing (Forbidden): y',
    like(/1 of 54 clusters/),
  ]);
});

test('a cluster is stale', () => {
  expect(judge([empty, stale(has)])).toEqual([
    3,
    'warning: has (3h old) is stale (Offline)',
    'warning: the answer is partial: 1 fresh cluster, 1 stale',
  ]);
  expect(judge([stale(has)])[0]).toBe(3);
});

test('a stale cluster confirms no absence', () => {
  expect(judge([stale(empty)]).slice(0, 2)).toEqual([
    3,
    like(/^No resources .* last-known rows of 1 cluster/),
  ]);
  const names = ['web'];
  expect(judge([unserved, stale(absent)], { names })).toEqual([
    3,
    like(/stale/),
    like(/may exist now$/),
    like(/partial/),
  ]);
  expect(judge([has, stale(absent)], { names })).toContainEqual(like(/last-known rows of absent$/));
  expect(judge([stale(absent, 'Cached')], { names })[0]).toBe(3);
});

test('memory was asked for', () => {
  const cached = stale(has, 'Cached');
  expect(judge([cached])).toEqual([0, 'note: has (3h old) is stale (Cached)']);
  expect(judge([cached, stale(empty)])[0]).toBe(3);
  expect(judge([cached, missing('new', 'NotRemembered')])[0]).toBe(3);
});

test('Secrets are hidden everywhere, which grant would not change', () => {
  const [, line] = judge([], { hidden: 2, resource: 'Secret' });
  expect(line).toContain('verb "use"');
  expect(line).not.toContain('grant');
});
