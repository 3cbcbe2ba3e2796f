import { deflateRawSync, inflateRawSync } from 'node:zlib';
import type { Answer } from '../../shared/fleet/collect-answer.ts';
import type { ListSyntax } from '../print/list-syntax.ts';
import { coverageOf } from './coverage-of.ts';
import type { Order } from './order.ts';
import { readItems } from './read-items.ts';

/** Sorting holds every item. Beyond this much text they are held compressed, which is slower. */
const plainLength = 64 << 20;

/** One v1 List of every cluster's objects, with the coverage after them. */
export function renderList(answer: Answer, syntax: ListSyntax, order?: Order): Iterable<string> {
  let room = order ? plainLength : Infinity;
  const held = readItems(answer, order, (item) => {
    const text = syntax.item(item);
    room -= text.length;
    // Copied, since zlib returns a slice of a much larger buffer.
    return room >= 0 ? text : Buffer.from(deflateRawSync(text, { level: 1 }));
  });
  function* items(): Generator<string[]> {
    for (const item of held) yield [typeof item === 'string' ? item : inflateRawSync(item).toString()];
  }
  return syntax.list(items(), () => ({ coverage: coverageOf(answer) }));
}
