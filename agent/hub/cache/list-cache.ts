import { LRUCache } from 'lru-cache';
import type { CachedList } from './cached-list.ts';

interface CacheEntry {
  list: CachedList;
  /** Whether its cluster is down, so that it cannot be fetched again. */
  isIrreplaceable(): boolean;
  /** Called if it is dropped to make room. */
  onEvicted(): void;
}

interface StagedList {
  bytes: number;
  onEvicted(): void;
}

/**
 * Holds every cached list within one limit in bytes, which also covers the lists that are still being fetched. The
 * least recently used list is evicted first, and the lists of clusters that are down are evicted last.
 */
export class ListCache {
  #cache: LRUCache<string, CacheEntry>;
  readonly #staged = new Map<object, StagedList>();
  #stagedBytes = 0;

  constructor(maxBytes: number) {
    this.#cache = createCache(maxBytes);
  }

  get bytes(): number {
    return this.#cache.calculatedSize + this.#stagedBytes;
  }

  get maxBytes(): number {
    return this.#cache.maxSize;
  }

  get(key: string): CachedList | undefined {
    return this.#cache.get(key)?.list;
  }

  /** Stores a list, or records its new size. Returns false, and drops it, if there is no room. */
  put(key: string, entry: CacheEntry): boolean {
    const { bytes } = entry.list.rows;
    this.#cache.delete(key);
    if (bytes <= this.maxBytes) this.#evictStaged(bytes);
    if (bytes > this.maxBytes) return false;
    const isRoomMade = this.#spareIrreplaceable(this.bytes + bytes - this.maxBytes);
    if (!isRoomMade && !entry.isIrreplaceable()) return false;
    this.#cache.set(key, entry);
    return true;
  }

  /**
   * Records the size of a list that `owner` is still fetching for `key`. It may yet turn out too large, so it
   * displaces no other whole list. If room runs out, the list that it would replace goes, and then the largest of
   * those being fetched, which may be this one.
   */
  stage(owner: object, key: string, staged: StagedList): void {
    this.unstage(owner);
    this.#staged.set(owner, staged);
    this.#stagedBytes += staged.bytes;
    if (this.bytes > this.maxBytes) this.#cache.delete(key);
    this.#evictStaged(0);
  }

  unstage(owner: object): void {
    this.#stagedBytes -= this.#staged.get(owner)?.bytes ?? 0;
    this.#staged.delete(owner);
  }

  delete(key: string): void {
    this.#cache.delete(key);
  }

  resize(maxBytes: number): void {
    const oldestFirst = [...this.#cache.entries()].reverse();
    this.#cache = createCache(maxBytes);
    for (const [key, entry] of oldestFirst) if (!this.put(key, entry)) entry.onEvicted();
  }

  /**
   * Takes the irreplaceable lists out of the way of an eviction of this many bytes, and returns whether other lists cover
   * it. A full cache does this at every change of a list, so it looks at no more entries than it must.
   */
  #spareIrreplaceable(excessBytes: number): boolean {
    const spared: string[] = [];
    let left = excessBytes;
    for (const key of this.#cache.rkeys()) {
      const entry = this.#cache.peek(key);
      if (left <= 0 || !entry) break;
      if (entry.isIrreplaceable()) spared.push(key);
      else left -= entry.list.rows.bytes;
    }
    // Reading an entry makes it the most recently used.
    for (const key of spared) this.#cache.get(key);
    return left <= 0;
  }

  #evictStaged(wantedBytes: number): void {
    if (this.bytes + wantedBytes <= this.maxBytes) return;
    for (const [owner, staged] of [...this.#staged].sort(([, a], [, b]) => b.bytes - a.bytes)) {
      this.unstage(owner);
      staged.onEvicted();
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
