import { describe, expect, test } from 'vitest';
import { faultKinds } from '../../soak/faults.ts';
import { Journal } from '../../soak/journal.ts';
import { judgeAnswer } from '../../soak/judge-answer.ts';
import { judgeChanges } from '../../soak/judge-changes.ts';
import { type Fact, judgeChart } from '../../soak/judge-chart.ts';
import { hasConverged, judgePlacement } from '../../soak/judge-placement.ts';
import { judgeUsage } from '../../soak/judge-usage.ts';
import type { Ledger } from '../../soak/ledger.ts';
import { Mirror } from '../../soak/mirror.ts';
import { planStorms } from '../../soak/plan-storms.ts';
import { summarize } from '../../soak/summarize.ts';

/** Write N begins at (N + 1) × 1000 ms, and takes 100 ms. */
const ledger: Ledger = (
  [
    ['create', 'x'],
    ['create', 'y'],
    ['change', 'x'],
    ['delete', 'y'],
    ['create', 'y'],
  ] as const
).map(([verb, name], index) => ({
  verb,
  name,
  begunAt: (index + 1) * 1000,
  acknowledgedAt: (index + 1) * 1000 + 100,
}));

const object = (name: string, write: number, annotations = {}) => ({
  metadata: { name, annotations },
  data: { write: `${write}` },
});

describe('an answer', () => {
  const truth = {
    ledgers: new Map([
      ['a', ledger],
      ['b', []],
    ]),
    toleranceMs: 500,
  };

  /** A query in which `a` shows these objects, and `b` is fresh and empty. */
  function answer(shown: object, { state = 'fresh', at = 3500, asOfMs = at } = {}) {
    const asOf = new Date(asOfMs).toISOString();
    const marks = {
      'kubectl-fed.dev/cluster': 'a',
      ...(state === 'stale' && { 'kubectl-fed.dev/stale-as-of': asOf }),
    };
    const items = Object.entries(shown).map(([name, write]) => object(name, write, { ...marks }));
    const isFresh = state === 'fresh';
    const clusters = [
      { name: 'a', state, asOf, items: items.length, reason: isFresh ? undefined : 'Offline' },
      { name: 'b', state: 'fresh', asOf: new Date(at).toISOString(), items: 0 },
    ];
    const list = { items, coverage: { complete: isFresh, hidden: 0, clusters } };
    return { cached: false, begunAt: at, endedAt: at + 10, code: isFresh ? 0 : 3, list };
  }
  const fresh = () => answer({ x: 2, y: 1 });
  const stale = (asOfMs = 2500) => answer({ x: 0, y: 1 }, { state: 'stale', at: 9000, asOfMs });
  function altered(given, alter: (parts) => unknown) {
    const { items, coverage } = given.list;
    alter({ given, items, coverage, a: coverage.clusters[0], b: coverage.clusters[1] });
    return given;
  }
  const cached = (reason: string, code: number) =>
    altered(stale(), ({ given, a, b }) => {
      Object.assign(given, { cached: true, code });
      Object.assign(b, { state: 'stale', reason: 'Cached' });
      a.reason = reason;
    });
  /** An answer to `--at`, long afterwards. */
  const past = (shown: object, atMs: number, { asOfMs = atMs, reason = 'Past' } = {}) =>
    altered(answer(shown, { state: 'stale', at: 9000, asOfMs }), ({ given, a, b }) => {
      Object.assign(given, { atMs, code: reason === 'Past' ? 0 : 3 });
      Object.assign(b, { state: 'stale', reason: 'Past', asOf: new Date(atMs).toISOString() });
      a.reason = reason;
    });
  const allMissing = (code: number) =>
    altered(answer({}, { state: 'missing' }), ({ given, b }) => {
      given.code = code;
      Object.assign(b, { state: 'missing', reason: 'Offline' });
    });

  test.for([
    ['fresh', fresh()],
    ['fresh, without a write that is under way', answer({ x: 0, y: 1 }, { at: 3050 })],
    ['fresh, with a write that is under way', answer({ x: 2, y: 1 }, { at: 3050 })],
    ['stale', stale()],
    ['stale, at the end of the tolerance', stale(3600)],
    ['missing', answer({}, { state: 'missing' })],
    ['all missing', allMissing(1)],
    ['cached', cached('Cached', 0)],
    ['cached, with a cluster down', cached('Offline', 3)],
    ['the past', past({ x: 0, y: 1 }, 2500)],
    ['the past, in a gap', past({ x: 0 }, 5500, { asOfMs: 1500, reason: 'Offline' })],
    ['no answer', { ...fresh(), list: undefined, code: 1 }],
  ])('passes: %s', ([, given]) => {
    expect([...judgeAnswer(given, truth)]).toEqual([]);
  });

  test.for([
    ['old objects marked fresh', answer({ x: 0, y: 1 }), 'replaced 400 ms before the query'],
    ['an empty list marked fresh', answer({}), 'before the query'],
    ['a lost object', answer({ y: 1 }), 'never held'],
    ['an object that nobody wrote', answer({ x: 2, y: 1, z: 0 }), 'never held'],
    ['objects of a later time', answer({ x: 2, y: 4 }), 'never held'],
    ['stale objects of two times', answer({ x: 0, y: 4 }, { state: 'stale', at: 9000 }), 'never held'],
    ['stale objects older than asOf', stale(3601), 'replaced 501 ms before asOf'],
    ['an asOf to come', answer({ x: 2, y: 4 }, { state: 'stale', at: 9000, asOfMs: 9999 }), 'cannot be'],
    ['no asOf', altered(stale(), ({ a }) => delete a.asOf), 'cannot be'],
    ['fresh as of before the query', answer({ x: 2, y: 1 }, { asOfMs: 3499 }), 'cannot be'],
    [
      'an unmarked stale item',
      altered(stale(), ({ items }) => delete items[0].metadata.annotations['kubectl-fed.dev/stale-as-of']),
      'marked otherwise',
    ],
    ['no reason', altered(stale(), ({ a }) => delete a.reason), 'no reason'],
    ['an object twice', altered(fresh(), ({ items, a }) => (a.items = items.push(items[0]))), 'twice'],
    ['a wrong count', altered(fresh(), ({ a }) => a.items++), 'counts 3'],
    ['an item of no cluster', altered(fresh(), ({ items }) => items.push(object('z', 0))), 'no cluster'],
    ['items of a missing cluster', answer({ x: 0 }, { state: 'missing' }), 'it has items'],
    ['a cluster left out', altered(fresh(), ({ coverage }) => coverage.clusters.pop()), 'each cluster once'],
    [
      'a cluster twice',
      altered(fresh(), ({ coverage, b }) => coverage.clusters.push(b)),
      'each cluster once',
    ],
    ['complete, though stale', altered(stale(), ({ coverage }) => (coverage.complete = true)), 'complete is'],
    ['exit 0, though stale', { ...stale(), code: 0 }, 'calls for 3'],
    ['exit 3, though whole', { ...fresh(), code: 3 }, 'calls for 0'],
    ['exit 3 with nothing usable', allMissing(3), 'calls for 1'],
    ['exit 0 from memory, with a cluster down', cached('Offline', 0), 'calls for 3'],
    ['fresh from memory', { ...stale(), cached: true }, '--cached was given'],
    ['objects from after the moment', past({ x: 2, y: 1 }, 2500), 'never held these objects by then'],
    ['objects from before the moment', past({ x: 0 }, 2700), 'replaced 600 ms before asOf'],
    ['a gap passed off as seen', past({ x: 0 }, 5500, { asOfMs: 1500 }), 'cannot be'],
    ['a gap that begins later', past({ x: 0 }, 1500, { asOfMs: 1600, reason: 'Offline' }), 'cannot be'],
    ['exit 0 in a gap', { ...past({ x: 0 }, 1500, { reason: 'Offline' }), code: 0 }, 'calls for 3'],
    ['the past for the present', altered(stale(), ({ a }) => (a.reason = 'Past')), '--at was not given'],
    ['exit 0 with no output', { ...fresh(), list: undefined }, 'printed nothing'],
  ])('fails: %s', ([, given, fault]) => {
    expect([...judgeAnswer(given, truth)]).toEqual([expect.stringContaining(fault)]);
  });
});

describe('the changes of a period', () => {
  const times = (fromMs: number, toMs: number) => ({
    start: new Date(fromMs).toISOString(),
    end: new Date(toMs).toISOString(),
  });
  const change = (type: string, name: string, fromMs: number, toMs = fromMs, [from, to] = ['0', '2']) => ({
    type,
    name,
    between: fromMs < toMs,
    fields: type === 'modified' ? [{ path: '.data.write', from, to }] : undefined,
    clusters: [{ name: 'a', ...times(fromMs, toMs) }],
  });
  const [modified, deleted, created] = [
    change('modified', 'x', 3050),
    change('deleted', 'y', 4050),
    change('created', 'y', 5050),
  ];

  /** The period runs from 2500 to 9000. */
  function faultsOf(items: object[], gap?: [number, number], code = gap ? 3 : 0) {
    const clusters = [{ name: 'a', state: gap ? 'partial' : 'seen', gaps: gap ? [times(...gap)] : [] }];
    const list = { items, coverage: { ...times(2500, 9000), hidden: 0, clusters } };
    const truth = { ledgers: new Map([['a', ledger]]), toleranceMs: 200 };
    return [...judgeChanges({ code, endedAt: 9000, list }, truth)];
  }

  test('pass if each is told once, or lies in a gap', () => {
    expect(faultsOf([modified, deleted, created])).toEqual([]);
    expect(faultsOf([modified], [3500, 6000])).toEqual([]);
    expect(faultsOf([change('modified', 'x', 2600, 6000)], [2600, 6000])).toEqual([]);
  });

  test.for([
    ['one left out', faultsOf([modified, created]), 'left out'],
    ['one left out beside a gap', faultsOf([modified, deleted], [3500, 4500]), 'left out'],
    ['one told twice', faultsOf([modified, deleted, deleted, created]), 'doubled'],
    [
      'one that nobody made',
      faultsOf([modified, deleted, created, change('deleted', 'x', 6000)]),
      'invented',
    ],
    ['one dated early', faultsOf([change('modified', 'x', 2900), deleted, created]), 'misdated'],
    ['one dated late', faultsOf([change('modified', 'x', 3400), deleted, created]), 'misdated'],
    ['a span that misses it', faultsOf([change('modified', 'x', 3500, 6000)], [2600, 6000]), 'misdated'],
    [
      'another old value',
      faultsOf([change('modified', 'x', 3050, 3050, ['1', '2']), deleted, created]),
      'invented',
    ],
    [
      'one before the period',
      faultsOf([change('created', 'y', 2050), modified, deleted, created]),
      'outside',
    ],
    ['exit 0 with a gap', faultsOf([modified], [3500, 6000], 0), 'calls for 3'],
  ])('fail with %s', ([, faults, fault]) => {
    expect(faults).toEqual([expect.stringContaining(fault)]);
  });
});

describe('a watch', () => {
  /** Events such as `ADDED x 0` and `fresh`. */
  function faultsOf(story: string) {
    const mirror = new Mirror(ledger);
    return story.split(', ').flatMap((event) => {
      const [type, name, write] = event.split(' ');
      return (
        mirror.take(
          name ? { type, object: object(name, Number(write)) } : { type: 'CLUSTER', state: type },
        ) ?? []
      );
    });
  }

  test.for([
    'fresh, ADDED x 0, ADDED y 1, MODIFIED x 2, DELETED y 1, ADDED y 4',
    'ADDED y 1, ADDED x 0, fresh, stale, DELETED y 1, ADDED y 4, MODIFIED x 2, fresh',
  ])('passes: %s', (story) => {
    expect(faultsOf(story)).toEqual([]);
  });

  test.for([
    ['ADDED x 0, DELETED x 0', 'nobody deleted'],
    ['ADDED y 4, DELETED y 4', 'nobody deleted'],
    ['DELETED y 1', 'not there'],
    ['MODIFIED x 2', 'not there'],
    ['ADDED x 0, ADDED x 2', 'there already'],
    ['ADDED x 1', 'nobody wrote'],
    ['ADDED x 2, MODIFIED x 0', 'after write 2'],
    ['ADDED x 2, MODIFIED x 2', 'after write 2'],
    ['ADDED y 1, DELETED y 1, ADDED y 1', 'after write 3'],
    ['ADDED y 1, fresh', 'never held'],
    ['removed', 'never left'],
  ])('fails: %s', ([story, fault]) => {
    expect(faultsOf(story)).toEqual([expect.stringContaining(fault)]);
  });
});

describe('a Placement', () => {
  const copy = { uid: 'u', generation: 1, replicas: 2, image: 'web:1', isRolledOut: true };
  const look = (change?: object, bound = {}, status = {}) => ({
    copies: { a: change && { ...copy, ...change } },
    status: {
      observedGeneration: 1,
      scheduledGeneration: 1,
      conditions: [{ type: 'Ready', status: 'True' }],
      clusters: [
        {
          name: 'a',
          replicas: 2,
          readyReplicas: 2,
          workloads: { 'Deployment/web': 2 },
          applied: true,
          ...bound,
        },
      ],
      ...status,
    },
  });
  const [atRest, changing] = [[{ a: 2 }], [{ a: 2 }, { a: 4 }]];
  const faultsOf = (seen, specs) => [
    ...judgePlacement(seen, { specs, settled: { generation: 1, copies: { a: copy } } }),
  ];

  test('may stay, or move towards a new spec', () => {
    expect(faultsOf(look({}), atRest)).toEqual([]);
    expect(faultsOf(look({ replicas: 4, generation: 2 }), changing)).toEqual([]);
  });

  test.for([
    ['a share moves', look({}, { workloads: { 'Deployment/web': 3 } }), atRest, 'is bound as'],
    ['a cluster leaves the binding', look({}, {}, { clusters: [] }), changing, 'is bound as'],
    [
      'a cluster is unplaced',
      look({}, {}, { unplaced: [{ name: 'b', reason: 'Unreachable' }] }),
      atRest,
      'b is out',
    ],
    ['a passing fault is said to need action', look({}, { needsAction: true }), atRest, 'need action'],
    [
      'a new spec is Ready over old pods',
      look({}, {}, { observedGeneration: 2 }),
      changing,
      'has not rolled out',
    ],
    ['a copy goes', look(), changing, 'deleted'],
    ['a copy is made anew', look({ uid: 'v' }), atRest, 'deleted'],
    ['a change is undone between two looks', look({ generation: 3 }), atRest, 'the spec did not'],
    ['a copy has fewer than either spec asks', look({ replicas: 1 }), changing, 'runs 1'],
    ['a copy has more than either spec asks', look({ replicas: 5 }), changing, 'runs 5'],
  ])('fails: %s', ([, seen, specs, fault]) => {
    expect(faultsOf(seen, specs)).toEqual([expect.stringContaining(fault)]);
  });

  test('has converged only when both the members and the status say so', () => {
    const lagging = [
      look({ replicas: 3 }),
      look({ image: 'web:0' }),
      look({ isRolledOut: false }),
      look({}, { stale: true }),
      look({}, { readyReplicas: 1 }),
      look({}, {}, { observedGeneration: 0 }),
      look({}, {}, { conditions: [] }),
    ];
    expect([look({}), ...lagging].map((seen) => hasConverged(seen, atRest))).toEqual([
      true,
      ...lagging.map(() => false),
    ]);
  });
});

describe('a chart', () => {
  const deployment = (release: number, replicas: number, isRolledOut = false): Fact => ({
    type: 'deployment',
    release,
    replicas,
    isRolledOut,
  });
  const job = (uid: string, isComplete = true): Fact => ({ type: 'job', job: 1, uid, isComplete });
  const config = (release: number): Fact => ({ type: 'config', release });
  const pruned: Fact = { type: 'configDeleted', release: 1 };
  const ready = (release: number): Fact => ({ type: 'ready', release, job: 1 });
  const first = [config(1), deployment(1, 1), deployment(1, 2, true), job('u', false), job('u'), ready(1)];
  const second = [...first, config(2), deployment(2, 2)];

  /** A scaling has the version of the change after it. Watches report in any order, so the history is reversed. */
  function faultsOf(facts: Fact[]) {
    const history = facts.map((fact, index) => ({
      ...fact,
      cluster: 'a',
      version: index + Number(fact.type === 'scaled'),
    }));
    return [...judgeChart(history.reverse(), ['a'])];
  }

  test('may be scaled, and prune once it has rolled out', () => {
    expect(
      faultsOf([...second, deployment(2, 2, true), { type: 'scaled' }, deployment(2, 5), pruned, ready(2)]),
    ).toEqual([]);
  });

  test.for<[string, Fact[], string]>([
    ['a Job runs twice', [...first, job('v')], 'ran again'],
    ["the manifest's count returns", [...first, deployment(1, 1), deployment(1, 2)], 'from 2 to 1'],
    [
      'an earlier count returns',
      [...first, { type: 'scaled' }, deployment(1, 4), deployment(2, 2)],
      'from 4 to 2',
    ],
    ['a ConfigMap goes during the rollout', [...second, pruned, deployment(2, 2, true)], 'went before'],
    ['the Deployment goes', [...first, { type: 'deploymentDeleted' }], 'was deleted'],
    ['a release is undone', [...second, deployment(1, 2)], 'went back'],
    [
      'Ready comes before the rollout',
      [config(1), deployment(1, 2), job('u'), ready(1)],
      'before it had rolled out',
    ],
    ['Ready comes before the Job ends', [...first.slice(0, 4), ready(1), job('u')], 'before its Job'],
    ['Ready comes with no ConfigMap', first.slice(1), 'without its ConfigMap'],
    ['Ready comes before the pruning', [...second, deployment(2, 2, true), ready(2)], 'old ConfigMap'],
  ])('fails: %s', ([, facts, fault]) => {
    expect(faultsOf(facts)).toEqual([expect.stringContaining(fault)]);
  });
});

describe('usage', () => {
  const minuteMs = 60_000;
  const level = { liveMB: 30, residentMB: 120, descriptors: 40 };
  function grown(minutes: number, at: (minute: number) => object, everyMinutes = 1) {
    const times = Array.from({ length: minutes / everyMinutes }, (_, index) => index * everyMinutes);
    const samples = times.map((minute) => ({
      atMs: minute * minuteMs,
      isDrained: minute === minutes / 2 || minute === times.at(-1),
      ...level,
      ...at(minute),
    }));
    return judgeUsage(samples, minutes * minuteMs)?.flatMap(({ measure, isFlat }) => (isFlat ? [] : measure));
  }

  test('warm-up and one spike are no leak', () => {
    expect(grown(20, (minute) => ({ liveMB: minute < 5 ? 10 : minute === 19 ? 90 : 30 }))).toEqual([]);
  });

  test.for([
    ['liveMB', 0.4],
    ['residentMB', 5],
    ['descriptors', 1],
  ] as const)('%s that grows by %d a minute is one', ([measure, rate]) => {
    expect(grown(20, (minute) => ({ [measure]: level[measure] + rate * minute }))).toEqual([measure]);
  });

  test('idle connections that are gone after a long rest are no leak', () => {
    const idle = (minute: number) => (minute >= 15 && minute < 19 ? 20 : 0);
    expect(grown(20, (minute) => ({ descriptors: level.descriptors + idle(minute) }))).toEqual([]);
  });

  test('a short run, one with few samples, or one that never drained, is not judged', () => {
    expect(grown(5, () => ({}), 0.25)).toBeUndefined();
    expect(grown(20, (minute) => ({ isDrained: minute >= 12 }), 4)).toBeUndefined();
    expect(grown(20, () => ({ isDrained: false }))).toBeUndefined();
  });
});

test('a run that has checked nothing does not pass', () => {
  const journal = new Journal();
  journal.print = (line) => void journal.lines.push(line);
  const gauges = [{ name: 'hub', samples: [] }];
  expect(summarize({ seed: 1, journal, ledgers: new Map(), gauges, history: [] })).toBe(false);
  expect(journal.lines.join('\n')).toMatch(/nothing to check: no stale clusters.*too short to judge/s);
});

test('a seed repeats its storms, whose faults overlap, but not on one target', () => {
  const plan = (seed: number) => {
    const storms = planStorms(seed);
    return Array.from({ length: 20 }, () =>
      storms.next().value.map(({ target, what, atMs, forMs }) => ({ target, what, atMs, forMs })),
    );
  };
  const storms = plan(7);
  expect(storms).toEqual(plan(7));
  expect(storms).not.toEqual(plan(8));
  expect(storms.flat().length).toBeGreaterThan(2 * faultKinds.length);
  expect(storms.some(([first, second]) => second && second.atMs < first.forMs)).toBe(true);
  for (const storm of storms) expect(new Set(storm.map(({ target }) => target)).size).toBe(storm.length);
});
