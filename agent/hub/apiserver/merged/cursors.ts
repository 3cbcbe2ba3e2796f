import { randomBytes } from 'node:crypto';
import { crc32 } from 'node:zlib';
import { LRUCache } from 'lru-cache';
import { FedError, hasCode } from '../../../../shared/base/errors.ts';
import type { Row } from '../../../../shared/member/page.ts';
import { firstRecord, type Peers } from '../../peers/peers.ts';
import type { NamespaceCopy } from './namespaces.ts';
import type { MergedRequest } from './request.ts';
import type { Subject } from './subject.ts';

/** Some tens of MiB: the lists of 250 clients at 1,000 clusters. */
const defaultMaxSteps = 250_000;
/** What an empty trail weighs, in steps. */
const trailSteps = 8;

/** The resource versions that this hub process gave out. Those of open watches are never dropped for room. */
export class Cursors {
  readonly #open = new Map<string, CursorLog>();
  readonly #closed: LRUCache<string, CursorLog>;

  constructor(maxSteps = defaultMaxSteps) {
    this.#closed = new LRUCache({ maxSize: maxSteps, sizeCalculation: ({ size }) => size + trailSteps });
  }

  /** Whoever opens a trail closes it. */
  open(subject: Subject, start: VersionVector): CursorLog {
    const trail = new CursorLog(keyOf(subject), start);
    this.#open.set(trail.id, trail);
    return trail;
  }

  close(trail: CursorLog): void {
    this.#open.delete(trail.id);
    this.#closed.set(trail.id, trail);
  }

  /** The cursor of a list. */
  issue(subject: Subject, holdings: VersionVector): string {
    const trail = this.open(subject, holdings);
    this.close(trail);
    return trail.cursor();
  }

  resume(subject: Subject, cursor: string): VersionVector {
    const [, id = '', index] = /^(\w+)-(0|[1-9]\d*)$/.exec(cursor) ?? [];
    const trail = this.#open.get(id) ?? this.#closed.get(id);
    const holdings = trail?.query === keyOf(subject) && trail.holdingsAt(Number(index));
    if (holdings) return holdings;
    throw new FedError('Expired', 'the hub does not know this resource version for this query; list again');
  }
}

function keyOf({ resource, cluster, namespace, labelSelector, fieldSelector }: Subject): string {
  const { group, version, plural } = resource;
  return JSON.stringify([group, version, plural, cluster, namespace, labelSelector, fieldSelector]);
}

/** How far behind a watch's newest event a client may be and still resume: more than sockets buffer. */
const defaultKeptSteps = 8192;

/** The holdings after each event of one list or watch. An event costs one step, however large the fleet. */
export class CursorLog {
  /** Random, so that no other hub process takes one of our cursors for its own. */
  readonly id = randomBytes(9).toString('hex');
  readonly query: string;
  readonly #keptSteps: number;
  /** The holdings at `#first`, before `#steps`. */
  #base: CursorEntry[];
  #first = 0;
  readonly #steps: CursorEntry[] = [];
  /** Steps that no cursor includes yet. Quiet clusters move on too, and must not push the last cursor out. */
  readonly #pending = new Map<string, CursorEntry>();

  constructor(query: string, start: VersionVector, keptSteps = defaultKeptSteps) {
    this.query = query;
    this.#base = [...start.steps()];
    this.#keptSteps = keptSteps;
  }

  /** In steps. */
  get size(): number {
    return this.#base.length + this.#steps.length + this.#pending.size;
  }

  add(step: CursorEntry): void {
    this.#pending.set('position' in step ? step.cluster : `${step.cluster}/${step.namespace}`, step);
  }

  /** Names the holdings after every step so far. */
  cursor(): string {
    for (const step of this.#pending.values()) this.#steps.push(step);
    this.#pending.clear();
    if (this.#steps.length >= 2 * this.#keptSteps) {
      const old = this.#steps.splice(0, this.#steps.length - this.#keptSteps);
      this.#base = [...new VersionVector([...this.#base, ...old]).steps()];
      this.#first += old.length;
    }
    return `${this.id}-${this.#first + this.#steps.length}`;
  }

  holdingsAt(index: number): VersionVector | undefined {
    const count = index - this.#first;
    if (count < 0 || count > this.#steps.length) return undefined;
    return new VersionVector([...this.#base, ...this.#steps.slice(0, count)]);
  }
}

/** Resumes from a cursor of any replica, as a client's watch may land on another than its list did. */
export function shareCursors(cursors: Cursors, peers: Peers): MergedRequest['resume'] {
  peers.provide('cursor', async function* ({ input }) {
    const { subject, cursor } = input as { subject: Subject; cursor: string };
    yield { type: 'holdings', steps: [...cursors.resume(subject, cursor).steps()] };
  });
  return async (subject, cursor, signal) => {
    try {
      return cursors.resume(subject, cursor);
    } catch (error) {
      if (!hasCode(error, 'Expired')) throw error;
      const call = { service: 'cursor', input: { subject, cursor } };
      const heard = peers.links.filter(({ unreachableSince }) => unreachableSince === undefined);
      const { steps } = await Promise.any(
        heard.map((link) => firstRecord<{ steps: CursorEntry[] }>(link.call(call, signal))),
      ).catch(() => {
        throw error;
      });
      // JSON has dropped the symbol.
      for (const step of steps) if ('position' in step) step.position.at ??= noVersion;
      return new VersionVector(steps);
    }
  };
}

/** The client has some of a cluster's objects, and no version says which. Only a new list mends that. */
export const noVersion = Symbol('unsure');

export interface Progress {
  /** The member's version up to which the client has every change. */
  at: string | typeof noVersion;
  /** Tells which objects the client has, without a list of them. A cursor of a 0.1.0 replica has none. */
  checksum?: number;
  /** All of these objects were sent as last-known ones. */
  isStale?: boolean;
}

/** What a client has of one cluster. Without a position it has nothing. */
export interface Position extends Progress {
  uid: string | undefined;
}

export function identityOf({ object: { metadata } }: Row): string {
  return `${metadata.namespace}/${metadata.name}/${metadata.uid}`;
}

/** A sum, so that an event can add or remove one object. It is 0 only for no objects. */
export function checksumOf(rows: Row[]): number {
  return rows.reduce((sum, row) => sum + crc32(identityOf(row)) + 1, 0);
}

export type CursorEntry =
  | { cluster: string; position: Position }
  /** Without a copy, the cluster has lost that Namespace. */
  | { cluster: string; namespace: string; copy?: NamespaceCopy };

/** All that the hub must know of a client to send it exactly what it lacks. */
export class VersionVector {
  readonly positions = new Map<string, Position>();
  /** By name, then by cluster. Only for a list of Namespaces. */
  readonly namespaces = new Map<string, Map<string, NamespaceCopy>>();

  constructor(steps: Iterable<CursorEntry> = []) {
    for (const step of steps) this.apply(step);
  }

  apply(step: CursorEntry): void {
    if ('position' in step) return void this.positions.set(step.cluster, step.position);
    const copies = this.namespaces.get(step.namespace) ?? new Map<string, NamespaceCopy>();
    if (step.copy) copies.set(step.cluster, step.copy);
    else copies.delete(step.cluster);
    if (copies.size > 0) this.namespaces.set(step.namespace, copies);
    else this.namespaces.delete(step.namespace);
  }

  /** The fewest steps that lead here. */
  *steps(): Generator<CursorEntry> {
    for (const [cluster, position] of this.positions) yield { cluster, position };
    for (const [namespace, copies] of this.namespaces) {
      for (const [cluster, copy] of copies) yield { cluster, namespace, copy };
    }
  }
}
