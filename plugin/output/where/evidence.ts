import { type ColumnFacts, foldHeader } from './columns.ts';

export interface Names {
  headers: string[];
  /** The answer's clusters, as tables print them. */
  clusters: string[];
}

/** What some rows show of a condition's column. A candidate is a row that no other condition ruled out. */
interface RowEvidence {
  cells: string[];
  candidates: string[];
  /** Whether a candidate matched, before any negation. */
  hasMatch: boolean;
  /** Whether a candidate is Running in this column, and not fully ready. */
  hasUnreadyPod: boolean;
}

export interface PageEvidence extends RowEvidence {
  column?: ColumnFacts;
  /** The column that the value names, if it does. */
  other?: ColumnFacts;
  /** A column that the condition needs and the page lacks, as typed. */
  lacking?: string;
  /** Whether a candidate row has a READY that is a count, and below its DESIRED. */
  hasShortCount: boolean;
  /** Set if no cell has a value, and some object has a field or label spelt almost like the one that the column reads. */
  misspelt?: { typed: string; meant: string };
  hasResult: boolean;
  /** Set if it could not be evaluated on a candidate row. It holds that row's cell, if there is one. */
  doubt?: { cell?: string };
}

export type ColumnEvidence = RowEvidence & Names & ColumnFacts;

/** Columns in which a comma is usual, whether or not a cell has one today. */
export const listHeaders =
  /^(PORTS?|PORT\(S\)|ROLES|LABELS|IMAGES|CONTAINERS|HOSTS|ADDRESS|ENDPOINTS|ACCESS MODES)$|SELECTOR$/;

export const stateHeaders = /STATUS|STATE|PHASE|REASON|HEALTH/i;

export function mergeEvidence(pages: PageEvidence[], names: Names): ColumnEvidence {
  const columns = pages.flatMap(({ column }) => column ?? []);
  const { header = '', holds } = columns[0] ?? {};
  const vocabularies = [...new Set(columns.map(({ known }) => known))];
  return {
    ...names,
    header,
    holds: columns.every((column) => column.holds === holds) ? holds : undefined,
    known: vocabularies.includes(undefined) ? undefined : vocabularies.flatMap((known) => known ?? []),
    namesPods: columns.every(({ namesPods }) => namesPods),
    hasUnreadyPod: pages.some(({ hasUnreadyPod }) => hasUnreadyPod),
    cells: [...new Set(pages.flatMap(({ cells }) => cells))],
    candidates: [...new Set(pages.flatMap(({ candidates }) => candidates))],
    hasMatch: pages.some(({ hasMatch }) => hasMatch),
  };
}

/** Gives advice if a value holds a second condition, as in `A=1 and B=2`. A label such as `,name=web` does not count. */
export function findSecondCondition(text: string, { headers, header }: ColumnEvidence): string | undefined {
  const folded = new Set(headers.map(foldHeader));
  for (const { 0: whole, 1: name = '', index } of text.matchAll(
    /[\s,;&|]([\w()-]+) ?(?:[!=~<>]|(?:not ?)?in ?\()/gi,
  )) {
    if (!folded.has(foldHeader(name)) || (listHeaders.test(header) && /^,[a-z]/.test(whole))) continue;
    return /(\sor|\|)$/i.test(text.slice(0, index + 1).trimEnd())
      ? `conditions cannot be joined with "or"; for several values of one column, write '${header} in (a,b)'`
      : `give each condition its own flag, as in --where '${text.slice(index + 1)}'`;
  }
  return undefined;
}
