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

const noHub = { state: 'Unknown', reason: 'NoHub', message: 'no hub was judging it' } as const;
const notHeard = {
  state: 'Unknown',
  reason: 'NotHeardYet',
  message: 'its hub replica has just taken it over or resumed, and cannot read it yet',
} as const;

/** Whether a cluster's verdict is this replica's own, and how long an inherited one has gone unconfirmed. */
export class Confirmation {
  readonly #clock: Clock;
  readonly #history: History;
  /** Since when the verdict has been only that of an earlier hub, or one that the signals no longer bear out. */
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

  /** What to report in place of good news that has gone unconfirmed for over `trustMs`. It is kept in the history. */
  withdrawal(status: MemberClusterStatus, trustMs: number): Partial<MemberClusterStatus> | undefined {
    if (this.#unconfirmedSince === undefined) return undefined;
    const { newest } = this.#history;
    // An outage stands, but after a gap the paths that still worked are unknown.
    if (!servesData(status.state)) {
      if (newest?.state !== 'Unknown') return undefined;
      return { conditions: withdrawStatus(status, notHeard, Date.parse(newest.at)).conditions };
    }
    const sinceMs = Math.min(
      Date.now() - (this.#clock.now() - this.#unconfirmedSince),
      // A gap, or an earlier owner's doubt, goes on until the cluster is heard.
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
