import { FedError } from '../../shared/fed-error.ts';
import type { KubeObject } from '../../shared/kube/objects.ts';
import { compilePath } from '../jsonpath/path.ts';
import { formatValue } from '../print/format-cell.ts';
import { parseQuantity } from '../print/parse-quantity.ts';

/** Undefined for an object that lacks the field. */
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
      if (seen && !found)
        throw new FedError('Usage', `--sort-by: no object has ${path}; see their fields with -o yaml`);
    },
  };
}

function compare(a: SortKey, b: SortKey): number {
  if (a === undefined || b === undefined || (typeof a === 'string') !== (typeof b === 'string'))
    return rank(a) - rank(b);
  return a < b ? -1 : Number(a > b);
}

function rank(key: SortKey): number {
  if (key === undefined) return 0;
  return typeof key === 'string' ? 2 : 1;
}
