import { setImmediate } from 'node:timers/promises';
import { checkPage } from '../../../shared/member/check-page.ts';
import { type Page, type Row, unpackPage } from '../../../shared/member/page.ts';

/** Twice the page that an agent aims to stay under. Parsing more would hold up heartbeats. */
export const maxOpenedBytes = 32 << 20;

/** Lets the hub's other work run first, so that a long list never stalls it for more than one page. */
export async function openPage<R extends Row = Row>(bytes: Uint8Array): Promise<Page<R>> {
  await setImmediate();
  return checkPage(unpackPage<R>(bytes, maxOpenedBytes));
}
