/**
 * Works out from `metadata.managedFields` who made a change. A write takes every field that it sets away from the other
 * managers, so the owner of a changed field made the change. Where that rule cannot decide, nobody is named.
 */
import { tryParseJson } from '../base/json.ts';
import { type Difference, follow, type Step } from './compare-fields.ts';
import { isRecord, listAt, textAt, valueAt } from './live-object.ts';

/** The API server makes up these names for fields whose real manager it does not know. */
const placeholders = new Set(['before-first-apply', 'ancient-changes', 'unknown', '']);
/** The API server allows no longer name. */
const maxNameLength = 128;

const entriesOf = (object: unknown): unknown[] => listAt(object, 'metadata', 'managedFields');

function soleNameOf(entries: unknown[]): string | undefined {
  const [name, other] = new Set(entries.map((entry) => textAt(entry, 'manager')));
  return name === undefined || other !== undefined || placeholders.has(name)
    ? undefined
    : name.slice(0, maxNameLength);
}

/** The object must be as it was created, since later writers may take all of its creator's fields. */
export const creatorOf = (object: unknown): string | undefined => soleNameOf(entriesOf(object));

/**
 * Names the manager that made all the differences, whose second values are those of `object`. Nobody owns a field that
 * was removed or defaulted, so it is put down to the manager of the others only if all came in one write.
 */
export function managerOf(
  object: unknown,
  differences: Difference[],
  isOneWrite: boolean,
): string | undefined {
  const entries = entriesOf(object);
  if (entries.length === 0) return undefined;
  const owners = differences.map((difference) => ownersOf(object, entries, difference));
  if (!isOneWrite) return owners.every(({ length }) => length > 0) ? soleNameOf(owners.flat()) : undefined;
  // An admission webhook changes a field without taking it, so its owner may be an earlier writer. Times have whole
  // seconds and often tie, so they only rule a manager out. An entry of the scale subresource may have none.
  const times = entries.map((entry) => textAt(entry, 'time'));
  const isLatest = (entry: unknown): boolean =>
    textAt(entry, 'time') === '' || times.every((time) => time <= textAt(entry, 'time'));
  return owners.flat().some(isLatest) ? soleNameOf(owners.flat()) : undefined;
}

function ownersOf(object: unknown, entries: unknown[], difference: Difference): unknown[] {
  const { path, isOrder, values } = difference;
  const [before, after] = values;
  if (after === undefined || isOrder) return [];
  let nodes = entries.map((entry) => ({ entry, node: valueAt(entry, 'fieldsV1') }));
  let value = object;
  for (const step of path) {
    const item = (value = follow(value, [step]));
    const inner = nodes.flatMap(({ entry, node }) => {
      const child = childOf(node, step, item);
      return child === undefined ? [] : { entry, node: child };
    });
    // An atomic map or list is a leaf, and is owned whole.
    if (inner.length === 0)
      return nodes.every(({ node }) => isLeaf(node)) ? nodes.map(({ entry }) => entry) : [];
    nodes = inner;
  }
  if (before === undefined || nodes.every(({ node }) => isLeaf(node))) return nodes.map(({ entry }) => entry);
  // The items of a set, such as finalizers, have their own owners, and only an added one tells of the writer.
  if (!Array.isArray(before) || !Array.isArray(after)) return [];
  const added = after.filter((item) => typeof item === 'string' && !before.includes(item));
  return nodes
    .filter(({ node }) => added.some((item) => valueAt(node, `v:${JSON.stringify(item)}`)))
    .map(({ entry }) => entry);
}

const isLeaf = (node: unknown): boolean => isRecord(node) && Object.keys(node).length === 0;

/** The schema may key a list by other fields than the path does, so an item is found by its content. */
function childOf(node: unknown, step: Step, item: unknown): unknown {
  if (typeof step === 'string') return valueAt(node, `f:${step}`);
  if (!isRecord(node)) return undefined;
  const name = Object.keys(node).find((each) => {
    const key = each.startsWith('k:') ? tryParseJson(each.slice(2)) : undefined;
    return isRecord(key) && Object.keys(key).every((field) => valueAt(item, field) === key[field]);
  });
  return name === undefined ? undefined : node[name];
}
