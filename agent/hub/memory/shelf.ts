import { LRUCache } from 'lru-cache';
import type { RememberedList } from './remembered-list.ts';

export interface Shelved {
  list: RememberedList;
  /** Whether its cluster is down, so that it cannot be fetched again. */
  isIrreplaceable(): boolean;
  /** Called if it is dropped to make room. */
  onEvicted(): void;
}

/** Every remembered list, bounded in bytes. Those of clusters that are down go last. */
export class Shelf {
  #cache: LRUCache<string, Shelved>;

  constructor(maxBytes: number) {
    this.#cache = createCache(maxBytes);
  }

  get bytes(): number {
    return this.#cache.calculatedSize;
  }

  get maxBytes(): number {
    return this.#cache.maxSize;
  }

  get(key: string): RememberedList | undefined {
    return this.#cache.get(key)?.list;
  }

  /** Stores a list, or takes note of its new size. Returns false, and drops it, if there is no room. */
  put(key: string, entry: Shelved): boolean {
    const { bytes } = entry.list.rows;
    this.#cache.delete(key);
    if (this.bytes + bytes > this.maxBytes) {
      const kept = [...this.#cache.entries()].filter(([, other]) => other.isIrreplaceable());
      const keptBytes = kept.reduce((total, [, { list }]) => total + list.rows.bytes, 0);
      if (bytes + (entry.isIrreplaceable() ? 0 : keptBytes) > this.maxBytes) return false;
      for (const [other] of kept) this.#cache.get(other);
    }
    this.#cache.set(key, entry);
    return true;
  }

  delete(key: string): void {
    this.#cache.delete(key);
  }

  resize(maxBytes: number): void {
    const oldestFirst = [...this.#cache.entries()].reverse();
    this.#cache = createCache(maxBytes);
    for (const [key, entry] of oldestFirst) if (!this.put(key, entry)) entry.onEvicted();
  }
}

function createCache(maxSize: number): LRUCache<string, Shelved> {
  return new LRUCache({
    maxSize,
    sizeCalculation: ({ list }) => list.rows.bytes,
    dispose(entry, _, reason) {
      if (reason === 'evict') entry.onEvicted();
    },
  });
}
