import { FedError } from '../base/errors.ts';

export type Labels = Record<string, string>;

const name = '[A-Za-z0-9](?:[-\\w.]{0,61}[A-Za-z0-9])?';
const dnsLabel = '[a-z0-9](?:[-a-z0-9]*[a-z0-9])?';
export const labelKeyPattern = new RegExp(`^(?:(?=[^/]{1,253}/)${dnsLabel}(?:\\.${dnsLabel})*/)?${name}$`);
export const labelValuePattern = new RegExp(`^(?:${name})?$`);

/** Each is tried on every cluster or remembered row. A set of values counts as one. */
export const maxRequirements = 100;

const token = /==|!=|[=!<>(),]|[^\s=!<>(),]+/g;
const isWord = (text: string | undefined): text is string => text !== undefined && !/^[=!<>(),]/.test(text);
const isInteger = (text: string | undefined): text is string => /^\d+$/.test(text ?? '');

/** Compiles a Kubernetes label selector. The empty one matches everything. */
export function parseLabelSelector(selector: string): (labels: Labels | undefined) => boolean {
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

  function test(): (actual: string | undefined) => boolean {
    if (tokens.length === 0 || tokens[0] === ',') return (actual) => actual !== undefined;
    const operator = tokens.shift();
    if (operator === '<' || operator === '>') {
      const bound = value();
      if (!isInteger(bound)) throw invalid(`"${operator}" needs a whole number`);
      const [sign, limit] = [operator === '<' ? -1n : 1n, BigInt(bound)];
      return (actual) => isInteger(actual) && sign * (BigInt(actual) - limit) > 0;
    }
    const isSet = operator === 'in' || operator === 'notin';
    if (!isSet && operator !== '=' && operator !== '==' && operator !== '!=') {
      throw invalid(`"${operator}" is not an operator`);
    }
    const values = new Set(isSet ? valueSet() : [value()]);
    const wanted = operator !== '!=' && operator !== 'notin';
    return (actual) => (actual !== undefined && values.has(actual)) === wanted;
  }

  const requirements: { key: string; holds: (actual: string | undefined) => boolean }[] = [];
  while (tokens.length > 0) {
    if (requirements.length > 0 && tokens.shift() !== ',')
      throw invalid('requirements need a "," between them');
    if (requirements.length === maxRequirements) {
      throw new FedError(
        'Usage',
        `the label selector is over the limit of ${maxRequirements} requirements; join values with 'KEY notin (a,b)'`,
      );
    }
    const negated = tokens[0] === '!' && tokens.shift() !== undefined;
    const key = tokens.shift() ?? '';
    if (!labelKeyPattern.test(key)) throw invalid(`"${key}" is not a label key`);
    requirements.push({ key, holds: negated ? (actual) => actual === undefined : test() });
  }
  return (labels = {}) =>
    requirements.every(({ key, holds }) => holds(Object.hasOwn(labels, key) ? labels[key] : undefined));
}

export interface FieldTerm {
  field: string;
  equal: boolean;
  value: string;
}

/**
 * The terms of a field selector, with the text of each that is malformed. A backslash escapes a comma, an equals sign
 * or itself in a value.
 */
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

/** A set of a thousand values. A label and a field selector of this length fit in one frame of the tunnel. */
export const maxSelectorLength = 32_768;

export function checkSelectorLength(selector: string | undefined, what: string): void {
  if (selector === undefined || selector.length <= maxSelectorLength) return;
  throw new FedError(
    'Usage',
    `the ${what} has ${selector.length} characters, over the limit of ${maxSelectorLength}; split the query`,
  );
}

export interface LabelSelector {
  matchLabels?: Record<string, string>;
  matchExpressions?: {
    key: string;
    operator: 'In' | 'NotIn' | 'Exists' | 'DoesNotExist';
    values?: string[];
  }[];
}

export function escapeFieldValue(value: string): string {
  return value.replaceAll(/[\\,=]/g, '\\$&');
}
