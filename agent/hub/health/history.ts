import {
  maxHistory,
  type MemberClusterStatus,
  servesData,
  type StateChange,
} from '../../../shared/api/member-cluster.ts';
import { changeAfter, withdrawStatus } from '../../../shared/api/unconfirmed-status.ts';
import type { Clock } from '../../../shared/base/clock.ts';
import { conditionsOf } from './evaluate.ts';

/** A cluster's changes of state: those in its stored status, whoever wrote them, then ours that are not there yet. */
export class History {
  readonly #stored: () => StateChange[];
  #own: StateChange[] = [];

  constructor(stored: () => StateChange[]) {
    this.#stored = stored;
  }

  /** The changes, oldest first. */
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

  /** Call this when another replica takes over the writing of the history. */
  forgetOwn(): void {
    this.#own = [];
  }

  /** Adds the state if it differs from the newest. `atMs` is wall time. */
  record(health: Omit<StateChange, 'at'>, atMs: number): void {
    const change = changeAfter(this.newest, health, atMs);
    if (change) this.#own = [...this.#own, change].slice(-maxHistory);
  }
}

const noHub = { state: 'Unknown', reason: 'NoHub', message: 'no hub was judging it' } as const;
const notHeard = {
  state: 'Unknown',
  reason: 'NotHeardYet',
  message: 'its hub replica has just taken it over or resumed, and cannot read it yet',
} as const;

/** Tracks whether this replica's own signals confirm a cluster's state, and for how long they have not. */
export class Confirmation {
  readonly #clock: Clock;
  readonly #history: History;
  /** When the state was inherited, or when the signals stopped supporting it. */
  #unconfirmedSince: number | undefined = 0;

  constructor(clock: Clock, history: History) {
    this.#clock = clock;
    this.#history = history;
  }

  get isConfirmed(): boolean {
    return this.#unconfirmedSince === undefined;
  }

  inherit(): void {
    this.#unconfirmedSince = this.#clock.now();
  }

  confirm(): void {
    this.#unconfirmedSince = undefined;
  }

  revoke(since = this.#clock.now()): void {
    this.#unconfirmedSince ??= since;
  }

  recordGap(sinceMs: number): void {
    this.revoke();
    this.#history.record(noHub, sinceMs);
  }

  /** Returns what to report once a healthy state has been unconfirmed for over `trustMs`, and records it in the history. */
  withdrawal(status: MemberClusterStatus, trustMs: number): Partial<MemberClusterStatus> | undefined {
    if (this.#unconfirmedSince === undefined) return undefined;
    const { newest } = this.#history;
    // An outage stays as it is, but after a gap we no longer know which of its paths work.
    if (!servesData(status.state)) {
      if (newest?.state !== 'Unknown') return undefined;
      return { conditions: withdrawStatus(status, notHeard, Date.parse(newest.at)).conditions };
    }
    const sinceMs = Math.min(
      Date.now() - (this.#clock.now() - this.#unconfirmedSince),
      // A gap, or a withdrawal by an earlier owner, lasts until the state is confirmed.
      newest?.state === 'Unknown' ? Date.parse(newest.at) : Infinity,
    );
    if (Date.now() - sinceMs <= trustMs) return undefined;
    this.#history.record(notHeard, sinceMs);
    const since = new Date(sinceMs).toISOString();
    return {
      ...notHeard,
      since,
      conditions: conditionsOf(notHeard, { heartbeat: false, tunnel: false }, [], since),
    };
  }
}
