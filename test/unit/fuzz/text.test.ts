import fc from 'fast-check';
import { expect, test } from 'vitest';
import { readSelectors } from '../../../agent/hub/apiserver/merged/subject.ts';
import { parseFieldSelector } from '../../../agent/hub/cache/field-selector.ts';
import { filterPage } from '../../../plugin/output/where/filter.ts';
import { parseCondition } from '../../../plugin/output/where/parse.ts';
import { PatternBudget } from '../../../plugin/output/where/pattern.ts';
import { checkIntent } from '../../../plugin/output/where/review.ts';
import { compilePath, compileTemplate } from '../../../plugin/output/jsonpath/compile.ts';
import { labelMatcher, parseLabelSelector } from '../../../shared/kube/selectors.ts';
import { fuzz, inTime, outcomeOf, refused, textOf } from './fuzz.ts';

const labels = { a: 'b', in: '7', 'x.io/b': '' };

/** A second opinion, which cuts the text at its commas and matches each form whole. */
function selects(selector: string) {
  if (selector.trim() === '') return true;
  const isValue = (word: string) => word.length < 64 && /^(?![-_.])[-\w.]*(?<![-_.])$/.test(word);
  const isPrefix = (word: string) =>
    word.length < 254 && word.split('.').every((part) => /^(?!-)[-a-z\d]+(?<!-)$/.test(part));
  function isKey(word: string) {
    const [name, ...prefixes] = word.split('/').reverse();
    return name !== '' && isValue(name) && prefixes.length < 2 && prefixes.every(isPrefix);
  }
  const terms = [''];
  let isInSet = false;
  for (const character of selector.replaceAll(/\s+/g, ' ')) {
    if ('()'.includes(character)) isInSet = character === '(';
    if (character === ',' && !isInSet) terms.push('');
    else terms[terms.length - 1] += character;
  }
  const verdicts = terms.map((term) => {
    const [, not, key = '', rest] = /^(!?) ?([-\w./]*)(.*)$/.exec(term.trim());
    if (!isKey(key)) return refused;
    const actual = new Map(Object.entries(labels)).get(key);
    if (rest === '') return (actual === undefined) === (not === '!');
    const [, operator, operand] =
      /^ ?(==|!=|[=<>]) ?([^,]*)$/.exec(rest) ?? /^ (in|notin) ?\((.*)\)$/.exec(rest) ?? [];
    const values = operand?.split(',').map((word) => word.trim());
    if (not || !values?.every(isValue)) return refused;
    if (!'<>'.includes(operator)) return values.includes(actual) !== ['!=', 'notin'].includes(operator);
    if (!/^\d+$/.test(operand)) return refused;
    return actual === '7' && (operator === '<' ? 7 < Number(operand) : 7 > Number(operand));
  });
  return verdicts.includes(refused) ? refused : verdicts.every(Boolean);
}

const labelWords =
  'a|b|in|notin|x.io/b|7|9|=|==|!=|!|<|>|(|)|,| |-|.|/|a=b|,a|in>| in (b,7)| notin (|constructor'.split('|');

fuzz('a label selector is read as a second parser reads it', textOf(labelWords), (selector) => {
  expect(outcomeOf(() => labelMatcher(parseLabelSelector(selector))(labels), 'Usage')).toBe(
    selects(selector),
  );
});

const fieldText = textOf(String.raw`metadata.name a.b= b = == != ! , \ \, \= \\ @ @eu-1`.split(' '));

fuzz(
  'a field selector is refused, or reaches the members with the same terms',
  fieldText,
  (fieldSelector) => {
    const terms = outcomeOf(() => parseFieldSelector(fieldSelector), 'NotRemembered');
    const sent = outcomeOf(
      () => readSelectors(new URLSearchParams({ fieldSelector }), { warn() {} }),
      'BadRequest',
    );
    // A URL cannot carry half a character.
    if (fieldSelector.includes('@') || !fieldSelector.isWellFormed()) return;
    expect(sent === refused ? sent : parseFieldSelector(sent.fieldSelector ?? '')).toEqual(terms);
  },
);

const fieldTerm = fc.record({ field: fc.constantFrom('a', 'a.b'), equal: fc.boolean(), value: fieldText });

fuzz('any value can be written in a field selector', fc.array(fieldTerm, { maxLength: 2 }), (terms) => {
  const written = terms.map(
    ({ field, equal, value }) => `${field}${equal ? '=' : '!='}${value.replaceAll(/[\\,=]/g, '\\$&')}`,
  );
  expect(parseFieldSelector(written.join())).toEqual(terms);
});

const nested = (depth: number) => (depth === 0 ? 'leaf' : [nested(depth - 1)]);
const data = { a: [{ a: { a: [1, 2.5, 2n ** 63n] }, b: 'x' }, { b: null }, true], b: nested(12), '': {} };
const pathWords =
  String.raw`.a .b . .. .* [*] [0] [-1] [1:] [::2] [0,0,0,0,0,0] ['a','a','b'] [ ] [?( )] [?(@.b)]
  [?(@.b=="x")] @ $ == < ' " \ \x \u00e9 , : 1 1.5 true } { }{range }{end`.split(/\s+/);

fuzz(
  'a JSONPath is refused or answered, alike alone and in a template',
  textOf([...pathWords, ' '], 4000),
  (text) => {
    const printed = outcomeOf(() => compileTemplate(`{@${text}}`)(data), 'Usage');
    const found = outcomeOf(() => compilePath(`{@${text}}`)(data), 'Usage');
    if (found === refused) return;
    expect(printed).not.toBe(refused);
    expect(compileTemplate(`{range @${text}}x{end}`)(data)).toHaveLength(found.length);
  },
);

const key = fc.stringMatching(/^[-\w./ @$,[\]{}'"é]{1,6}$/);

fuzz(
  'a JSONPath finds a value wherever it is put',
  fc.tuple(fc.array(fc.oneof(key, fc.nat(3)), { maxLength: 5 }), fc.json({ maxDepth: 2 })),
  ([steps, json]) => {
    const value = [JSON.parse(json)];
    const root = steps.reduceRight(
      (inner, step) => (typeof step === 'number' ? [...Array(step).fill(0), inner] : { [step]: inner }),
      value,
    );
    const path = steps.map((step) =>
      typeof step === 'number' ? `[${step}]` : `.${step.replaceAll(/\W/g, '\\$&')}`,
    );
    expect(compilePath(`$${path.join('')}`)(root)).toEqual([value]);
    expect(JSON.parse(compileTemplate(`{$${path.join('')}}`)(root))).toEqual(
      JSON.parse(JSON.stringify(value)),
    );
  },
);

/** Whether a row with this cell is kept, or undefined if it cannot be evaluated. */
function where(text: string, cell: string, isAge = false): boolean | undefined {
  const [condition, budget] = [parseCondition(text), new PatternBudget(500)];
  const column = { header: 'NAME', holds: isAge ? ('ages' as const) : undefined, cell: () => cell };
  const { rows, evidence } = filterPage(
    [{ object: { metadata: { name: '' } } }],
    [column],
    [condition],
    budget,
  );
  // Its advice differs between a condition and the opposite, so it only has to end in time.
  outcomeOf(() => checkIntent(condition, evidence, { headers: ['NAME'], clusters: [] }, budget), 'Usage');
  return evidence[0]!.doubt ? undefined : rows.length > 0;
}

const whereValue = textOf(
  String.raw`1 0 . e - m d Mi a \w (a+)+ (\w+-?)* (.*) $ ^ ( ) (?: (?= (?<! \1 {1,20} [ ] * + ? | \ = < , " % /`.split(
    ' ',
  ),
  20_000,
);
const cell = fc.constantFrom(
  '',
  '<none>',
  '1',
  '1m',
  '3 (5m ago)',
  '2Gi',
  `${'a'.repeat(60)}!`,
  'checkout-service-7d9f8b6c5d-with-a-long-name.x',
);
const opposites = fc.constantFrom(['=', '!='], ['~', '!~'], ['<', '>='], ['<=', '>']);

fuzz(
  'a --where and its opposite are both refused, or never both hold',
  fc.tuple(opposites, whereValue, cell, fc.boolean()),
  ([operators, value, text, isAge]) => {
    const [one, other] = operators.map((operator) =>
      outcomeOf(() => where(`NAME${operator} ${value}`, text, isAge), 'Usage'),
    );
    const isUnordered = operators[0].startsWith('<') && ['', '<none>'].includes(text);
    expect(other).toBe(typeof one === 'boolean' && !isUnordered ? !one : one);
  },
);

test('a --where pattern is too complex to compile, which shows only at its first match', () => {
  expect(outcomeOf(() => where(`NAME~${'.?'.repeat(16_000)}`, 'web'), 'Usage')).toBe(refused);
});

test('a --where compares a cell of a million digits that is no number', () => {
  expect(inTime(() => where('NAME>1', `${'1'.repeat(1e6)}!`))).toBeUndefined();
});
