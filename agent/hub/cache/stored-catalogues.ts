/**
 * Each cluster's catalogue is stored beside its lists. Without it, a hub that starts while the cluster is down could
 * not tell what a name means there, nor which rights a query needs.
 */
import { ignoreNotFound } from '../../../shared/base/errors.ts';
import type { Backoff } from '../../../shared/base/retry.ts';
import { abortable, type Runtime, Scope } from '../../../shared/base/runtime.ts';
import { WorkQueue } from '../../../shared/base/work-queue.ts';
import type { ClusterEntry } from '../clusters/index.ts';
import { findCatalogue, internCatalogue } from '../links/index.ts';
import type { Membership } from '../peers/index.ts';
import type { Store, StoredFile } from '../store/index.ts';

/** Queries wait for the stored catalogues until this long after the replica has joined, and never again. */
export const restoreWaitMs = 2000;
/** A restore is mostly one listing, since clusters share few catalogues. */
const workers = 32;
const backoff: Backoff = { initialMs: 1000, maxMs: 60_000 };

interface CatalogueLabel {
  savedAtMs: number;
  hash: string;
}

export function parseCatalogueLabel(label: string): CatalogueLabel | undefined {
  const [, time, hash] = /^catalogue-([0-9a-z]+)-([-\w]+)$/.exec(label) ?? [];
  return time && hash ? { savedAtMs: parseInt(time, 36), hash } : undefined;
}

/** Picks the catalogues from one cluster's files, with the newest first. */
export function sortCatalogues<File extends { label: string }>(
  files: readonly File[],
): (CatalogueLabel & { file: File })[] {
  const catalogues = files.flatMap((file) => {
    const parsed = parseCatalogueLabel(file.label);
    return parsed ? { ...parsed, file } : [];
  });
  return catalogues.sort((a, b) => b.savedAtMs - a.savedAtMs || (a.hash < b.hash ? -1 : 1));
}

export class StoredCatalogues {
  readonly #store: Store;
  readonly #runtime: Runtime;
  readonly #restores: WorkQueue<ClusterEntry>;
  /** The hash that is known to be each cluster's newest in the store. */
  #saved = new WeakMap<ClusterEntry, string>();
  #restored: Promise<unknown> | undefined;
  #hasStarted = false;

  /** `entries` is by ID. */
  constructor(
    store: Store,
    entries: ReadonlyMap<string, ClusterEntry>,
    membership: Membership,
    runtime: Runtime,
  ) {
    const { signal } = runtime;
    this.#store = store;
    this.#runtime = runtime;
    // The store reports its own faults.
    this.#restores = new WorkQueue((entry) => this.#restore(entry), {
      ...runtime,
      workers,
      backoff,
      onError() {},
    });
    const recheck = ({ cluster, label }: StoredFile): void => {
      const entry = entries.get(cluster);
      if (!entry || !parseCatalogueLabel(label)) return;
      this.#saved.delete(entry);
      this.restore(entry);
    };
    store.added.listen(recheck, signal);
    store.lost.listen(recheck, signal);
    store.changes.listen(() => {
      this.#saved = new WeakMap();
      for (const entry of entries.values()) this.restore(entry);
    }, signal);
    // By the time that it has joined, a replica has the catalogues that the others know.
    this.#restored = membership.changes
      .until(() => membership.hasJoined, signal)
      .then(() => this.#restoreAll([...entries.values()], membership.others.length > 0))
      .catch(() => {})
      .finally(() => (this.#restored = undefined));
  }

  /** It is a promise only while a replica that has just started is reading the catalogues. */
  get restored(): Promise<unknown> | undefined {
    return this.#restored;
  }

  restore(entry: ClusterEntry): void {
    if (this.#hasStarted && !entry.catalogue.isRead) this.#restores.add(entry);
  }

  /** Call it when another replica may have saved a catalogue of the cluster. */
  doubt(entry: ClusterEntry): void {
    this.#saved.delete(entry);
  }

  async save(entry: ClusterEntry): Promise<void> {
    const { current, isRead } = entry.catalogue;
    if (!current || this.#saved.get(entry) === current.hash) return;
    const files = sortCatalogues(await this.#store.list(entry.id));
    const [newest] = files;
    if (entry.life.signal.aborted || (newest && !isRead)) return;
    const isNew = newest?.hash !== current.hash;
    // The newest must come last even if the clock has been set back.
    const time = Math.max(Date.now(), (newest?.savedAtMs ?? 0) + 1).toString(36);
    if (isNew) await this.#store.write(entry.id, `catalogue-${time}-${current.hash}`, current.packed);
    for (const { file } of files.slice(isNew ? 0 : 1)) await this.#store.delete(file);
    this.#saved.set(entry, current.hash);
  }

  async #restoreAll(entries: ClusterEntry[], hasOthers: boolean): Promise<void> {
    const { clock, signal } = this.#runtime;
    using scope = new Scope(signal).setDeadline(clock, restoreWaitMs);
    this.#hasStarted = true;
    const lacking = entries.filter(({ catalogue }) => !catalogue.current);
    const dark = lacking.filter(({ health }) => health.outage && health.status.state !== 'Pending');
    const restores = [...new Set([...dark, ...lacking])].map((entry) => this.#restores.addAndWait(entry));
    await abortable(Promise.all(restores), scope.signal);
    if (!hasOthers || this.#store.isShared) return;
    // The files may be on replicas that have started at the same time, and are about to tell this one.
    for (const { health, catalogue } of dark)
      await health.changes.until(() => catalogue.current !== undefined || !health.outage, scope.signal);
  }

  async #restore(entry: ClusterEntry): Promise<void> {
    if (entry.catalogue.isRead || entry.life.signal.aborted) return;
    for (const { file, savedAtMs, hash } of sortCatalogues(await this.#store.list(entry.id))) {
      const packed = findCatalogue(hash)?.packed ?? (await ignoreNotFound(this.#store.read(file)));
      if (packed) return entry.catalogue.restore(internCatalogue(packed), savedAtMs);
    }
  }
}
