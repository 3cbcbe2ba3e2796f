import fc from 'fast-check';
import { expect, test } from 'vitest';
import { compareFields, fingerprintOf, follow, formatPath } from '../../../../shared/kube/compare-fields.ts';

const differences = (...roots: unknown[]) =>
  compareFields(roots).map(({ path, isOrder, values }) => [
    formatPath(path) + (isOrder ? ' order' : ''),
    ...values,
  ]);
const [a, b, c] = ['a', 'b', 'c'].map((name) => ({ name }));

test.each<[string, unknown[], unknown[][]]>([
  [
    'the order of keys',
    [
      { x: 1, y: 2 },
      { y: 2, x: 1 },
    ],
    [],
  ],
  ['a number and its text', [{ x: 1 }, { x: '1' }], [['.x', 1, '1']]],
  [
    'integers that a double cannot tell apart',
    [{ x: 2n ** 60n }, { x: 2n ** 60n + 1n }],
    [['.x', 2n ** 60n, 2n ** 60n + 1n]],
  ],
  ['an empty map and none', [{ x: {} }, {}, { x: { y: 1 } }], [['.x', {}, undefined, { y: 1 }]]],
  [
    'arguments in another order',
    [{ args: ['x', 'y'] }, { args: ['y', 'x'] }],
    [['.args', ['x', 'y'], ['y', 'x']]],
  ],
  ['an item put first', [{ env: [a, b] }, { env: [c, a, b] }], [['.env[name=c]', undefined, c]]],
  ['items in another order', [{ env: [a, b] }, { env: [b, a] }], [['.env order', ['a', 'b'], ['b', 'a']]]],
  [
    'a name that is used twice',
    [{ env: [a, { ...a, value: '1' }] }, { env: [a, a] }],
    [['.env[1].value', '1', undefined]],
  ],
  [
    'one port number with two protocols',
    [1, 2].map((targetPort) => ({
      ports: [
        { port: 53, protocol: 'TCP' },
        { port: 53, protocol: 'UDP', targetPort },
      ],
    })),
    [['.ports[port=53,protocol=UDP].targetPort', 1, 2]],
  ],
  [
    'keys that are not words',
    [{ 'a.b': 1, constructor: 1 }, {}],
    [
      ['["a.b"]', 1, undefined],
      ['.constructor', 1, undefined],
    ],
  ],
])('%s', (_, roots, expected) => {
  expect(differences(...roots)).toEqual(expected);
});

test('any two values that differ are told apart by the reported fields, and no others are', () => {
  // Few keys and values, so that the trees often nearly match.
  const { map } = fc.letrec((tie) => ({
    value: fc.oneof(
      { maxDepth: 3 },
      fc.constantFrom(0, '0', null),
      tie('map'),
      tie('items'),
      fc.array(tie('value'), { maxLength: 2 }),
    ),
    map: fc.dictionary(fc.constantFrom('x', 'y'), tie('value'), { maxKeys: 2 }),
    items: fc.array(
      fc.record(
        { name: fc.constantFrom('a', 'b', 'c'), x: fc.constantFrom(0, 1) },
        { requiredKeys: ['name'] },
      ),
      { maxLength: 3 },
    ),
  }));
  fc.assert(
    fc.property(fc.array(map, { minLength: 2, maxLength: 4 }), (roots) => {
      const found = compareFields(roots);
      const seen = roots.map((_, index) =>
        found.map(({ values }) => fingerprintOf(values[index])).join('\n'),
      );
      const whole = roots.map(fingerprintOf);
      expect(seen.map((each) => seen.indexOf(each))).toEqual(whole.map((each) => whole.indexOf(each)));
      for (const { path, values } of found.filter(({ isOrder }) => !isOrder))
        expect(roots.map((root) => follow(root, path))).toEqual(values);
    }),
    { numRuns: 2000, seed: 1 },
  );
});
