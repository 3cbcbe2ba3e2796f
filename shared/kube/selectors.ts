/** A label selector has one form, the API's: text is parsed into it and printed from it. */
import { FedError } from '../base/errors.ts';

export type Labels = Record<string, string>;

/** All its parts must hold, so the empty one matches everything. */
export interface LabelSelector {
  matchLabels?: Labels;
  matchExpressions?: Requirement[];
}

interface Requirement {
  key: string;
  /** Only a selector that was written as text can have `Gt` or `Lt`. */
  operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist' | 'Gt' | 'Lt';
  values?: string[];
}

/** Each is tried on every cluster or remembered row. A set of values counts as one. */
export const maxRequirements = 100;
/** Enough for a set of a thousand values. A label and a field selector of this length fit in one frame of the tunnel. */
export const maxSelectorLength = 32_768;

const name = '[A-Za-z0-9](?:[-\\w.]{0,61}[A-Za-z0-9])?';
const dnsLabel = '[a-z0-9](?:[-a-z0-9]*[a-z0-9])?';
export const labelKeyPattern = new RegExp(`^(?:(?=[^/]{1,253}/)${dnsLabel}(?:\\.${dnsLabel})*/)?${name}$`);
export const labelValuePattern = new RegExp(`^(?:${name})?$`);

const token = /==|!=|[=!<>(),]|[^\s=!<>(),]+/g;
const isWord = (text: string | undefined): text is string => text !== undefined && !/^[=!<>(),]/.test(text);
const isInteger = (text: string | undefined): text is string => /^\d+$/.test(text ?? '');

/** Reads a selector as kubectl's `-l` takes it, and throws `Usage` if it is malformed. */
export function parseLabelSelector(selector: string): LabelSelector {
  checkSelectorLength(selector, 'label selector');
  const tokens = [...(selector.match(token) ?? [])];
  const invalid = (why: string): FedError =>
    new FedError(
      'Usage',
      `bad selector "${selector}": ${why}; write it like env=prod,tier!=db or 'env in (a,b)'`,
    );

  function value(): string {
    const word = (isWord(tokens[0]) && tokens.shift()) || '';
    if (!labelValuePattern.test(word)) throw invalid(`"${word}" is not a label value`);
    return word;
  }

  function valueSet(): string[] {
    if (tokens.shift() !== '(') throw invalid('a list of values must follow in parentheses');
    const values = [value()];
    for (let next = tokens.shift(); next !== ')'; next = tokens.shift()) {
      if (next !== ',') throw invalid('a list of values lacks a "," or its ")"');
      values.push(value());
    }
    return values;
  }

  function requirement(): Requirement {
    const isNegated = tokens[0] === '!' && tokens.shift() !== undefined;
    const key = tokens.shift() ?? '';
    if (!labelKeyPattern.test(key)) throw invalid(`"${key}" is not a label key`);
    if (isNegated) return { key, operator: 'DoesNotExist' };
    if (tokens.length === 0 || tokens[0] === ',') return { key, operator: 'Exists' };
    const sign = tokens.shift();
    if (sign === '=' || sign === '==') return { key, operator: 'In', values: [value()] };
    if (sign === '!=') return { key, operator: 'NotIn', values: [value()] };
    if (sign === 'in') return { key, operator: 'In', values: valueSet() };
    if (sign === 'notin') return { key, operator: 'NotIn', values: valueSet() };
    if (sign !== '<' && sign !== '>') throw invalid(`"${sign}" is not an operator`);
    const bound = value();
    if (!isInteger(bound)) throw invalid(`"${sign}" needs a whole number`);
    return { key, operator: sign === '<' ? 'Lt' : 'Gt', values: [bound] };
  }

  const matchExpressions: Requirement[] = [];
  while (tokens.length > 0) {
    if (matchExpressions.length > 0 && tokens.shift() !== ',')
      throw invalid('requirements need a "," between them');
    if (matchExpressions.length === maxRequirements) {
      throw new FedError(
        'Usage',
        `the label selector is over the limit of ${maxRequirements} requirements; join values with 'KEY notin (a,b)'`,
      );
    }
    matchExpressions.push(requirement());
  }
  return { matchExpressions };
}

export function formatLabelSelector({ matchLabels = {}, matchExpressions = [] }: LabelSelector): string {
  const expressions = matchExpressions.map(({ key, operator, values = [] }) => {
    if (operator === 'Exists') return key;
    if (operator === 'DoesNotExist') return `!${key}`;
    if (operator === 'Gt' || operator === 'Lt')
      return `${key}${operator === 'Gt' ? '>' : '<'}${values.join()}`;
    return `${key} ${operator.toLowerCase()} (${values.join()})`;
  });
  return [...Object.entries(matchLabels).map(([key, value]) => `${key}=${value}`), ...expressions].join();
}

/** Compiles the selector, so that testing many objects against a large set of values stays cheap. */
export function labelMatcher({
  matchLabels = {},
  matchExpressions = [],
}: LabelSelector): (labels?: Labels) => boolean {
  const tests = matchExpressions.map((each) => ({ key: each.key, holds: valueMatcher(each) }));
  for (const [key, value] of Object.entries(matchLabels))
    tests.push({ key, holds: (actual) => actual === value });
  return (labels = {}) =>
    tests.every(({ key, holds }) => holds(Object.hasOwn(labels, key) ? labels[key] : undefined));
}

function valueMatcher({ operator, values = [] }: Requirement): (actual: string | undefined) => boolean {
  if (operator === 'Exists') return (actual) => actual !== undefined;
  if (operator === 'DoesNotExist') return (actual) => actual === undefined;
  if (operator === 'Gt' || operator === 'Lt') {
    const bound = BigInt(values.join());
    return (actual) =>
      isInteger(actual) && (operator === 'Gt' ? BigInt(actual) > bound : BigInt(actual) < bound);
  }
  const set = new Set<string | undefined>(values);
  return (actual) => set.has(actual) === (operator === 'In');
}

export interface FieldTerm {
  field: string;
  equal: boolean;
  value: string;
}

/** In a value, a backslash escapes a comma, an equals sign or itself. */
export function splitFieldSelector(selector = ''): { terms: FieldTerm[]; malformed: string[] } {
  const terms: FieldTerm[] = [];
  const malformed: string[] = [];
  for (const term of selector.match(/(?:\\.?|[^\\,])+/gs) ?? []) {
    const [, field, operator, value] = /^([^!=]*)(!=|==|=)((?:\\[\\,=]|[^\\=])*)$/s.exec(term) ?? [];
    if (field === undefined || value === undefined) malformed.push(term);
    else terms.push({ field, equal: operator !== '!=', value: value.replaceAll(/\\(.)/g, '$1') });
  }
  return { terms, malformed };
}

export function escapeFieldValue(value: string): string {
  return value.replaceAll(/[\\,=]/g, '\\$&');
}

export function checkSelectorLength(selector: string | undefined, what: string): void {
  if (selector === undefined || selector.length <= maxSelectorLength) return;
  throw new FedError(
    'Usage',
    `the ${what} has ${selector.length} characters, over the limit of ${maxSelectorLength}; split the query`,
  );
}
