import { asItem } from '../../../shared/fleet/rows.ts';
import type { ApiResource } from '../../../shared/member/member.ts';
import type { Page, Row } from '../../../shared/member/page.ts';
import type { MissingField } from '../jsonpath/compile.ts';
import type { LabelledOrigin, TableOptions } from '../rows.ts';
import { formatCell } from '../table.ts';
import { knownValues } from './known-values.ts';

export interface ColumnFacts {
  header: string;
  /** In a column of ages, `5m` is minutes and nothing else. */
  holds?: 'ages' | 'counts' | 'fractions';
  /** The values that Kubernetes prints in it. */
  known?: string[];
  /** It is the NAME of pods, which people confuse with that of their workload. */
  namesPods?: boolean;
}

export interface WhereColumn extends ColumnFacts {
  cell(row: Row): string;
  missingField?: (row: Row) => MissingField | undefined;
}

/** The built-in kinds declare these columns as strings, although they hold ages, counts or fractions. */
const ageHeaders = new Set(['AGE', 'LAST SEEN', 'FIRST SEEN', 'DURATION', 'LAST SCHEDULE']);
const stringColumns: Record<string, ColumnFacts['holds']> = {
  'pods READY': 'fractions',
  'pods RESTARTS': 'counts',
  'deployments.apps READY': 'fractions',
  'statefulsets.apps READY': 'fractions',
  'jobs.batch COMPLETIONS': 'fractions',
};

/** Every column that a condition can name, shown or not. If two have the same header, the first wins. */
export function columnsOf(
  page: Page,
  { plural, group }: ApiResource,
  origin: LabelledOrigin,
  table: TableOptions,
): WhereColumn[] {
  const printed = (page.columns ?? []).map(({ name, type }, index): WhereColumn => {
    const header = name.toUpperCase();
    const key = `${group ? `${plural}.${group}` : plural} ${header}`;
    const declared = type === 'integer' ? 'counts' : stringColumns[key];
    return {
      header,
      holds: type === 'date' || ageHeaders.has(header) ? 'ages' : declared,
      known: knownValues[key],
      namesPods: key === 'pods NAME',
      cell: ({ cells }) => formatCell(cells?.[index]),
    };
  });
  const own = (table.objectColumns ?? []).map((column): WhereColumn => ({
    header: column.header,
    cell: ({ object }) => formatCell(column.cell(asItem(object, origin))),
    missingField: ({ object }) => column.missingField?.(asItem(object, origin)),
  }));
  const ofCluster = (table.clusterColumns?.cellsOf([origin.name]) ?? []).map((cell, index) => ({
    header: table.clusterColumns?.headers[index] ?? '',
    cell: () => cell,
  }));
  return [
    { header: 'CLUSTER', cell: () => formatCell(origin.label) },
    ...(table.isCustom ? [...own, ...printed] : [...printed, ...own]),
    ...ofCluster,
    { header: 'NAMESPACE', cell: ({ object }) => formatCell(object.metadata.namespace) },
    ...printed.filter(({ header, holds }) => header === 'READY' && holds === 'fractions').map(desiredOf),
  ];
}

/** A Deployment prints `2/3` where a DaemonSet has READY and DESIRED. With this, one condition fits both. */
function desiredOf(ready: WhereColumn): WhereColumn {
  return { header: 'DESIRED', holds: 'counts', cell: (row) => ready.cell(row).split('/')[1] ?? '' };
}

export function findColumn<T extends ColumnFacts>(columns: T[], name: string): T | undefined {
  const folded = foldHeader(name);
  return columns.find(({ header }) => foldHeader(header) === folded);
}

export function foldHeader(header: string): string {
  return header.toLowerCase().replaceAll(/[-_]/g, ' ');
}
