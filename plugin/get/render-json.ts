import { asItem } from '../../shared/fleet/as-item.ts';
import type { Answer } from '../../shared/fleet/collect-answer.ts';
import { checkPage } from '../../shared/member/check-page.ts';
import { parsePage } from '../../shared/member/page.ts';
import { jsonList, jsonPieces } from '../print/json-list.ts';
import { reindentItems } from '../print/reindent-items.ts';
import { coverageOf } from './coverage-of.ts';
import { readRawPages } from './read-pages.ts';

/** What `renderList` prints for JSON that is not sorted, without building the objects of a usual page. */
export function renderJson(answer: Answer): Iterable<string | Buffer> {
  const pages = readRawPages(answer, (json, _, cluster): (string | Buffer)[] => {
    const printed = reindentItems(json, cluster);
    if (printed) return [printed];
    return checkPage(parsePage(json)).rows.map(({ object }) => jsonList.item(asItem(object, cluster)));
  });
  function* items(): Generator<string | Buffer> {
    for (const page of pages) yield* page;
  }
  return jsonPieces(items(), () => ({ coverage: coverageOf(answer) }));
}
