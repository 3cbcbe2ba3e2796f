import { LRUCache } from 'lru-cache';
import type { CachedList } from './cached-list.ts';

export interface CacheEntry {
  list: CachedList;
  /** Whether its cluster is down, so that it cannot be fetched again. */
  isIrreplaceable(): boolean;
  /** Called if it is dropped to make room. */
  onEvicted(): void;
}

interface Arriving {
  bytes: number;
  onEvicted(): void;
}

/** Every remembered list, and those that are being fetched, bounded in bytes. Those of clusters that are down go last. */
export class ListCache {
  #cache: LRUCache<string, CacheEntry>;
  readonly #arriving = new Map<object, Arriving>();
  #arrivingBytes = 0;

  constructor(maxBytes: number) {
    this.#cache = createCache(maxBytes);
  }

  get bytes(): number {
    return this.#cache.calculatedSize + this.#arrivingBytes;
  }

  get maxBytes(): number {
    return this.#cache.maxSize;
  }

  get(key: string): CachedList | undefined {
    return this.#cache.get(key)?.list;
  }

  /** Stores a list, or takes note of its new size. Returns false, and drops it, if there is no room. */
  put(key: string, entry: CacheEntry): boolean {
    const { bytes } = entry.list.rows;
    this.#cache.delete(key);
    if (bytes <= this.maxBytes) this.#evictArriving(bytes);
    if (this.bytes + bytes > this.maxBytes) {
      const kept = [...this.#cache.entries()].filter(([, other]) => other.isIrreplaceable());
      const keptBytes = kept.reduce((total, [, { list }]) => total + list.rows.bytes, 0);
      if (bytes + (entry.isIrreplaceable() ? 0 : keptBytes) > this.maxBytes) return false;
      for (const [other] of kept) this.#cache.get(other);
    }
    this.#cache.set(key, entry);
    return true;
  }

  /**
   * Takes note of the size of a list that `fetcher` is still fetching for `key`. It may yet turn out too large, so it
   * displaces no other whole list. If room runs out, the list that it would replace goes, and then the largest of
   * those being fetched, which may be this one.
   */
  stage(fetcher: object, key: string, arriving: Arriving): void {
    this.unstage(fetcher);
    this.#arriving.set(fetcher, arriving);
    this.#arrivingBytes += arriving.bytes;
    if (this.bytes > this.maxBytes) this.#cache.delete(key);
    this.#evictArriving(0);
  }

  unstage(fetcher: object): void {
    this.#arrivingBytes -= this.#arriving.get(fetcher)?.bytes ?? 0;
    this.#arriving.delete(fetcher);
  }

  delete(key: string): void {
    this.#cache.delete(key);
  }

  resize(maxBytes: number): void {
    const oldestFirst = [...this.#cache.entries()].reverse();
    this.#cache = createCache(maxBytes);
    for (const [key, entry] of oldestFirst) if (!this.put(key, entry)) entry.onEvicted();
  }

  #evictArriving(wantedBytes: number): void {
    if (this.bytes + wantedBytes <= this.maxBytes) return;
    for (const [fetcher, arriving] of [...this.#arriving].sort(([, a], [, b]) => b.bytes - a.bytes)) {
      this.unstage(fetcher);
      arriving.onEvicted();
      if (this.bytes + wantedBytes <= this.maxBytes) return;
    }
  }
}

function createCache(maxSize: number): LRUCache<string, CacheEntry> {
  return new LRUCache({
    maxSize,
    sizeCalculation: ({ list }) => list.rows.bytes,
    dispose(entry, _, reason) {
      if (reason === 'evict') entry.onEvicted();
    },
  });
}
