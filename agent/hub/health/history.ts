import { maxHistory, type StateChange } from '../../../shared/api/member-cluster.ts';

/** With `maxHistory`, this keeps a status under about 15 kB. */
const maxMessageLength = 240;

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

  /** Adds it if it is a change. `atMs` is wall time, and is moved past the newest change if a clock has gone back. */
  record({ state, reason, message }: Omit<StateChange, 'at'>, atMs: number): void {
    const { newest } = this;
    // The reason of an outage may differ with every retry, and would push everything else out.
    if (state === newest?.state && (state !== 'Degraded' || reason === newest.reason)) return;
    const at = new Date(Math.max(atMs, newest ? Date.parse(newest.at) + 1 : 0)).toISOString();
    const short = message.length > maxMessageLength ? `${message.slice(0, maxMessageLength - 1)}…` : message;
    this.#own = [...this.#own, { at, state, reason, message: short }].slice(-maxHistory);
  }
}
