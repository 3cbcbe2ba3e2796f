import { checkSelectorLength } from '../../../shared/kube/selectors.ts';
import { type ConditionBase, refuse, type Value, type WhereCondition } from './condition.ts';
import { compilePattern } from './pattern.ts';

/** Operators of other languages. Read as one of ours and a value, most would quietly match nothing. */
const meantBy: Record<string, string> = {
  '=~': '~',
  '~=': '~',
  '!=~': '!~',
  '!~=': '!~',
  '=>': '>=',
  '=<': '<=',
  '=!': '!=',
  '<>': '!=',
  '!==': '!=',
  '===': '=',
};

/** Word operators of SQL, the shell and jq, each with what to write after the column. */
const wordOperators: [RegExp, string][] = [
  [/^(is not null)$/, '!=<none>'],
  [/^(is null)$/, '=<none>'],
  [/^(not i?like) /, '!~PATTERN'],
  [/^(i?like|contains|matches|regexp) /, '~PATTERN'],
  [/^(not ?in)\b/, ' notin (a,b)'],
  [/^(in)\b/, ' in (a,b)'],
  [/^(is not|not|-?ne) /, '!=VALUE'],
  [/^(is|-?eq) /, '=VALUE'],
  [/^(-?gt) /, '>VALUE'],
  [/^(-?lt) /, '<VALUE'],
];

/** Reads one `--where`, and refuses what is wrong whatever the rows are. */
export function parseCondition(text: string): WhereCondition {
  checkSelectorLength(text, '--where condition');
  const condition = parseSet(text) ?? parseComparison(text);
  if (/&&|\|\|/.test(text)) {
    const flags = text.split('&&').map((part) => `--where '${part.trim()}'`);
    const advice = text.includes('&&')
      ? `give each condition its own flag: ${flags.join(' ')}`
      : `to accept several values, write '${condition.column} in (a,b)'`;
    refuse(condition, `&& and || are not operators; ${advice}`);
  }
  if (condition.type !== 'pattern' && condition.values.some((value) => value.text === ''))
    refuseEmpty(condition);
  return condition;
}

function parseSet(text: string): WhereCondition | undefined {
  const [, left, operator, list] = /^([^=!~<>]+?)\s(not ?in|in) ?\((.*)\)$/is.exec(text.trim()) ?? [];
  if (left === undefined || list === undefined) return undefined;
  const items = [...`${list},`.matchAll(/(\s*"[^"]*"\s*|\s*'[^']*'\s*|[^,]*),/gy)];
  const values = items.map(([, item = '']) => parseValue(item));
  const isNegated = operator?.toLowerCase() !== 'in';
  return { type: 'set', text, column: left.trim(), isNegated, values };
}

function parseComparison(text: string): WhereCondition {
  const [, left = '', operator, right = ''] = /^([^=!~<>]*)(!=|!~|<=|>=|==|[=~<>])(.*)$/s.exec(text) ?? [];
  const subject = { text, column: left.trim(), isNegated: operator?.startsWith('!') ?? false };
  if (!subject.column || !operator) return refuse(subject, adviseOnForm(text));
  // A `<` before a letter begins a cell such as `<none>`.
  const [stray] = /^(?:[=!~>]|<(?![a-z]))+/i.exec(right) ?? [];
  if (stray) {
    const meant = meantBy[operator + stray];
    const next = meant
      ? `write '${subject.column}${meant}${right.slice(stray.length)}'`
      : 'use = != ~ !~ < <= > or >=';
    refuse(
      subject,
      `${operator}${stray} is not an operator; ${next}, or put a space before a value that starts with ${stray}`,
    );
  }
  const value = parseValue(right);
  if (operator.endsWith('~')) {
    if (value.text === '') refuseEmpty(subject);
    return { ...subject, type: 'pattern', source: value.text, matches: compilePattern(value.text, subject) };
  }
  return /[<>]/.test(operator)
    ? { ...subject, type: 'order', operator, values: [value] }
    : { ...subject, type: 'equality', values: [value] };
}

function parseValue(spaced: string): Value {
  const typed = spaced.trim();
  const quoted = /^(?:"([^"]*)"|'([^']*)'|“([^”]*)”|‘([^’]*)’)$/.exec(typed);
  return { typed, text: quoted ? typed.slice(1, -1).trim() : typed, isQuoted: quoted !== null };
}

function refuseEmpty(subject: ConditionBase): never {
  const unset = `${subject.column}${subject.isNegated ? '!=' : '='}<none>`;
  return refuse(subject, `a value is empty, as from an unset variable; for a blank cell, write '${unset}'`);
}

function adviseOnForm(text: string): string {
  const [column, ...words] = text.trim().split(/\s+/);
  const [, meant] = wordOperators.find(([form]) => form.test(words.join(' ').toLowerCase())) ?? [];
  return meant
    ? `write it like '${column}${meant}'`
    : "write COLUMN, one of = != ~ !~ < <= > >= in notin, and a value, in quotes: 'RESTARTS>3'";
}
