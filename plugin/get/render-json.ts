import { asItem } from '../../shared/fleet/as-item.ts';
import type { Answer } from '../../shared/fleet/collect-answer.ts';
import { checkPage } from '../../shared/member/check-page.ts';
import { parsePage } from '../../shared/member/page.ts';
import { jsonList, jsonPieces } from '../print/json-list.ts';
import { reindentItems } from '../print/reindent-items.ts';
import { coverageOf } from './coverage-of.ts';
import { readRawPages } from './read-pages.ts';

/**
 * What `renderList` prints for JSON that is not sorted, without building the objects of a usual page.
 * A piece is valid only until the next one is asked for.
 */
export function renderJson(answer: Answer): Iterable<string | Buffer> {
  // Left to the collector, the memory of printed pages would be half of the plugin's.
  const spare: ArrayBufferLike[] = [];
  const pages = readRawPages(answer, (json, _, cluster): (string | Buffer)[] => {
    const printed = reindentItems(json, cluster, spare.pop());
    if (printed) return [printed];
    return checkPage(parsePage(json)).rows.map(({ object }) => jsonList.item(asItem(object, cluster)));
  });
  function* items(): Generator<string | Buffer> {
    for (const page of pages) {
      yield* page;
      if (page[0] instanceof Buffer) spare.push(page[0].buffer);
    }
  }
  return jsonPieces(items(), () => ({ coverage: coverageOf(answer) }));
}
