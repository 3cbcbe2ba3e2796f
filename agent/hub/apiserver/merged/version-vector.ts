import { crc32 } from 'node:zlib';
import type { Row } from '../../../../shared/member/page.ts';
import type { NamespaceCopy } from './namespaces.ts';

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
