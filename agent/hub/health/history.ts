import { maxHistory, type StateChange } from '../../../shared/api/member-cluster.ts';
import { changeAfter } from '../../../shared/api/unconfirmed-status.ts';

/** A cluster's changes of state: those in its stored status, whoever wrote them, then ours that are not there yet. */
export class History {
  readonly #stored: () => StateChange[];
  #own: StateChange[] = [];

  constructor(stored: () => StateChange[]) {
    this.#stored = stored;
  }

  /** Oldest first. */
  get changes(): StateChange[] {
    const stored = this.#stored();
    const storedUntil = stored.at(-1)?.at ?? '';
    return [...stored, ...this.#own.filter(({ at }) => at > storedUntil)].slice(-maxHistory);
  }

  get newest(): StateChange | undefined {
    const stored = this.#stored().at(-1);
    const own = this.#own.at(-1);
    return own && own.at > (stored?.at ?? '') ? own : stored;
  }

  /** Another replica writes the history from now on. */
  forgetOwn(): void {
    this.#own = [];
  }

  /** Adds it if it is a change. `atMs` is wall time. */
  record(verdict: Omit<StateChange, 'at'>, atMs: number): void {
    const change = changeAfter(this.newest, verdict, atMs);
    if (change) this.#own = [...this.#own, change].slice(-maxHistory);
  }
}
