import {
  maxHistory,
  type MemberClusterStatus,
  servesData,
  type StateChange,
} from '../../../shared/api/member-cluster.ts';
import { changeAfter, withdrawStatus } from '../../../shared/api/unconfirmed-status.ts';
import { unknownStatus } from './evaluate.ts';

const notHeard = {
  state: 'Unknown',
  reason: 'NotHeardYet',
  message: 'its hub replica has just taken it over or resumed, and cannot read it yet',
} as const;

/** A cluster's changes of state: those in its stored status, whoever wrote them, then ours that are not there yet. */
export class History {
  readonly #stored: () => StateChange[];
  #own: StateChange[] = [];

  constructor(stored: () => StateChange[]) {
    this.#stored = stored;
  }

  get changes(): StateChange[] {
    const stored = this.#stored();
    const storedUntil = stored.at(-1)?.at ?? '';
    return [...stored, ...this.#own.filter(({ at }) => at > storedUntil)].slice(-maxHistory);
  }

  get newest(): StateChange | undefined {
    return this.changes.at(-1);
  }

  forgetOwn(): void {
    this.#own = [];
  }

  /** Adds the state if it differs from the newest. `atMs` is wall time. */
  record(health: Omit<StateChange, 'at'>, atMs: number): void {
    const change = changeAfter(this.newest, health, atMs);
    if (change) this.#own = [...this.#own, change].slice(-maxHistory);
  }
}

/**
 * Returns the fields to report in place of a status that no signal has confirmed since `sinceMs`, which is wall time. A
 * healthy state is withdrawn after `trustMs`, and the history records that.
 */
export function withdrawalOf(
  status: MemberClusterStatus,
  history: History,
  sinceMs: number,
  trustMs: number,
): Partial<MemberClusterStatus> | undefined {
  const { newest } = history;
  const unknownSinceMs = newest?.state === 'Unknown' ? Date.parse(newest.at) : undefined;
  if (!servesData(status.state)) {
    // An outage stays as it is, but after a gap we no longer know which of its paths work.
    if (unknownSinceMs === undefined) return undefined;
    return { conditions: withdrawStatus(status, notHeard, unknownSinceMs).conditions };
  }
  // A gap, or a withdrawal by an earlier owner, lasts until the state is confirmed.
  const fromMs = Math.min(sinceMs, unknownSinceMs ?? Infinity);
  if (Date.now() - fromMs <= trustMs) return undefined;
  history.record(notHeard, fromMs);
  return unknownStatus(notHeard, new Date(fromMs).toISOString());
}
