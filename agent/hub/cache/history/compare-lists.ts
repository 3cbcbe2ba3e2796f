import { setImmediate } from 'node:timers/promises';
import type { ApiResource } from '../../../../shared/member/member.ts';
import type { RecentManagers } from '../recent-managers.ts';
import type { Block, StoredRow } from '../row-store.ts';
import { objectOf, packSummaries, summariesPerBlock, summarize, toLine } from './spans.ts';

interface Side {
  resource: ApiResource;
  rows: Iterable<StoredRow[]>;
}

/** Comparing this many rows takes a few milliseconds, or some tens if all have changed. */
const rowsPerTurn = 256;

/** The packed summaries of what happened between two states of a list. It holds one block of each at a time. */
export async function compareLists(
  before: Side,
  after: Side,
  sinceMs: number,
  atMs: number,
  managers?: RecentManagers,
): Promise<Block[]> {
  const [was, is] = [before.resource, after.resource];
  if (was.group !== is.group || was.kind !== is.kind) return [];
  const [olds, news] = [rowsOf(before), rowsOf(after)];
  let [old, now] = [olds.next().value, news.next().value];
  const [blocks, lines] = [[] as Block[], [] as string[]];
  for (let count = 1; old || now; count++) {
    const left = old && !(now && now.key < old.key) ? old : undefined;
    const right = now && !(old && old.key < now.key) ? now : undefined;
    if (left) old = olds.next().value;
    if (right) now = news.next().value;
    if (count % rowsPerTurn === 0) await setImmediate();
    if (left?.body === right?.body) continue;
    const object = objectOf(right);
    if (object && right) Object.assign(object.metadata, { managedFields: managers?.of(right.key) });
    for (const summary of summarize(objectOf(left), object, false)) {
      // The fields of two API versions differ even if the object does not.
      if (was.version === is.version || summary[1].type !== 'modified')
        lines.push(toLine(summary, atMs, sinceMs));
    }
    if (lines.length >= summariesPerBlock) blocks.push(packSummaries(lines.splice(0)));
  }
  return lines.length > 0 ? [...blocks, packSummaries(lines)] : blocks;
}

function* rowsOf({ rows }: Side): Generator<StoredRow, undefined> {
  for (const block of rows) yield* block;
}
