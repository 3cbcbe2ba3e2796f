import type { KubeObject } from '../../shared/kube/objects.ts';
import { parseQuantity } from '../../shared/kube/quantity.ts';
import { refuse } from '../cli/input.ts';
import { compileMissingField, compilePath, type MissingField } from './jsonpath/compile.ts';
import { formatValue } from './jsonpath/go-format.ts';

/** A column that the plugin computes from the object. The other columns come from the member's API server. */
export interface ObjectColumn {
  header: string;
  cell(item: KubeObject): string;
  /** Finds the field or label that an object lacks, so that `--where` can detect a misspelt one. */
  missingField?: (item: KubeObject) => MissingField | undefined;
}

export function labelColumns(keys: string[], showLabels: boolean): ObjectColumn[] {
  const columns = keys.map((key): ObjectColumn => ({
    header: labelHeader(key),
    cell: ({ metadata: { labels } }) => (labels && Object.hasOwn(labels, key) ? `${labels[key]}` : ''),
    missingField: ({ metadata }) => ({ name: key, siblings: Object.keys(metadata.labels ?? {}) }),
  }));
  return showLabels ? [...columns, { header: 'LABELS', cell: allLabels }] : columns;
}

export function labelHeader(key: string): string {
  return key.slice(key.lastIndexOf('/') + 1).toUpperCase();
}

export function allLabels({ metadata }: KubeObject): string {
  const pairs = Object.entries(metadata.labels ?? {}).map(([key, value]) => `${key}=${value}`);
  return pairs.sort().join(',') || '<none>';
}

export function pathColumn(header: string, path: string): ObjectColumn {
  const find = compilePath(path);
  return {
    header,
    missingField: compileMissingField(path),
    cell(item) {
      const values = find(item);
      return values.length > 0 ? values.map(formatValue).join(',') : '<none>';
    },
  };
}

/** Parses `HEADER:PATH,…`. A header may be empty. A comma inside brackets belongs to its path. */
export function customColumns(spec: string): ObjectColumn[] {
  return spec.split(/,(?![^[]*\])/).map((column) => {
    const [, header = '', path] = /^([^:]*):(.+)$/s.exec(column) ?? [];
    if (path) return pathColumn(header.trim(), path.trim());
    refuse(`custom-columns: "${column}" is not HEADER:PATH; write it like NAME:.metadata.name`);
  });
}

/** Parses a line of headers, and a line of paths. */
export function customColumnsOfFile(text: string, file: string): ObjectColumn[] {
  const lines = text.split('\n').filter((line) => line.trim() !== '');
  const [headers = [], paths = []] = lines.map((line) => line.trim().split(/\s+(?![^[]*\])/));
  if (lines.length === 2 && headers.length === paths.length) {
    return headers.map((header, index) => pathColumn(header, paths[index] ?? ''));
  }
  const fault =
    lines.length === 2
      ? `${headers.length} headers and ${paths.length} paths`
      : `${lines.length} lines of text`;
  refuse(`${file} has ${fault}; it needs one line of headers, and one with a path for each`);
}

export type SortKey = number | bigint | string | undefined;

/** The order of `--sort-by`. Keys are taken page by page, so that the objects need not be kept. */
export interface Order {
  keyOf(item: KubeObject): SortKey;
  /** Sorts in place. Ties keep their order. */
  sort<T extends { key: SortKey }>(rows: T[]): T[];
  /** Throws if there were objects and none had the field, as unsorted rows would pass for sorted ones. */
  check(): void;
}

export function orderBy(path: string): Order {
  const find = compilePath(path);
  let [seen, found] = [false, false];
  return {
    keyOf(item) {
      const [value] = find(item);
      seen = true;
      if (value === undefined || value === null) return undefined;
      found = true;
      if (typeof value === 'number' || typeof value === 'bigint') return value;
      return typeof value === 'string' ? (parseQuantity(value) ?? value) : formatValue(value);
    },
    sort: (rows) => rows.sort((a, b) => compare(a.key, b.key)),
    check() {
      if (seen && !found) refuse(`--sort-by: no object has ${path}; see their fields with -o yaml`);
    },
  };
}

function compare(a: SortKey, b: SortKey): number {
  if (a === undefined || b === undefined) return Number(a !== undefined) - Number(b !== undefined);
  if ((typeof a === 'string') !== (typeof b === 'string')) return typeof a === 'string' ? 1 : -1;
  return a < b ? -1 : Number(a > b);
}
