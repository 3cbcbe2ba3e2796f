/**
 * Finds the fields in which any number of JSON values differ. Two values that differ always differ in a reported
 * field, unless all that sets them apart is the order of a list that the caller calls unordered.
 */
import { stringifyJson, withSortedKeys } from '../base/json.ts';
import { isRecord, valueAt } from './live-object.ts';

/** A key of a map, an index of a list, or the fields that pick an item of a list. */
export type Step = string | number | Record<string, string | number>;

export interface Difference {
  path: Step[];
  /** Set if the items of the list at `path` are in different orders. The values are then the items' keys. */
  isOrder?: true;
  /** One for each value that was compared. It is undefined where the field is not set. */
  values: unknown[];
}

/** The fields that identify an item, by the name of its list. The first that all items have is used, or else `name`. */
const itemKeys = new Map([
  [
    'ports',
    [
      ['containerPort', 'protocol'],
      ['port', 'protocol'],
    ],
  ],
  ['volumeMounts', [['mountPath']]],
  ['volumeDevices', [['devicePath']]],
  ['hostAliases', [['ip']]],
  ['conditions', [['type']]],
]);

/** Equal for equal data, whatever the order of its keys. */
export const fingerprintOf = (value: unknown): string =>
  value === undefined ? '' : stringifyJson(withSortedKeys(value));

/** Compares as fingerprints would, without allocating, since the hub does this for every change in the fleet. */
export function isSameData(a: unknown, b: unknown): boolean {
  if (a === b) return true;
  if (Array.isArray(a))
    return Array.isArray(b) && a.length === b.length && a.every((item, index) => isSameData(item, b[index]));
  if (!isRecord(a) || !isRecord(b)) return false;
  for (const key in a) if (!isSameData(a[key], Object.hasOwn(b, key) ? b[key] : undefined)) return false;
  for (const key in b) if (b[key] !== undefined && !Object.hasOwn(a, key)) return false;
  return true;
}

const areEqual = (values: unknown[]): boolean => values.every((value) => isSameData(value, values[0]));

export function compareFields(
  roots: unknown[],
  isUnordered: (path: Step[]) => boolean = () => false,
): Difference[] {
  function compare(path: Step[], values: unknown[]): Difference[] {
    if (areEqual(values)) return [];
    const present = values.filter((value) => value !== undefined);
    // A part that some lack is one difference, unless the rest differ in it too. An empty one has no field to show.
    const isWhole = present.length < values.length && (areEqual(present) || present.some(isEmpty));
    const steps = isWhole ? undefined : stepsInto(path, present);
    if (!steps) return [{ path, values }];
    const inner = steps.flatMap((step) =>
      compare(
        [...path, step],
        values.map((value) => follow(value, [step])),
      ),
    );
    const [first] = steps;
    if (typeof first !== 'object' || isUnordered(path)) return inner;
    return [...compareOrders(path, values, Object.keys(first)), ...inner];
  }
  return compare([], roots);
}

const isEmpty = (value: unknown): boolean =>
  (isRecord(value) || Array.isArray(value)) && Object.keys(value).length === 0;

/** Returns nothing for values that are compared whole, such as a container's arguments. */
function stepsInto(path: Step[], values: unknown[]): Step[] | undefined {
  if (values.every(isRecord)) return [...new Set(values.flatMap((value) => Object.keys(value)))].sort();
  if (!values.every((value): value is unknown[] => Array.isArray(value) && value.every(isRecord)))
    return undefined;
  const name = path.at(-1);
  const candidates = [...((typeof name === 'string' && itemKeys.get(name)) || []), ['name']];
  const fields = candidates.find((each) => values.every((items) => areKeyedBy(items, each)));
  if (fields) {
    const items = new Map(values.flat().map((item) => [keyOf(item, fields), item]));
    return [...items.values()].map((item) =>
      Object.fromEntries(fields.map((field) => [field, valueAt(item, field) as string | number])),
    );
  }
  const [first = []] = values;
  return values.every(({ length }) => length === first.length) ? [...first.keys()] : undefined;
}

const keyOf = (item: unknown, fields: string[]): string =>
  JSON.stringify(fields.map((field) => valueAt(item, field)));

function areKeyedBy(items: unknown[], fields: string[]): boolean {
  const hasKey = (item: unknown): boolean =>
    fields.every((field) => ['string', 'number'].includes(typeof valueAt(item, field)));
  return items.every(hasKey) && new Set(items.map((item) => keyOf(item, fields))).size === items.length;
}

/** An item that one list lacks moves the others, and is no change of order. */
function compareOrders(path: Step[], lists: unknown[], fields: string[]): Difference[] {
  const keysOf = (list: unknown): string[] =>
    Array.isArray(list) ? list.map((item) => keyOf(item, fields)) : [];
  const orders = [...new Map(lists.map(keysOf).map((keys) => [keys.join(), new Set(keys)])).values()];
  const common = (own: Set<string>, other: Set<string>): string =>
    [...own].filter((key) => other.has(key)).join();
  if (orders.every((a) => orders.every((b) => common(a, b) === common(b, a)))) return [];
  const nameOf = (item: unknown): string => fields.map((field) => valueAt(item, field)).join('/');
  return [
    {
      path,
      isOrder: true,
      values: lists.map((list) => (Array.isArray(list) ? list.map(nameOf) : undefined)),
    },
  ];
}

/** Returns the value at a path, if there is one. */
export function follow(root: unknown, path: Step[]): unknown {
  return path.reduce((value, step) => {
    if (typeof step !== 'object') return valueAt(value, `${step}`);
    const key = Object.entries(step);
    const isMeant = (item: unknown): boolean =>
      key.every(([field, wanted]) => valueAt(item, field) === wanted);
    return Array.isArray(value) ? (value as unknown[]).find(isMeant) : undefined;
  }, root);
}

/** Such as `.spec.containers[name=web].image` or `.data["app.conf"]`. */
export function formatPath(path: Step[]): string {
  const word = (text: string | number): string =>
    /^[-\w./:]+$/.test(`${text}`) ? `${text}` : JSON.stringify(text);
  const parts = path.map((step) => {
    if (typeof step === 'object')
      return `[${Object.entries(step)
        .map(([field, value]) => `${field}=${word(value)}`)
        .join()}]`;
    return typeof step === 'string' && /^[-\w]+$/.test(step) ? `.${step}` : `[${JSON.stringify(step)}]`;
  });
  return parts.join('');
}
