import { maxRetryMs } from '../../../../shared/api/placement.ts';
import type { Clock } from '../../../../shared/base/clock.ts';
import { type FedError, hasCode } from '../../../../shared/base/errors.ts';

/** A failed write is tried again after this, doubled each time up to `maxRetryMs`. */
const firstRetryMs = 500;
/** Likewise for a fight with something in the member that keeps changing a field of ours. Each repair is an Event. */
const firstRepairPauseMs = 1000;
const maxRepairPauseMs = 30_000;
/** A repair that holds this long after its pause was no part of a fight. */
const calmMs = 3000;

/** How the last write of an object went, if that delays the next one. */
export type Attempt =
  { type: 'failed'; error: FedError } | { type: 'kept'; why: string } | { type: 'repaired' };

/** Whether the member itself said no, so that another try gets the same answer until somebody acts. */
export const isRefusal = (error: unknown): boolean =>
  hasCode(error, 'BadRequest', 'Forbidden', 'NotFound', 'Conflict');

/** The backoff of each object of one Placement in one member, so that one that is refused delays no other. */
export class Attempts {
  readonly #clock: Clock;
  readonly #last = new Map<string, Attempt & { count: number; notBefore: number }>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  last(id: string): Attempt | undefined {
    return this.#last.get(id);
  }

  /** Zero if the object may be written now. */
  waitMs(id: string): number {
    return Math.max(0, (this.#last.get(id)?.notBefore ?? 0) - this.#clock.now());
  }

  record(id: string, attempt: Attempt | void): void {
    const now = this.#clock.now();
    const last = this.#last.get(id);
    if (!attempt) {
      if (last?.type !== 'repaired') this.#last.delete(id);
      return;
    }
    const isRepair = attempt.type === 'repaired';
    const count =
      last?.type === attempt.type && !(isRepair && now > last.notBefore + calmMs) ? last.count + 1 : 0;
    const [firstMs, maxMs] = isRepair ? [firstRepairPauseMs, maxRepairPauseMs] : [firstRetryMs, maxRetryMs];
    this.#last.set(id, { ...attempt, count, notBefore: now + Math.min(firstMs * 2 ** count, maxMs) });
  }

  /** Forgets the failures of objects that no longer need a write. */
  retain(pending: Set<string>): void {
    for (const [id, { type }] of this.#last)
      if (type !== 'repaired' && !pending.has(id)) this.#last.delete(id);
  }

  clear(): void {
    this.#last.clear();
  }
}
