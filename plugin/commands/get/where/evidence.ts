import { type ColumnFacts, foldHeader } from './columns.ts';

export interface Names {
  headers: string[];
  /** Those of the answer, as tables print them. */
  clusters: string[];
}

/** What the whole answer shows of a condition's column. */
export interface Evidence extends Names, ColumnFacts {
  cells: string[];
  /** The cells of the rows that no other condition ruled out. */
  candidates: string[];
  hasMatch: boolean;
  hasUnreadyPod: boolean;
}

/** Columns in which a comma is usual, whether or not a cell has one today. */
export const listHeaders =
  /^(PORTS?|PORT\(S\)|ROLES|LABELS|IMAGES|CONTAINERS|HOSTS|ADDRESS|ENDPOINTS|ACCESS MODES)$|SELECTOR$/;

export const stateHeaders = /STATUS|STATE|PHASE|REASON|HEALTH/i;

export function gather(findings: PageEvidence[], names: Names): Evidence {
  const columns = findings.flatMap(({ column }) => column ?? []);
  const { header = '', holds } = columns[0] ?? {};
  const vocabularies = [...new Set(columns.map(({ known }) => known))];
  return {
    ...names,
    header,
    holds: columns.every((column) => column.holds === holds) ? holds : undefined,
    known: vocabularies.includes(undefined) ? undefined : vocabularies.flatMap((known) => known ?? []),
    namesPods: columns.every(({ namesPods }) => namesPods),
    hasUnreadyPod: findings.some(({ hasUnreadyPod }) => hasUnreadyPod),
    cells: [...new Set(findings.flatMap(({ cells }) => [...cells]))],
    candidates: [...new Set(findings.flatMap(({ candidates }) => [...candidates]))],
    hasMatch: findings.some(({ hasMatch }) => hasMatch),
  };
}

/** In `A=1 and B=2` or `A=1,B=2`. A label such as `,name=web` is no condition. */
export function findSecondCondition(text: string, { headers, header }: Evidence): string | undefined {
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

/** What one condition met in one page. */
export interface PageEvidence {
  /** Undefined if the page lacks it. */
  column?: ColumnFacts;
  /** The column that the value names, if it does. */
  other?: ColumnFacts;
  /** A column that the condition needs and the page lacks, as typed. */
  lacking?: string;
  cells: Set<string>;
  /** The cells of the rows that no other condition ruled out. */
  candidates: Set<string>;
  /** Whether one of those rows matched, before any negation. */
  hasMatch: boolean;
  /** Whether one of those rows has a READY that is a count, and below its DESIRED. */
  hasShortCount: boolean;
  /** Whether one of those rows is Running in this column, and not fully ready. */
  hasUnreadyPod: boolean;
  /** If no cell is set: a field or label that the column reads, and one that some object has and is spelt almost alike. */
  misspelt?: { typed: string; meant: string };
  /** Whether it could judge some row. */
  hasJudged: boolean;
  /** Set if it could not judge one of those rows, with such a cell if there is one. */
  doubt?: { cell?: string };
}
