import fc from 'fast-check';
import { expect, test } from 'vitest';
import { selectClusters } from '../../../../shared/fleet/selection.ts';
import {
  type Labels,
  formatLabelSelector,
  labelMatcher,
  parseLabelSelector,
} from '../../../../shared/kube/selectors.ts';

const key = fc.constantFrom('env', 'example.com/tier', 'in', 'constructor');
const value = fc.constantFrom('', 'prod', 'notin', '7', '10');
const values = fc.array(value, { minLength: 1, maxLength: 3 });
const usage = expect.objectContaining({ code: 'Usage' });

/** A requirement's words, and what Kubernetes takes them to mean for the label's value. */
const requirement = fc.tuple(key, value, values).chain(([name, one, some]) => {
  const forms: [string[], (actual?: string) => boolean][] = [
    [[name], (actual) => actual !== undefined],
    [['!', name], (actual) => actual === undefined],
    [[name, '=', one], (actual) => actual === one],
    [[name, '==', one], (actual) => actual === one],
    [[name, '!=', one], (actual) => actual !== one],
    [[name, ' in', '(', some.join(), ')'], (actual) => some.includes(actual!)],
    [[name, ' notin', '(', some.join(), ')'], (actual) => !some.includes(actual!)],
    [[name, '>', '7'], (actual) => actual === '10'],
    [[name, '<', '10'], (actual) => actual === '7'],
  ];
  return fc.constantFrom(...forms).map(([words, holds]) => ({ name, words, holds }));
});

test('a selector matches when all its requirements hold, however it is spaced', () => {
  const parts = [fc.array(requirement, { maxLength: 3 }), fc.array(fc.tuple(key, value))] as const;
  const property = fc.property(...parts, fc.constantFrom('', ' ', '\t '), (requirements, pairs, space) => {
    const selector = requirements.map(({ words }) => words.join(space)).join(`${space},${space}`);
    const labels: Labels = Object.fromEntries(pairs);
    const expected = requirements.every(({ name, holds }) => holds(new Map(pairs).get(name)));
    expect(labelMatcher(parseLabelSelector(selector))(labels)).toBe(expected);
    expect(parseLabelSelector(formatLabelSelector(parseLabelSelector(selector)))).toEqual(
      parseLabelSelector(selector),
    );
  });
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

test.each([',', 'a,', 'a b', '=b', 'a=b=c', '!a=b', '!', 'a in b', 'a in (b', 'a>b', 'a=-b', 'A/b', 'a=é'])(
  'the selector "%s" is refused',
  (selector) => expect(() => parseLabelSelector(selector)).toThrow(usage),
);

test('cluster patterns match as globs, and never widen to the fleet', () => {
  const word = (...letters: string[]) => fc.string({ unit: fc.constantFrom(...letters), maxLength: 5 });
  const names = fc.uniqueArray(word('a', 'b'), { minLength: 1 });
  const property = fc.property(names, word('a', 'b', '*', '?'), (fleet, rest) => {
    const pattern = `?${rest}`;
    const glob = new RegExp(`^${pattern.replaceAll('?', '.').replaceAll('*', '.*')}$`);
    const expected = fleet.filter((name) => glob.test(name)).sort();
    const select = () => selectClusters(new Map(fleet.map((name) => [name, {}])), { include: [pattern] });
    let outcome: unknown;
    try {
      outcome = select().map(({ name }) => name);
    } catch (error) {
      outcome = error;
    }
    expect(outcome).toEqual(expected.length > 0 ? expected : usage);
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
});
