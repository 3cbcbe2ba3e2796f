import { FedError } from '../base/errors.ts';
import type { Page, Row } from './page.ts';

/** Pages travel unopened, so whoever opens one is the first to check what a member sent. */
export function checkPage<R extends Row>(page: Page<R>): Page<R> {
  const { rows, columns = [] } = page ?? {};
  const isWhole =
    Array.isArray(rows) &&
    rows.every((row) => row?.object?.metadata instanceof Object && Array.isArray(row.cells ?? [])) &&
    Array.isArray(columns) &&
    columns.every((column) => typeof column?.name === 'string');
  if (!isWhole) throw new FedError('ProtocolError', 'its agent sent a page that is not a list of objects');
  return page;
}
