import { nearest } from '../../cli/nearest.ts';
import { foldHeader } from './columns.ts';
import { equalityTest, isUnset, parseAmount } from './compare.ts';
import { type ConditionBase, type Value, type ValueCondition, withPattern, withValues } from './condition.ts';
import { type ColumnEvidence, findSecondCondition, listHeaders, stateHeaders } from './evidence.ts';
import {
  commonStates,
  isSameText,
  isTypo,
  numberedStatus,
  shownForPhase,
  suggestValue,
} from './known-values.ts';
import { exactPattern, globToPattern } from './pattern.ts';

const placeholders = ['<none>', '<nil>', '<pending>', '<unknown>', '<unset>', '<invalid>', '<default>'];

export function reviewValue(
  condition: ValueCondition,
  value: Value,
  evidence: ColumnEvidence,
): string | undefined {
  const { text } = value;
  const { header, cells, known, clusters } = evidence;
  const isAmong = (texts: string[] = []): boolean => texts.some((other) => isSameText(other, text));
  if (cells.some(equalityTest(condition, value)) || isAmong(known)) return undefined;
  if (header === 'STATUS' && numberedStatus.test(text)) return undefined;
  if (header === 'CLUSTER' && isAmong(clusters)) return undefined;

  const exactly = `to mean this very text, write ${withPattern(condition, exactPattern(text))}`;
  const syntax = findForeignSyntax(condition, value, evidence);
  if (syntax) return `${syntax}; ${exactly}`;
  // A script may leave out a cluster that this selection lacks anyway.
  if (header === 'CLUSTER' && !condition.isNegated)
    return `no selected cluster is called ${text}; ${suggestValue(text, clusters)}`;
  if (known) {
    const mistake = `${condition.column} is not known to be ${text}; ${suggestValue(text, known)}`;
    return known.some((each) => isTypo(text, each)) ? mistake : `${mistake}; ${exactly}`;
  }
  const misfit = findMisfit(condition, value, evidence);
  if (misfit) return misfit;
  const meant = findTypo(value, evidence);
  return (
    meant &&
    `no ${condition.column} is ${text}; did you mean ${withValues(condition, meant)}? Otherwise, ${exactly}`
  );
}

function findForeignSyntax(
  condition: ValueCondition,
  value: Value,
  evidence: ColumnEvidence,
): string | undefined {
  const { text } = value;
  const { header, cells } = evidence;
  const second = findSecondCondition(text, evidence);
  if (second) return second;
  if (header === 'SCHEDULE' && text.split(' ').length === 5) return undefined;
  if (header === 'HOSTS' && text === '*') return undefined;
  if (/^\$[\w{(]/.test(text)) return 'the shell did not expand this variable; use double quotes';
  if (/^\/.+\/i?$/.test(text) && !cells.some((cell) => cell.startsWith('/')))
    return `= takes no pattern; write ${withPattern(condition, text.replaceAll(/^\/|\/i?$/g, ''))}`;
  if (/[*?^$\\]|^%|(?<!^[\d.]+)%$/.test(text) || /[\w-]\[[\w-]+\]|\.\+/.test(text))
    return `= takes no pattern; write ${withPattern(condition, globToPattern(text))}`;

  if (header === 'NAME' && text.includes('/'))
    return `a name has no kind or namespace before it; write ${withValues(condition, text.slice(text.lastIndexOf('/') + 1))}`;

  const [name = '', cluster = ''] = text.split('@');
  if (header === 'NAME' && evidence.clusters.includes(cluster))
    return `a name has no cluster after it; write ${withValues(condition, name)} --where 'CLUSTER=${cluster}'`;
  if (header.endsWith('IP') && /^[\d.]+(\/\d+|\.)$/.test(text))
    return `= takes no range of addresses; match their start, as in ${withPattern(condition, String.raw`^10\.0\.`)}`;

  const isForeign = (sign: string): boolean => !cells.some((cell) => cell.includes(sign));
  const items = text
    .replaceAll(/^[([{]|[)\]}]$|["']/g, '')
    .split(/\s(?:or|and)\s|[\s,;|&]/i)
    .filter(Boolean);
  const signs = text.match(/[\s,;|&(){}[\]"'`“”‘’]|^[=!~>]/g) ?? [];
  const isWholeList = condition.type === 'set' && value.isQuoted;
  const isUsual = (sign: string): boolean => sign === ',' && (isWholeList || listHeaders.test(header));
  const parts = new Set(items.length > 1 ? cells.flatMap((cell) => cell.toLowerCase().split(',')) : []);
  const listsCells = !isWholeList && items.some((item) => parts.has(item.toLowerCase()));
  if (!listsCells && signs.every((sign) => isUsual(sign) || !isForeign(sign))) return undefined;
  const meant = items.map((item) => item.replace(/^[=!~>]+/, ''));
  return `no ${condition.column} is ${text}; write ${withValues(condition, ...meant)}`;
}

/** Reports a value whose type is not the column's. */
function findMisfit(
  condition: ValueCondition,
  { text }: Value,
  { cells, holds, header }: ColumnEvidence,
): string | undefined {
  if (placeholders.includes(text.toLowerCase())) return undefined;
  const { column } = condition;
  if (holds === 'ages')
    return `${column} is an age; compare it with < or > and a unit, as in '${column}>10m'`;
  const set = cells.filter((cell) => !isUnset(cell));
  const areAll = (test: (cell: string) => unknown): boolean => set.length > 0 && set.every(test);
  const isCondition = (cell: string): boolean => /^(true|false|unknown)$/i.test(cell);
  if (areAll((cell) => /^(true|false)$/i.test(cell)) && !isCondition(text))
    return `${column} is True or False; write ${withValues(condition, 'True')}`;
  const amount = parseAmount(text);
  const isNumeric = holds !== undefined || (header !== 'NAME' && areAll(parseAmount));
  const isCount = holds === 'counts' && !/^\d+$/.test(text);
  if (isCount || (isNumeric && !amount))
    return `${column} holds numbers${set[0] ? ` such as ${set[0]}` : ''}; give one, or a column's name in capitals`;
  return undefined;
}

function findTypo({ text, isQuoted }: Value, { header, headers, cells }: ColumnEvidence): string | undefined {
  const lower = text.toLowerCase();
  const letters = (word: string): string => word.toLowerCase().replaceAll(/[<>_ -]|^v(?=\d)/g, '');
  const alike = cells.find((cell) => letters(cell) === letters(text));
  if (alike) return alike;
  if (placeholders.includes(lower)) return undefined;
  if (/^<.*>$/.test(text)) return nearest(text, placeholders) ?? '<none>';
  // A headless Service's address is `None`.
  if (/^(none|null|nil)$/.test(lower) && header !== 'CLUSTER-IP') return '<none>';
  const states = stateHeaders.test(header) ? commonStates : [];
  const typoAmong = (words: string[]): string | undefined => words.find((word) => isTypo(text, word));
  if (states.some((state) => isSameText(state, text))) return typoAmong(cells);
  if (!isQuoted && !/^NAME(SPACE)?$/.test(header) && !stateHeaders.test(header)) {
    const column = headers.find((other) => foldHeader(other) === foldHeader(text));
    if (column) return column.toUpperCase();
  }
  const columns = !isQuoted && text === text.toUpperCase() ? headers : [];
  return (
    typoAmong([...cells, ...states]) ?? columns.find((name) => isTypo(foldHeader(text), foldHeader(name)))
  );
}

/** Reports a word that names a pod's phase, where STATUS shows a pod in that phase as something else. */
export function findHiddenPhase(
  condition: ConditionBase,
  word: string,
  { candidates, known, header, hasUnreadyPod }: ColumnEvidence,
): string | undefined {
  if (header !== 'STATUS' || !known?.includes('Evicted')) return undefined;
  const lower = word.toLowerCase();
  if (lower === 'notready' && hasUnreadyPod)
    return `STATUS shows a pod that is not ready as Running; write 'READY${condition.isNegated ? '=' : '<'}1'`;
  const inPhase = candidates.find((cell) => shownForPhase.get(lower)?.includes(cell));
  const phase = lower.replace(/^./, (first) => first.toUpperCase());
  return (
    inPhase &&
    `STATUS shows such a pod as ${inPhase}; name that too, or use --field-selector status.phase${condition.isNegated ? '!=' : '='}${phase}`
  );
}

/** What a controller adds to its own name to name a pod: an ordinal, or one or two hashes without vowels. */
const podSuffix = /^-(\d+|(?:[b-df-hj-np-tv-z\d]{6,10}-)?[b-df-hj-np-tv-z2-9]{5})$/;

/** Reports a condition that matches no cell exactly, although some row is probably what the user is looking for. */
export function reviewNoMatch(condition: ValueCondition, evidence: ColumnEvidence): string | undefined {
  const { candidates, known, header, namesPods } = evidence;
  for (const { text } of condition.values) {
    const hidden = findHiddenPhase(condition, text, evidence);
    if (hidden) return hidden;
    const lower = text.toLowerCase();
    const pod =
      namesPods &&
      candidates.find((cell) => cell.startsWith(lower) && podSuffix.test(cell.slice(lower.length)));
    if (pod) {
      return `no pod is called ${text}, but one is ${pod}; write ${withPattern(condition, `${exactPattern(text).slice(0, -1)}-`)}, or ${withPattern(condition, exactPattern(text))} for this very name`;
    }
    // `STATUS!=Ready` is meant to find a cordoned node too.
    if (condition.isNegated && known) continue;
    // People name an image without its registry or tag, a version without its last numbers, and a port alone.
    const [before, after] = /IMAGE|VERSION/i.test(header)
      ? ['(^|[,/:v])', '([-+,.:@]|$)']
      : header === 'PORT(S)'
        ? ['(^|[,:])', '([,/:]|$)']
        : ['(^|,|^Init:)', '(,|$)'];
    const pattern = `${before}${exactPattern(text).slice(1, -1)}${after}`;
    const part = new RegExp(pattern, 'i');
    const whole = candidates.find((cell) => part.test(cell));
    if (whole) {
      return `= compares the whole cell, and ${text} is only a part of ${whole}; write ${withPattern(condition, pattern)}, or ${withPattern(condition, exactPattern(text))} for the whole cell`;
    }
  }
  return undefined;
}
