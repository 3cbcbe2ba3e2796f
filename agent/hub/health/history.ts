import { maxHistory, type StateChange } from '../../../shared/api/member-cluster.ts';
import { changeAfter } from '../../../shared/api/unconfirmed-status.ts';

/** A cluster's changes of state: those in its stored status, whoever wrote them, then those that are not there yet. */
export class History {
  readonly #stored: () => StateChange[];
  #recorded: StateChange[] = [];

  constructor(stored: () => StateChange[]) {
    this.#stored = stored;
  }

  get unstored(): StateChange[] {
    const storedUntil = this.#stored().at(-1)?.at ?? '';
    return this.#recorded.filter(({ at }) => at > storedUntil);
  }

  set unstored(changes: StateChange[]) {
    this.#recorded = changes;
  }

  get changes(): StateChange[] {
    return [...this.#stored(), ...this.unstored].slice(-maxHistory);
  }

  get newest(): StateChange | undefined {
    return this.unstored.at(-1) ?? this.#stored().at(-1);
  }

  /** Adds the state if it differs from the newest. `atMs` is wall time. */
  record(health: Omit<StateChange, 'at'>, atMs: number): void {
    const change = changeAfter(this.newest, health, atMs);
    if (change) this.#recorded = [...this.unstored, change].slice(-maxHistory);
  }
}
