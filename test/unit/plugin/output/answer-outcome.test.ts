import { expect, test } from 'vitest';
import { outcomeOfAnswer } from '../../../../plugin/output/answer-outcome.ts';
import { conclude } from '../../../../plugin/output/conclusion.ts';
import type { ClusterAnswer } from '../../../../shared/fleet/answer.ts';
import { fresh, missing, pods, stale, table } from '../../support/answers.ts';

function outcomeOf(
  clusters: ClusterAnswer[],
  { names = [] as string[], hidden = 0, resource = 'pods' } = {},
) {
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
  expect(outcomeOf([has, empty])).toEqual([0]);
});

test('an empty answer says what it covers', () => {
  expect(outcomeOf([empty])).toEqual([0, 'No resources found in shop namespace.']);
  expect(outcomeOf([empty, down])).toEqual([
    3,
    like(/^No resources .* in the 1 cluster that answered/),
    downLine,
    partial,
  ]);
  expect(outcomeOf([empty], { hidden: 2 })).toEqual([
    0,
    like(/^No resources .* that you may read/),
    like(/left out 2 clusters/),
  ]);
});

test('some clusters lack the resource or the object', () => {
  expect(outcomeOf([has, unserved])).toEqual([0, 'note: the resource type "pods" is not served in unserved']);
  expect(outcomeOf([has, absent, unserved], { names: ['web'] })).toEqual([
    0,
    like(/^note: pods "web" .* absent, unserved$/),
  ]);
});

test('every cluster lacks the resource or the object', () => {
  expect(outcomeOf([unserved])).toEqual([1, like(/^error: .*"pods" is not served in any cluster; /)]);
  expect(outcomeOf([absent, unserved], { names: ['web'] })).toEqual([
    1,
    like(/^error: pods "web" .* any cluster; /),
  ]);
  expect(outcomeOf([absent], { names: ['web'], hidden: 1 })).toContainEqual(
    like(/^error: .* that you may read; /),
  );
});

test('one name is found, and another is nowhere', async () => {
  const cluster = await fresh('a', [table(['Name'], ['web'])], { absent: ['pods/db'] });
  expect(outcomeOf([cluster], { names: ['web', 'db'] })).toEqual([1, like(/^error: pods "db"/)]);
});

test('what the others lack may be in the missing cluster', () => {
  const doubt = like(/^warning: .* in the 1 cluster that answered, but may be in a missing one$/);
  expect(outcomeOf([unserved, down])).toEqual([3, downLine, doubt, partial]);
  expect(outcomeOf([absent, down], { names: ['web'] })).toEqual([3, downLine, doubt, partial]);
});

test('no cluster gives an answer', () => {
  expect(outcomeOf([down])).toEqual([1, downLine, like(/^error: every selected cluster is missing/)]);
  expect(outcomeOf([down]).at(-1)).toContain('--contexts');
  expect(outcomeOf([missing('a', 'NotRemembered')]).at(-1)).toContain('leave out --cached');
  expect(outcomeOf([], { hidden: 3 })).toEqual([1, like(/^error: .*3 hidden.*kubectl fed grant/)]);
});

test('a query is the mistake only if every cluster refuses it', () => {
  const [a, b] = [missing('a', 'BadRequest', 'no such field'), missing('b', 'BadRequest', 'no such field')];
  expect(outcomeOf([a, b])).toEqual([2, like(/^error: every cluster refused the query: no such field/)]);
  expect(outcomeOf([a, has])[0]).toBe(3);
  expect(outcomeOf([a, down])[0]).toBe(1);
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
  expect(outcomeOf([...region, ...others, has])).toEqual([
    3,
    expect.stringContaining(`warning: ${names} are missing (Offline): eu-0: silent for 0s`),
    'warning: a, c are missing (Forbidden): x',
    'warning: b is missing (Forbidden): y',
    like(/1 of 54 clusters/),
  ]);
});

test('a cluster is stale', () => {
  expect(outcomeOf([empty, stale(has)])).toEqual([
    3,
    'warning: has (3h old) is stale (Offline)',
    'warning: the answer is partial: 1 fresh cluster, 1 stale',
  ]);
  expect(outcomeOf([stale(has)])[0]).toBe(3);
});

test('a stale cluster confirms no absence', () => {
  expect(outcomeOf([stale(empty)]).slice(0, 2)).toEqual([
    3,
    like(/^No resources .* last-known rows of 1 cluster/),
  ]);
  const names = ['web'];
  expect(outcomeOf([unserved, stale(absent)], { names })).toEqual([
    3,
    like(/stale/),
    like(/may exist now$/),
    like(/partial/),
  ]);
  expect(outcomeOf([has, stale(absent)], { names })).toContainEqual(like(/last-known rows of absent$/));
  expect(outcomeOf([stale(absent, 'Cached')], { names })[0]).toBe(3);
});

test('memory was asked for', () => {
  const cached = stale(has, 'Cached');
  expect(outcomeOf([cached])).toEqual([0, 'note: has (3h old) is stale (Cached)']);
  expect(outcomeOf([cached, stale(empty)])[0]).toBe(3);
  expect(outcomeOf([cached, missing('new', 'NotRemembered')])[0]).toBe(3);
});

test('Secrets are hidden everywhere, which grant would not change', () => {
  const [, line] = outcomeOf([], { hidden: 2, resource: 'Secret' });
  expect(line).toContain('verb "use"');
  expect(line).not.toContain('grant');
});

test('clusters serve different versions of a resource, or all serve the same two', () => {
  const serving = (name: string, ...versions: string[]): ClusterAnswer => ({
    ...has,
    coverage: { ...has.coverage, name },
    parts: versions.map((version) => ({ ...has.parts[0]!, resource: { ...pods, version } })),
  });
  expect(outcomeOf([serving('a', 'v1'), serving('b', 'v2'), serving('c', 'v1')])).toEqual([
    0,
    like(/^note: read pods\.v1\.? in a, c and pods\.v2\.? in b, so fields may differ/),
  ]);
  expect(outcomeOf([serving('a', 'v1', 'v2'), serving('b', 'v2', 'v1')])).toEqual([0]);
});
