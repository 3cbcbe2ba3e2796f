import { FedError } from '../../shared/fed-error.ts';
import type { KubeObject } from '../../shared/kube/objects.ts';
import { compileDeadEnd, compilePath, type DeadEnd } from '../jsonpath/path.ts';
import { formatValue } from '../print/format-cell.ts';

/** A column that the plugin works out from the object, where a member prints the others. */
export interface ObjectColumn {
  header: string;
  cell(item: KubeObject): string;
  /** Why its cell is not set, for telling a misspelt field or label from an absent one. */
  deadEnd?: (item: KubeObject) => DeadEnd | undefined;
}

/** Those of `-L` and `--show-labels`. */
export function labelColumns(keys: string[], showLabels: boolean): ObjectColumn[] {
  const columns = keys.map((key): ObjectColumn => ({
    header: key.slice(key.lastIndexOf('/') + 1).toUpperCase(),
    cell: ({ metadata: { labels } }) => (labels && Object.hasOwn(labels, key) ? `${labels[key]}` : ''),
    deadEnd: ({ metadata }) => ({ name: key, siblings: Object.keys(metadata.labels ?? {}) }),
  }));
  return showLabels ? [...columns, { header: 'LABELS', cell: allLabels }] : columns;
}

function allLabels({ metadata }: KubeObject): string {
  const pairs = Object.entries(metadata.labels ?? {}).map(([key, value]) => `${key}=${value}`);
  return pairs.sort().join(',') || '<none>';
}

export function pathColumn(header: string, path: string): ObjectColumn {
  const find = compilePath(path);
  return {
    header,
    deadEnd: compileDeadEnd(path),
    cell(item) {
      const values = find(item);
      return values.length > 0 ? values.map(formatValue).join(',') : '<none>';
    },
  };
}

/** `HEADER:PATH,…`. A comma inside brackets belongs to its path. */
export function customColumns(spec: string): ObjectColumn[] {
  return spec.split(/,(?![^[]*\])/).map((column) => {
    const [, header, path] = /^([^:]+):(.+)$/s.exec(column) ?? [];
    if (header && path) return pathColumn(header.trim(), path.trim());
    throw new FedError(
      'Usage',
      `custom-columns: "${column}" is not HEADER:PATH; write it like NAME:.metadata.name`,
    );
  });
}

/** A line of headers, and a line of paths. */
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
  throw new FedError(
    'Usage',
    `${file} has ${fault}; it needs one line of headers, and one with a path for each`,
  );
}
