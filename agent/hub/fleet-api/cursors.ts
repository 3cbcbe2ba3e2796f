import { LRUCache } from 'lru-cache';
import { FedError } from '../../../shared/base/errors.ts';
import type { Subject } from './fleet-call.ts';
import type { Holdings } from './holdings.ts';
import { Trail } from './trail.ts';

/** Some tens of MiB: the lists of 250 clients at 1,000 clusters. */
const defaultMaxSteps = 250_000;
/** What an empty trail weighs, in steps. */
const trailSteps = 8;

/** The resource versions that this hub process gave out. Those of open watches are never dropped for room. */
export class Cursors {
  readonly #open = new Map<string, Trail>();
  readonly #closed: LRUCache<string, Trail>;

  constructor(maxSteps = defaultMaxSteps) {
    this.#closed = new LRUCache({ maxSize: maxSteps, sizeCalculation: ({ size }) => size + trailSteps });
  }

  /** Whoever opens a trail closes it. */
  open(subject: Subject, start: Holdings): Trail {
    const trail = new Trail(queryOf(subject), start);
    this.#open.set(trail.id, trail);
    return trail;
  }

  close(trail: Trail): void {
    this.#open.delete(trail.id);
    this.#closed.set(trail.id, trail);
  }

  /** The cursor of a list. */
  issue(subject: Subject, holdings: Holdings): string {
    const trail = this.open(subject, holdings);
    this.close(trail);
    return trail.cursor();
  }

  resume(subject: Subject, cursor: string): Holdings {
    const [, id = '', index] = /^(\w+)-(0|[1-9]\d*)$/.exec(cursor) ?? [];
    const trail = this.#open.get(id) ?? this.#closed.get(id);
    const holdings = trail?.query === queryOf(subject) && trail.holdingsAt(Number(index));
    if (holdings) return holdings;
    throw new FedError('Expired', 'the hub does not know this resource version for this query; list again');
  }
}

function queryOf({ resource, cluster, namespace, labelSelector, fieldSelector }: Subject): string {
  const { group, version, plural } = resource;
  return JSON.stringify([group, version, plural, cluster, namespace, labelSelector, fieldSelector]);
}
