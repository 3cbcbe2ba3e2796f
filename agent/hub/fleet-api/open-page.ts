import { setImmediate } from 'node:timers/promises';
import { checkPage } from '../../../shared/member/check-page.ts';
import { type Page, type Row, unpackPage } from '../../../shared/member/page.ts';

/** Well above the page that an agent aims to stay under. Parsing more would hold up heartbeats. */
export const maxOpenedBytes = 32 << 20;

/** An open page is in memory as objects, as the text that is made of them, and as the bytes of that text. */
const copiesOfPage = 4;

/** The memory that a page of this unpacked size takes while it is sent. One over the limit is never opened. */
export function costOfOpening(unpackedBytes: number): number {
  return unpackedBytes > maxOpenedBytes ? 0 : copiesOfPage * unpackedBytes;
}

/** Lets the hub's other work run first, so that a long list never stalls it for more than one page. */
export async function openPage<R extends Row = Row>(bytes: Uint8Array): Promise<Page<R>> {
  await setImmediate();
  return checkPage(unpackPage<R>(bytes, maxOpenedBytes));
}
