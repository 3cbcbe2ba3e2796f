import { type PatternCondition, withPattern, withValues } from './condition.ts';
import { type ColumnEvidence, findSecondCondition, listHeaders, stateHeaders } from './evidence.ts';
import { isSameText, isTypo, suggestValue } from './known-values.ts';
import { compilePattern, exactPattern, globToPattern } from './pattern.ts';
import { findHiddenPhase } from './review-value.ts';

/** This runs the pattern, so call it within the budget. */
export function reviewPattern(condition: PatternCondition, evidence: ColumnEvidence): string | undefined {
  const { source } = condition;
  const { header, cells, known, clusters } = evidence;
  // An empty pattern or alternative matches at any place.
  if (/^\^?\||\|\$?$|^[$^]$|^\^?\((\|[^()]*|[^()]*\||)\)$/.test(source))
    return 'the pattern, or one of its alternatives, is empty and so matches every row; is a variable unset?';
  const second = findSecondCondition(source.replaceAll(/\(\?<?[=!]/g, '('), evidence);
  const isSeen = cells.some((cell) => condition.matches(cell));
  if (second && !(isSeen && header === 'MESSAGE')) return second;
  if (source === '^$' && !isSeen)
    return `the pattern is empty, as from an unset variable; for a blank cell, write ${withValues(condition, '<none>')}`;

  const inner = /^\/(.+)\/i?$/s.exec(source)?.[1];
  if (inner && !isSeen) {
    const matches = compilePattern(inner, condition);
    if (!cells.some((cell) => cell.includes('/')) || cells.some(matches) || /^\^|\$$/.test(inner))
      return `a pattern has no slashes around it; write ${withPattern(condition, inner)}, or [/] for a slash`;
  }
  if (!isSeen && !(known ?? []).some((value) => condition.matches(value))) {
    const isForeign = (sign: string): boolean =>
      source.includes(sign) && !cells.some((cell) => cell.includes(sign));
    if (/^%|%$/.test(source) && isForeign('%'))
      return `% is no wildcard; write ${withPattern(condition, globToPattern(source))}`;
    if (header !== 'MESSAGE' && /\\\\[\w.]/.test(source) && isForeign('\\'))
      return `two backslashes mean a literal one; write ${withPattern(condition, source.replaceAll('\\\\', '\\'))}`;
    if (header !== 'MESSAGE' && ['"', "'"].some(isForeign))
      return `a pattern has no quotes inside; write ${withPattern(condition, source.replaceAll(/["']/g, ''))}`;
    const items = source
      .replaceAll(/^\{|\}$/g, '')
      .split(/\s(?:or|and)\s|[\s,;]/i)
      .filter(Boolean);
    const isList = items.length > 1 && !/[[{\\]/.test(items.join(''));
    const listsCells = items.some((item) => cells.some((cell) => isSameText(cell, item)));
    const isSeparated = [' ', ';', ...(listHeaders.test(header) ? [] : [','])].some(isForeign);
    if (isList && header !== 'MESSAGE' && (listsCells || isSeparated))
      return `alternatives are joined with |; write ${withPattern(condition, items.join('|'))}`;
    if (header === 'CLUSTER' && !clusters.some((name) => condition.matches(name)))
      return `no selected cluster matches; ${suggestValue(source, clusters)}`;
  }

  const words = source
    .replaceAll(/\.\*|^\(\?i\)|\(\?:|[$()^]/g, '')
    .split('|')
    .filter((word) => /^[a-z ,]+$/i.test(word));
  const mistake = findOpposite(condition, words, evidence) ?? findUnknownWord(condition, words, evidence);
  if (mistake || evidence.hasMatch) return mistake;
  return words.map((word) => findHiddenPhase(condition, word, evidence)).find(Boolean);
}

/** Reports a word that also matches its opposite. `STATUS!~Ready` would leave out the nodes that are NotReady. */
function findOpposite(
  condition: PatternCondition,
  words: string[],
  { header, cells }: ColumnEvidence,
): string | undefined {
  if (!stateHeaders.test(header)) return undefined;
  for (const word of words) {
    const opposite = new RegExp(`\\b(not ?|un|in)${word}\\b`, 'i');
    if (words.some((other) => opposite.test(other))) continue;
    const cell = cells.find(
      (each) => condition.matches(each) && !condition.matches(each.replace(opposite, '')),
    );
    if (cell)
      return `${word} also matches ${cell}; write ${withPattern(condition, condition.source.replace(word, `\\b${word}`))}`;
  }
  return undefined;
}

function findUnknownWord(
  condition: PatternCondition,
  words: string[],
  { known, cells }: ColumnEvidence,
): string | undefined {
  if (!known) return undefined;
  const values = [...known, ...cells].map((value) => value.toLowerCase());
  const unknown = words.find((word) => !values.some((value) => value.includes(word.toLowerCase())));
  if (!unknown || /^(exitcode|signal)$/i.test(unknown)) return undefined;
  const mistake = `${condition.column} is not known to hold ${unknown}; ${suggestValue(unknown, known)}`;
  if (known.some((value) => isTypo(unknown, value))) return mistake;
  // An anchored pattern is the way to name a value that is not known here.
  if (/^\^.*\$$/.test(condition.source)) return undefined;
  return `${mistake}; to mean this very text, write ${withPattern(condition, exactPattern(unknown))}`;
}
