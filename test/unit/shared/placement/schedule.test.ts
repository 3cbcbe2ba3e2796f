import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { healthStates, servesData } from '../../../../shared/api/member-cluster.ts';
import { isDown, schedule, webster } from '../../../../shared/placement/schedule.ts';
import { bindingOf, cluster, countsOf, divided, workload } from '../../support/placements.ts';

const seeded = { seed: 20_261_231, numRuns: 1000 };
const sum = (numbers) => numbers.reduce((total, number) => total + number, 0);
const split = (total, weights) =>
  webster(
    total,
    weights.map((weight) => ({ weight, held: 0 })),
  );

describe('Webster', () => {
  test.for([
    [9, [1, 2], [3, 6]],
    [9, [1, 3], [2, 7]],
    [2, [1, 3], [1, 1]],
    [8, [10, 8, 3, 2], [3, 3, 1, 1]],
    [1, [1, 1], [1, 0]],
    [0, [1, 1], [0, 0]],
    [3, [0, 0], [0, 0]],
    [3, [], []],
    [2_000_000_000, [1, 3], [500_000_000, 1_500_000_000]],
  ])('%j over %j is %j', ([total, weights, seats]) => expect(split(total, weights)).toEqual(seats));

  const weights = fc.array(fc.integer({ min: 1, max: 50 }), { minLength: 1, maxLength: 8 });

  test('every seat is given, and none has a better claim to it', () => {
    const property = fc.property(fc.nat(500), weights, (total, all) => {
      const seats = split(total, all);
      expect(sum(seats)).toBe(total);
      const bestUnmet = Math.max(...all.map((weight, index) => weight / (2 * seats[index] + 1)));
      const worstMet = Math.min(
        ...all.map((weight, index) => (seats[index] ? weight / (2 * seats[index] - 1) : Infinity)),
      );
      expect(worstMet).toBeGreaterThanOrEqual(bestUnmet);
    });
    fc.assert(property, seeded);
  });

  test('scaling up takes no seat away, and equals adding to what is held', () => {
    const property = fc.property(fc.nat(200), fc.nat(50), weights, (total, more, all) => {
      const held = split(total, all);
      const parties = all.map((weight, index) => ({ weight, held: held[index] }));
      expect(webster(total + more, parties)).toEqual(split(total + more, all));
    });
    fc.assert(property, seeded);
  });
});

describe('schedule', () => {
  const [a, b, c] = ['a', 'b', 'c'].map((name) => cluster(name));
  const overdue = (state) => cluster('b', { state, isOverdue: true });
  const failover = { ...divided, failoverAfter: '1m' };
  const prod = { clusters: { selector: { matchLabels: { env: 'prod' } } } };
  const even = { a: 3, b: 3 };

  test.for([
    ['an unjoined cluster gives its replicas to the others', divided, [a, b], { a: 2, b: 2, c: 2 }, even],
    ['the last cluster still leaves', divided, [], { a: 6 }, {}, 'NoClusterFits'],
    ['a joiner gets a duplicate', {}, [a, b], { a: 6 }, { a: 6, b: 6 }],
    ['a joiner takes no running replica', divided, [a, b], { a: 6 }, { a: 6 }],
    ['a joiner takes the replicas that had no place', divided, [a, b], { a: 3 }, even],
    [
      'a new cluster of an old name is a joiner',
      divided,
      [a, cluster('b', { uid: 'new', state: 'Pending' })],
      even,
      { a: 6 },
    ],
    ['a change of labels evicts nothing', { ...divided, ...prod }, [a, b], even, even],
    [
      'a cluster that no longer matches gets no more',
      { ...divided, ...prod },
      [a],
      even,
      { a: 3 },
      'ReplicasUnplaced',
    ],
    [
      'falling below min removes nothing',
      { clusters: { min: 2 } },
      [a],
      { a: 6, b: 6 },
      { a: 6 },
      'BelowMinimum',
    ],
    ['max keeps a joiner out', { clusters: { max: 1 } }, [a, b], { b: 6 }, { b: 6 }],
    [
      'an excluded cluster is no replacement',
      { ...divided, clusters: { exclude: ['c*'] } },
      [a, c],
      even,
      { a: 6 },
    ],
    ['nor is one without the namespace', divided, [a, cluster('c', { editNamespaces: [] })], even, { a: 6 }],
    [
      'a binding cannot reach a cluster that is not named',
      { clusters: { names: ['a'] } },
      [a, b],
      { a: 6, b: 6 },
      { a: 6 },
    ],
    ['Offline fails over', failover, [a, overdue('Offline')], even, { a: 6 }],
    ['APIServerDown fails over', failover, [a, overdue('APIServerDown')], even, { a: 6 }],
    ['TunnelDown does not', failover, [a, overdue('TunnelDown')], even, even],
    ['Degraded does not', failover, [a, overdue('Degraded')], even, even],
    ['Unknown does not', failover, [a, overdue('Unknown')], even, even],
    ['nothing does before its time', failover, [a, cluster('b', { state: 'Offline' })], even, even],
    ['nothing does without failoverAfter', divided, [a, overdue('Offline')], even, even],
    ['nothing does with nowhere to go', failover, [overdue('Offline')], { b: 6 }, { b: 6 }],
  ])('%s', ([, spec, fleet, before, after, reason = 'Scheduled']) => {
    const next = schedule({
      namespace: 'shop',
      spec: Object.assign({ manifests: [workload(6)] }, spec),
      fleet,
      binding: bindingOf(before),
      isFresh: false,
    });
    expect([countsOf(next.binding), next.reason]).toEqual([after, reason]);
  });

  test('a StatefulSet never fails over', () => {
    const binding = bindingOf(even, 'StatefulSet');
    const spec = { manifests: [workload(6, 'StatefulSet')], ...failover };
    expect(
      schedule({ namespace: 'shop', spec, fleet: [a, overdue('Offline')], binding, isFresh: false }).binding,
    ).toEqual(binding);
  });

  const place = (spec, fleet, rest = {}) =>
    schedule({
      namespace: 'shop',
      spec: { manifests: [workload(10)], ...spec },
      fleet,
      binding: [],
      isFresh: true,
      ...rest,
    });
  const byWeight = (weights) => ({
    replicas: {
      mode: 'Divided',
      weights: Object.entries(weights).map(([name, weight]) => ({ names: [name], weight })),
    },
  });

  test.for(['TunnelDown', 'Offline', 'Unknown', 'Pending'])(
    'the share of a cluster that is %s waits for it',
    (state) => {
      const fleet = [a, cluster('b', { state })];
      expect(countsOf(place({}, fleet).binding)).toEqual({ a: 10, b: 10 });
      expect(countsOf(place(byWeight({ a: 1, b: 9 }), fleet).binding)).toEqual({ a: 1, b: 9 });
    },
  );

  const closed = cluster('b', { editNamespaces: [], labels: { env: 'prod' } });
  const cut = cluster('b', { state: 'TunnelDown' });
  const both = { clusters: { names: ['a', 'b'] } };
  const running = { isFresh: false, binding: bindingOf({ a: 10 }) };
  test.for([
    ['named, without the namespace', both, [a, closed], {}, 'NamespaceNotAllowed'],
    ['selected, without the namespace', prod, [a, closed], {}, 'NamespaceNotAllowed'],
    ['weighted, without the namespace', byWeight({ a: 1, b: 1 }), [a, closed], {}, 'NamespaceNotAllowed'],
    ['not chosen, without the namespace', {}, [a, closed], {}, undefined],
    ['named, and unjoined', both, [a], {}, 'NotInFleet'],
    ['weighted, and unjoined', byWeight({ a: 1, b: 1 }), [a], {}, 'NotInFleet'],
    ['named, and excluded', { clusters: { ...both.clusters, exclude: ['b*'] } }, [a], {}, undefined],
    ['cut off since it joined', {}, [a, cut], running, 'Unreachable'],
    ['too late for a share', divided, [a, b], running, 'NoShare'],
    ['cut off, with a weight of 0', byWeight({ a: 1, b: 0 }), [a, cut], {}, 'NoShare'],
    ['cut off, with a share that rounds to 0', byWeight({ a: 99, b: 1 }), [a, cut], {}, 'NoShare'],
    ['over the maximum', { clusters: { max: 1 } }, [a, cut], {}, 'OverMax'],
    ['down for too long', failover, [a, overdue('Offline')], {}, 'FailedOver'],
    ['failed over under another hub', failover, [a, cut], { failedOver: ['b'] }, 'FailedOver'],
  ])('a cluster that is %s', ([, spec, fleet, rest, reason]) => {
    const { binding, unplaced } = place(spec, fleet, rest);
    expect(countsOf(binding).b).toBeUndefined();
    expect(unplaced).toMatchObject(reason ? [{ name: 'b', reason }] : []);
  });

  const fleets = fc.uniqueArray(
    fc
      .record({
        name: fc.constantFrom(...'abcdef'.split('')),
        state: fc.oneof(fc.constant('Ready'), fc.constantFrom(...healthStates)),
        labels: fc.constantFrom({ env: 'prod' }, { env: 'prod' }, {}),
        isOverdue: fc.boolean(),
      })
      .map(({ name, ...rest }) => cluster(name, rest)),
    { selector: ({ name }) => name },
  );
  const specs = fc.record({
    manifests: fc
      .tuple(fc.nat(30), fc.constantFrom('Deployment', 'Deployment', 'StatefulSet'))
      .map((args) => [workload(...args)]),
    clusters: fc.record(
      { selector: fc.constant(prod.clusters.selector), max: fc.integer({ min: 1, max: 4 }) },
      { requiredKeys: [] },
    ),
    replicas: fc.record({
      mode: fc.constantFrom('Divided', 'Duplicated'),
      weights: fc.constantFrom(
        [],
        [
          { names: ['a', 'b'], weight: 3 },
          { names: ['c', 'd', 'e'], weight: 1 },
        ],
      ),
    }),
    failoverAfter: fc.constantFrom(undefined, '1m'),
  });

  /** Checks every step of random histories, in which clusters come, go, fail and change labels. */
  function expectAlways(check) {
    const steps = fc.array(fc.tuple(fleets, fc.constantFrom(false, false, true)), {
      minLength: 2,
      maxLength: 6,
    });
    const property = fc.property(specs, steps, (spec, history) => {
      let binding = [];
      for (const [fleet, isFresh] of history) {
        const situation = { namespace: 'shop', spec, fleet, binding, isFresh };
        const next = schedule(situation);
        check(situation, next);
        ({ binding } = next);
      }
    });
    fc.assert(property, seeded);
  }

  test('no replica is doubled, and none is lost in silence', () => {
    expectAlways(({ spec }, { binding, reason }) => {
      const total = spec.manifests[0].spec.replicas;
      const wanted = spec.replicas.mode === 'Divided' ? total : total * binding.length;
      const placed = sum(binding.map(({ replicas }) => replicas));
      expect(placed).toBeLessThanOrEqual(wanted);
      expect(reason === 'Scheduled').toBe(placed === wanted && binding.length > 0);
      expect(binding.length).toBeLessThanOrEqual(spec.clusters.max ?? Infinity);
    });
  });

  test('every cluster that fits is bound, or is listed with a reason', () => {
    expectAlways(({ spec, fleet }, { binding, unplaced }) => {
      const { mode, weights } = spec.replicas;
      const fitting = fleet.filter(
        ({ name, labels }) =>
          (!spec.clusters.selector || labels.env) &&
          (mode !== 'Divided' || weights.length === 0 || name !== 'f'),
      );
      const listed = [...binding, ...unplaced].map(({ name }) => name);
      expect(listed).toEqual(expect.arrayContaining(fitting.map(({ name }) => name)));
      expect(new Set(listed).size).toBe(listed.length);
    });
  });

  test('a cluster that left is in no binding, and every one that is dropped is reported', () => {
    expectAlways(({ fleet, binding }, next) => {
      const [before, after] = [binding, next.binding].map((shares) => shares.map(({ name }) => name));
      expect(fleet.map(({ name }) => name)).toEqual(expect.arrayContaining(after));
      expect(next.dropped.map(({ name }) => name)).toEqual(before.filter((name) => !after.includes(name)));
    });
  });

  test('unasked, replicas leave a member only by failover, and go only where they can be applied', () => {
    expectAlways(({ spec, fleet, binding, isFresh }, next) => {
      const failsOver = spec.failoverAfter && spec.manifests[0].kind !== 'StatefulSet';
      const gainOf = ({ name }) => (countsOf(next.binding)[name] ?? 0) - (countsOf(binding)[name] ?? 0);
      const wronged = fleet.filter((member) =>
        gainOf(member) < 0
          ? !(failsOver && member.isOverdue && isDown(member.state))
          : gainOf(member) > 0 && !servesData(member.state),
      );
      expect(isFresh ? [] : wronged).toEqual([]);
    });
  });

  test('a hub that takes over changes nothing, in whatever order it sees the fleet', () => {
    expectAlways((situation, { binding }) => {
      const fleet = situation.fleet.toReversed();
      expect(schedule({ ...situation, fleet }).binding).toEqual(binding);
      expect(schedule({ ...situation, fleet, binding, isFresh: false }).binding).toEqual(binding);
    });
  });
});
