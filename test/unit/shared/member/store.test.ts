import { expect, test } from 'vitest';
import { type PendingList, StoreWriter } from '../../../../shared/member/store.ts';

const chunk = (text: string) => ({ type: 'chunk', bytes: Buffer.from(text) });
const page = { type: 'page', items: 1 };
const listing = { type: 'listing' };
const listed = { type: 'listed', resourceVersion: '7' };

/** What a store has committed after these events, and how many lists it was told to discard. */
function write(events: object[], overrides: Partial<PendingList<void>> = {}) {
  const result = { committed: [] as string[][], discarded: 0 };
  const writer = new StoreWriter<void>({
    replace() {
      const pages: string[] = [];
      return {
        add: (bytes) => pages.push(bytes.toString()),
        commit: () => void result.committed.push(pages),
        discard: () => result.discarded++,
        ...overrides,
      };
    },
    apply() {},
    synced() {},
    lost() {},
  });
  for (const event of events) writer.write(event as never);
  return result;
}

test('chunks become pages, and pages one list', () => {
  const events = [listing, chunk('a'), chunk('b'), page, chunk('c'), page, listed];
  expect(write(events)).toEqual({ committed: [['ab', 'c']], discarded: 0 });
});

test.for([[['restart']], [['lost', 'listing']]])('half a list does not survive %s', ([types]) => {
  const half = [listing, chunk('a'), page, chunk('b')];
  const events = [...half, ...types.map((type) => ({ type })), chunk('c'), page, listed];
  expect(write(events)).toEqual({ committed: [['c']], discarded: 1 });
});

test('a list that ends in the middle of a page is refused', () => {
  expect(() => write([listing, chunk('a'), page, chunk('b'), listed])).toThrow('in the middle of a page');
});

test('a store learns the size of each chunk, unless it takes no pages', () => {
  const events = [listing, chunk('a'), chunk('bc'), page, listed];
  const sizes: number[] = [];
  const reserve = (bytes: number) => sizes.push(bytes);
  expect(write(events, { reserve, add: undefined }).committed).toEqual([[]]);
  expect(sizes).toEqual([]);
  write(events, { reserve });
  expect(sizes).toEqual([1, 2]);
});
