import { abortable, Scope } from '../../../../shared/base/runtime.ts';
import type { Store, StoredFile } from '../../store/index.ts';

/** One cluster's files, for readers. */
export class ClusterFiles {
  readonly store: Store;
  readonly cluster: string;
  #listing: Promise<StoredFile[]> | undefined;

  constructor(store: Store, cluster: string) {
    this.store = store;
    this.cluster = cluster;
  }

  /** Reads of several lists share a listing that is under way, unless a file has been added since it began. */
  list(signal?: AbortSignal): Promise<StoredFile[]> {
    const listing = (this.#listing ??= this.#list());
    return signal ? abortable(listing, signal) : listing;
  }

  read(file: StoredFile, signal?: AbortSignal): Promise<Buffer> {
    return this.store.read(file, signal);
  }

  async #list(): Promise<StoredFile[]> {
    using scope = new Scope();
    this.store.added.listen(({ cluster }) => {
      if (cluster === this.cluster) this.#listing = undefined;
    }, scope.signal);
    try {
      return await this.store.list(this.cluster);
    } finally {
      this.#listing = undefined;
    }
  }
}
