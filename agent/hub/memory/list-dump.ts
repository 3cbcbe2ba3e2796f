import { type Aged, ageOf, type Clock, toAged } from '../../../shared/base/clock.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { RememberedList } from './remembered-list.ts';
import { type Block, RowStore, type Stored } from './row-store.ts';

type DumpRecord =
  | { type: 'block'; from: string; headBytes: number; bytes?: Uint8Array }
  | { type: 'loose'; key: string; row?: Stored }
  | ({ type: 'list' } & Aged &
      Pick<RememberedList, 'resource' | 'fieldSelector' | 'resourceVersion' | 'columns'>);

/** A list as it is at this call, in records for another replica. Its blocks stay packed. */
export function dumpList(list: RememberedList, clock: Clock): Iterable<DumpRecord> {
  const { resource, fieldSelector, resourceVersion, columns } = list;
  const aged = toAged(list.asOf, clock);
  const blocks = list.rows.snapshot();
  return (function* (): Generator<DumpRecord> {
    for (const { from, heads, bodies, loose } of blocks) {
      yield { type: 'block', from, headBytes: heads.length, bytes: Buffer.from(heads + bodies, 'latin1') };
      for (const [key, row] of loose) yield { type: 'loose', key, row };
    }
    yield { type: 'list', resource, fieldSelector, ...aged, resourceVersion, columns };
  })();
}

export async function restoreList(records: AsyncIterable<unknown>, clock: Clock): Promise<RememberedList> {
  // The age in the last record was taken before the first was sent.
  const startedAt = clock.now();
  const blocks: Block[] = [];
  for await (const record of records as AsyncIterable<DumpRecord>) {
    if (record.type === 'loose') blocks.at(-1)?.loose.set(record.key, record.row);
    else if (record.type === 'block') {
      const { from, headBytes } = record;
      const bytes = Buffer.from(record.bytes ?? []);
      const [heads, bodies] = [bytes.toString('latin1', 0, headBytes), bytes.toString('latin1', headBytes)];
      blocks.push({ from, heads, bodies, loose: new Map() });
    } else {
      const { resource, fieldSelector, resourceVersion, columns } = record;
      const asOf = { wallMs: record.asOf, monotonicMs: startedAt - ageOf(record) };
      const list = new RememberedList(resource, fieldSelector, asOf, new RowStore(blocks));
      return Object.assign(list, { resourceVersion, columns });
    }
  }
  throw new FedError('ConnectionLost', 'a copy was cut before its end');
}
