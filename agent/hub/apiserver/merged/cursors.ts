/**
 * A Kubernetes client resumes from one resource version, but a fleet has one for each cluster. A cursor stands for that
 * version vector: it is the random ID of a `CursorLog`, and an index into it.
 *
 * A cursor resumes exactly where it was given out, or fails with `Expired`. The logs are only in this process's memory.
 */
import { randomBytes } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import { FedError, hasCode } from '../../../../shared/base/errors.ts';
import type { Row } from '../../../../shared/member/page.ts';
import { firstRecord, type Peers } from '../../peers/index.ts';
import type { NamespaceCopy } from './namespaces.ts';
import type { Subject } from './subject.ts';

/**
 * The logs of ended requests share this budget. It takes some tens of MiB: the lists of 250 clients at 1,000 clusters.
 */
const defaultMaxEntries = 250_000;
/** What an empty log weighs, in entries. */
const emptyLogEntries = 8;
/** How far behind a watch's newest event a client may be and still resume. It is more than sockets buffer. */
const defaultKeptEntries = 8192;

/** The resource versions that this hub process gave out. Those of open watches are never dropped for room. */
export class Cursors {
  readonly #open = new Map<string, CursorLog>();
  readonly #closed: LRUCache<string, CursorLog>;

  constructor(maxEntries = defaultMaxEntries) {
    this.#closed = new LRUCache({
      maxSize: maxEntries,
      sizeCalculation: ({ size }) => size + emptyLogEntries,
    });
  }

  /** The caller must close the log. */
  open(subject: Subject, start: VersionVector): CursorLog {
    const log = new CursorLog(keyOf(subject), start);
    this.#open.set(log.id, log);
    return log;
  }

  close(log: CursorLog): void {
    this.#open.delete(log.id);
    this.#closed.set(log.id, log);
  }

  issue(subject: Subject, vector: VersionVector): string {
    const log = this.open(subject, vector);
    this.close(log);
    return log.cursor();
  }

  resume(subject: Subject, cursor: string): VersionVector {
    const [, id = '', index] = /^(\w+)-(0|[1-9]\d*)$/.exec(cursor) ?? [];
    const log = this.#open.get(id) ?? this.#closed.get(id);
    const vector = log?.queryKey === keyOf(subject) && log.vectorAt(Number(index));
    if (vector) return vector;
    throw new FedError('Expired', 'the hub does not know this resource version for this query; list again');
  }
}

function keyOf({ resource, cluster, namespace, labelSelector, fieldSelector }: Subject): string {
  const { group, version, plural } = resource;
  return JSON.stringify([group, version, plural, cluster, namespace, labelSelector, fieldSelector]);
}

export type ResumeCursor = (subject: Subject, cursor: string, signal: AbortSignal) => Promise<VersionVector>;

/** Resumes from a cursor of any replica, as a client's watch may reach another replica than its list did. */
export function shareCursors(cursors: Cursors, peers: Peers): ResumeCursor {
  peers.provide('cursor', async function* ({ input }) {
    const { subject, cursor } = input as { subject: Subject; cursor: string };
    yield { type: 'holdings', steps: [...cursors.resume(subject, cursor).entries()] };
  });
  return async (subject, cursor, signal) => {
    try {
      return cursors.resume(subject, cursor);
    } catch (error) {
      if (!hasCode(error, 'Expired')) throw error;
      const call = { service: 'cursor', input: { subject, cursor } };
      const reachable = peers.links.filter(({ unreachableSince }) => unreachableSince === undefined);
      const { steps } = await Promise.any(
        reachable.map((link) => firstRecord<{ steps: CursorEntry[] }>(link.call(call, signal))),
      ).catch(() => {
        throw error;
      });
      return new VersionVector(steps);
    }
  };
}

/** The version vector after each event of one list or watch. An event costs one entry, however large the fleet. */
export class CursorLog {
  /** The ID is random, so that no other hub process takes one of our cursors for its own. */
  readonly id = randomBytes(9).toString('hex');
  readonly queryKey: string;
  readonly #keptEntries: number;
  /** The vector at the index `#first`, before `#entries`. */
  #base: CursorEntry[];
  #first = 0;
  readonly #entries: CursorEntry[] = [];
  /** Entries that no cursor includes yet. Quiet clusters move on too, and must not push the last cursor out. */
  readonly #pending = new Map<string, CursorEntry>();

  constructor(queryKey: string, start: VersionVector, keptEntries = defaultKeptEntries) {
    this.queryKey = queryKey;
    this.#base = [...start.entries()];
    this.#keptEntries = keptEntries;
  }

  get size(): number {
    return this.#base.length + this.#entries.length + this.#pending.size;
  }

  add(entry: CursorEntry): void {
    this.#pending.set('position' in entry ? entry.cluster : `${entry.cluster}/${entry.namespace}`, entry);
  }

  /** Returns the cursor of the vector after every entry so far. */
  cursor(): string {
    for (const entry of this.#pending.values()) this.#entries.push(entry);
    this.#pending.clear();
    if (this.#entries.length >= 2 * this.#keptEntries) {
      const old = this.#entries.splice(0, this.#entries.length - this.#keptEntries);
      this.#base = [...new VersionVector([...this.#base, ...old]).entries()];
      this.#first += old.length;
    }
    return `${this.id}-${this.#first + this.#entries.length}`;
  }

  vectorAt(index: number): VersionVector | undefined {
    const count = index - this.#first;
    if (count < 0 || count > this.#entries.length) return undefined;
    return new VersionVector([...this.#base, ...this.#entries.slice(0, count)]);
  }
}

/** All that the hub must know of a client to send it exactly what it lacks. */
export class VersionVector {
  /** A client has nothing of a cluster that is not here. */
  readonly positions = new Map<string, Position>();
  /** For a list of Namespaces, their copies by name and then by cluster. */
  readonly namespaces = new Map<string, Map<string, NamespaceCopy>>();

  constructor(entries: Iterable<CursorEntry> = []) {
    for (const entry of entries) this.apply(entry);
  }

  apply(entry: CursorEntry): void {
    if ('position' in entry) return void this.positions.set(entry.cluster, entry.position);
    const copies = this.namespaces.get(entry.namespace) ?? new Map<string, NamespaceCopy>();
    if (entry.copy) copies.set(entry.cluster, entry.copy);
    else copies.delete(entry.cluster);
    if (copies.size > 0) this.namespaces.set(entry.namespace, copies);
    else this.namespaces.delete(entry.namespace);
  }

  /** Yields the fewest entries that lead to this vector. */
  *entries(): Generator<CursorEntry> {
    for (const [cluster, position] of this.positions) yield { cluster, position };
    for (const [namespace, copies] of this.namespaces) {
      for (const [cluster, copy] of copies) yield { cluster, namespace, copy };
    }
  }
}

export type CursorEntry =
  | { cluster: string; position: Position }
  /** Without a copy, the cluster has lost that Namespace. */
  | { cluster: string; namespace: string; copy?: NamespaceCopy };

/** What a client has of the cluster with this UID. */
type Position = Progress & { uid: string | undefined };

export interface Progress {
  /** The member's version up to which the client has every change. Without one, only a new list can go on from here. */
  at: string | undefined;
  /** Tells which objects the client has, without a list of them. A cursor of a 0.1.0 replica has none. */
  checksum?: number;
  /** All of these objects were sent as last-known ones. */
  isStale?: boolean;
}

/** The checksum is a sum, so that an event can add or remove one object. It is 0 only for no objects. */
export function checksumOf(rows: Row[]): number {
  return rows.reduce((sum, row) => sum + crc32(identityOf(row)) + 1, 0);
}

export function identityOf({ object: { metadata } }: Row): string {
  return `${metadata.namespace}/${metadata.name}/${metadata.uid}`;
}
