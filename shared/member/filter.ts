import { compileSearch } from '../kube/search.ts';
import { symptomsOf } from '../kube/symptoms.ts';
import type { ListFilter } from './member.ts';
import type { Page, Row } from './page.ts';

/**
 * Reduces a page of whole objects to what the filter finds in them at `nowMs`. A filtered page passes unchanged, so
 * the plugin can apply this to whatever arrives, also from a hub or agent that ignored the filter.
 */
export function filterPage(page: Page, filter: ListFilter | undefined, nowMs: number): Page {
  if (!filter || page.examined !== undefined) return page;
  const find =
    filter.type === 'search'
      ? compileSearch(filter.text)
      : (object: Row['object']): unknown[] => symptomsOf(object, nowMs);
  const rows: Row[] = [];
  for (const { object } of page.rows) {
    const found = find(object);
    if (found.length === 0) continue;
    const { name, namespace, uid, resourceVersion, creationTimestamp } = object.metadata;
    rows.push({ object: { metadata: { name, namespace, uid, resourceVersion, creationTimestamp } }, found });
  }
  return { rows, examined: page.rows.length };
}
