import { describe, expect, test } from 'vitest';
import {
  evaluateGates,
  type Gates,
  readGates,
  splitConditions,
} from '../../../../../plugin/commands/get/gates.ts';
import { parseCondition } from '../../../../../plugin/output/where/parse.ts';
import { outcomeOfAnswer } from '../../../../../plugin/output/answer-outcome.ts';
import { conclude } from '../../../../../plugin/output/conclusion.ts';
import type { ClusterAnswer, Gaps } from '../../../../../shared/fleet/answer.ts';
import type { FleetQuery } from '../../../../../shared/fleet/query.ts';
import { fresh, missing, stale, table } from '../../../support/answers.ts';

const having = (name: string, pods: string[], gaps: Partial<Gaps> = {}) =>
  fresh(name, [table(['Name'], ...pods.map((pod) => [pod]))], gaps);

interface Asked extends Partial<FleetQuery> {
  names?: string[];
  hidden?: number;
  undecided?: string[];
  /** Each cluster's rows before `--where`, which the clusters then hold after it. */
  before?: number[];
}

function gate(gates: Gates | undefined, clusters: ClusterAnswer[], asked: Asked = {}) {
  const { names = [], hidden = 0, undecided = [], before, ...rest } = asked;
  const query: FleetQuery = {
    targets: [{ resource: 'pods', names }],
    table: true,
    detail: 'identity',
    timeoutMs: 1,
    ...rest,
  };
  const examined = before && new Map(clusters.map(({ coverage }, index) => [coverage.name, before[index]!]));
  const answer = { clusters, hidden };
  const checks =
    gates && evaluateGates(answer, query, { gates, examined, hasUndecided: undecided.length > 0 });
  const { code, lines } = conclude(outcomeOfAnswer(answer, query, { checks, undecided }));
  return { code, stderr: lines.join('\n') };
}

const none: Gates = { expect: 'none' };
const [has, empty] = [await having('has', ['web']), await having('empty', [])];
const [a, b, c] = (await Promise.all(['a', 'b', 'c'].map((name) => having(name, [])))) as [
  ClusterAnswer,
  ClusterAnswer,
  ClusterAnswer,
];
const clusters: Record<string, ClusterAnswer> = {
  has,
  empty,
  had: stale(has),
  cached: stale(empty, 'Cached'),
  down: missing('down', 'Offline'),
  unserved: await fresh('unserved', [], { unserved: ['pods'] }),
};

test.each<[Gates | undefined, string, number]>([
  [undefined, 'has undecided', 3],
  [undefined, 'cached undecided', 3],
  [undefined, 'down undecided', 1],
  [{ expect: 'some' }, 'has undecided', 0],
  [{ expect: 'none' }, 'empty unserved', 0],
  [{ expect: 'none' }, 'has down', 4],
  [{ expect: 'none' }, 'empty had', 3],
  [{ expect: 'none' }, 'empty hidden', 3],
  [{ expect: 'none' }, 'empty undecided', 3],
  [{ expect: 'none' }, 'cached', 3],
  [{ expect: 'none' }, 'unserved', 1],
  [{ expect: 'none' }, 'down', 1],
  [{ expect: 'some' }, 'has down', 0],
  [{ expect: 'some' }, 'empty', 4],
  [{ expect: 'some' }, 'empty had', 3],
  [{ minClusters: 2 }, 'has has down', 0],
  [{ minClusters: 2 }, 'has empty', 4],
  [{ minClusters: 2 }, 'has had', 3],
  [{ minClusters: 3 }, 'has empty down', 4],
  [{ expect: 'none', minClusters: 2 }, 'empty empty', 0],
  [{ expect: 'none', minClusters: 2 }, 'empty', 4],
])('%j over %s exits %i', (gates, fleet, code) => {
  const words = fleet.split(' ');
  const asked = {
    hidden: Number(words.includes('hidden')),
    undecided: words.filter((word) => word === 'undecided'),
  };
  expect(
    gate(
      gates,
      words
        .flatMap((word) => clusters[word] ?? [])
        .map((cluster, index) => ({ ...cluster, coverage: { ...cluster.coverage, name: `c${index}` } })),
      asked,
    ).code,
  ).toBe(code);
});

test('a gate over remembered rows alone does not claim to have found none', () => {
  expect(gate({ expect: 'some' }, [stale(has, 'Cached')]).stderr).toMatch(
    /unproven: only fresh rows count.*$/,
  );
});

test('a gate says what it examined, also when it passes', () => {
  expect(gate(none, [a, b, c], { before: [40, 2, 0] })).toEqual({
    code: 0,
    stderr: '0 of 42 pods matched in 3 clusters',
  });
  expect(gate(none, [has, stale(a)], { before: [5, 9] }).stderr).toMatch(
    /^1 of 5 pods matched in 1 cluster\n/,
  );
});

describe('--expect none with --where', () => {
  test.each<[Asked, number]>([
    [{ labelSelector: 'app=wbe' }, 3],
    [{ fieldSelector: 'spec.nodeName=nodee' }, 3],
    [{ fieldSelector: 'status.phase=Running,metadata.name==wbe' }, 3],
    [{ fieldSelector: 'status.phase=Failed' }, 0],
    [{ fieldSelector: 'spec.nodeName=' }, 0],
    [{}, 0],
  ])('has nothing to examine for %j, and exits %i', (asked, code) => {
    expect(gate(none, [a, b], { ...asked, before: [0, 0] }).code).toBe(code);
    expect(gate(none, [a, b], asked).code).toBe(0);
  });

  test.each([
    ['NAMESPACE=store; STATUS!=Running', 'NAMESPACE=store'],
    ['AGE>1h; node in (a,b); NAME=web', 'node in (a,b); NAME=web'],
    ['NAMESPACE=store; NAME=web', ''],
    ['NAMESPACE!=store; NODE=<none>; NODE=NOMINATED-NODE; NAME~^web; AGE>1h', ''],
  ])('%s chooses its objects with "%s"', (all, chosen) => {
    const { selecting } = splitConditions(all.split('; ').map(parseCondition), none);
    expect(selecting.map(({ text }) => text).join('; ')).toBe(chosen);
  });

  test('counts towards --min-clusters only the clusters that have the selected objects', () => {
    const asked = { labelSelector: 'app=web', before: [2, 2, 0] };
    expect(gate({ ...none, minClusters: 2 }, [a, b, c], asked).code).toBe(0);
    expect(gate({ ...none, minClusters: 3 }, [a, b, c], asked)).toEqual({
      code: 3,
      stderr: expect.stringContaining('2 clusters had something to examine'),
    });
    expect(gate({ ...none, minClusters: 4 }, [a, b, c], asked).code).toBe(4);
  });

  test('is unproven while one of the names is nowhere', async () => {
    const cluster = await having('a', [], { absent: ['pods/wbe'] });
    expect(gate(none, [cluster], { names: ['db'], before: [1] }).code).toBe(0);
    expect(gate(none, [cluster], { names: ['db', 'wbe'], before: [1] })).toEqual({
      code: 3,
      stderr: expect.stringContaining('no fresh cluster has pods/wbe'),
    });
  });
});

test('each name counts', async () => {
  const fleet = [await having('a', ['web', 'db']), await having('b', ['web'], { absent: ['pods/db'] })];
  const names = ['web', 'db'];
  expect(gate({ minClusters: 1 }, fleet, { names }).code).toBe(0);
  expect(gate({ minClusters: 2 }, fleet, { names })).toEqual({
    code: 4,
    stderr: expect.stringContaining('pods/db matches in 1 of 2 fresh clusters'),
  });
  expect(gate({ expect: 'some' }, fleet.slice(1), { names }).code).toBe(4);
  // Here `--where` has dropped `db`.
  expect(gate({ expect: 'some' }, [has], { names, before: [2] }).code).toBe(4);
});

test('no gate passes in a namespace that exists in no cluster', async () => {
  const [lacks, holds] = [
    await having('a', [], { hasNamespace: false }),
    await having('b', [], { hasNamespace: true }),
  ];
  const asked = { namespace: 'shpo' };
  expect(gate(none, [lacks, holds], asked).code).toBe(0);
  expect(gate(none, [lacks], asked)).toEqual({
    code: 3,
    stderr: expect.stringContaining('"shpo" exists in no cluster'),
  });
  expect(gate(none, [lacks, c], asked)).toEqual({
    code: 3,
    stderr: expect.stringContaining('nothing shows that'),
  });
  expect(gate({ expect: 'some' }, [lacks], asked).code).toBe(4);
});

test.each<[Asked, string]>([
  [{ fieldSelector: 'status.phase=pending' }, 'did you mean Pending?'],
  [{ fieldSelector: 'status.phase=CrashLoopBackOff' }, 'they are Pending, Running'],
  [{ fieldSelector: 'status.phase=Pending,status.phase=Failed' }, 'cannot be both'],
  [{ fieldSelector: 'metadata.namespace=shpo' }, '"shpo" exists in no cluster'],
  [{ fieldSelector: 'metadata.namespace=a', namespace: 'b' }, 'cannot be both'],
])('no gate passes with %j, which can match nothing', async (asked, why) => {
  const cluster = await having('a', [], { hasNamespace: false });
  expect(gate(none, [cluster], asked)).toEqual({ code: 3, stderr: expect.stringContaining(why) });
  expect(gate(undefined, [cluster], asked).code).toBe(0);
});

test('a gate refuses an empty selector, as from an unset variable', () => {
  expect(() => readGates({ expect: 'some', selector: '' })).toThrow('--selector is empty');
  expect(() => readGates({ minClusters: '2', fieldSelector: ' ' })).toThrow('--field-selector is empty');
  expect(readGates({ selector: '' })).toBeUndefined();
});

test('no gate passes on a name that means two kinds', async () => {
  const ambiguous = [{ typed: 'doors', read: 'doors.a.example', others: ['doors.b.example'] }];
  const [without, withOne] = [await having('a', [], { ambiguous }), await having('a', ['x'], { ambiguous })];
  expect(gate(none, [without, b])).toEqual({
    code: 3,
    stderr: expect.stringMatching(/doors\.a\.example.*doors\.b\.example" in a;/),
  });
  expect(gate({ expect: 'some' }, [withOne]).code).toBe(3);
  expect(gate(undefined, [withOne])).toEqual({ code: 0, stderr: expect.stringContaining('doors.b.example') });
});

test.each(['', '0', '-1', '1.5', 'all'])('--min-clusters "%s" is refused', (minClusters) => {
  expect(() => readGates({ minClusters })).toThrow(/not a count/);
});
