/** What a member really held at each moment, and how far the faults excuse the hub from knowing it. */

/** An object, without its timestamps. `label` and `note` are the numbers of the writes that last set them. */
export interface Version {
  uid: string;
  label: number;
  /** It is in the status. */
  note: number;
}

export type State = Record<string, Version>;

/** An object that is replaced has two transitions at one instant: it is deleted, and then created. */
export interface Transition {
  atMs: number;
  name: string;
  before: Version | undefined;
  after: Version | undefined;
}

export interface Effects {
  /** For how long it may hold up what the member sends before the hub can notice. */
  lagMs?: number;
  /** It may cost the hub what it had seen for this long before. Infinity stands for stored files. */
  forgetsMs?: number;
  /** It sets the hub's wall clock off by this much. */
  skewMs?: number;
}

export interface Trouble extends Effects {
  fromMs: number;
  toMs: number;
}

/** A change passes at most three connections on its way to the hub. */
export const transitMs = 100;
/** The docs let a watch lag unnoticed for one round, which is twelve intervals. */
export const roundMs = 30_000;
/** A round that had a change confirms nothing at its end, so the next confirmation may be two rounds away. */
const unconfirmedMs = 2 * roundMs + 1000;
/** A replica learns of another's closed tunnel within this time. */
export const gossipMs = 1000;
/** After a fault the hub is given this long to be in sync again. A failed watch may sit out a backoff of a minute. */
export const recoveryMs = 75_000;

export class Ledger {
  readonly states: { atMs: number; state: State }[] = [{ atMs: -Infinity, state: {} }];
  readonly transitions: Transition[] = [];
  readonly troubles: Trouble[] = [];

  record(atMs: number, state: State): void {
    const last = this.states.at(-1)!.state;
    for (const name of new Set([...Object.keys(last), ...Object.keys(state)])) {
      const [before, after] = [last[name], state[name]];
      if (before && after && before.uid !== after.uid) {
        this.transitions.push({ atMs, name, before, after: undefined });
        this.transitions.push({ atMs, name, before: undefined, after });
      } else if (JSON.stringify(before) !== JSON.stringify(after))
        this.transitions.push({ atMs, name, before, after });
    }
    this.states.push({ atMs, state });
  }

  statesIn(fromMs: number, toMs: number): State[] {
    return this.states
      .filter(({ atMs }, index) => atMs <= toMs && (this.states[index + 1]?.atMs ?? Infinity) >= fromMs)
      .map(({ state }) => state);
  }

  /** The times in the member that the hub may mean by this time of its own. */
  timesOf(hubMs: number): [fromMs: number, toMs: number] {
    const skewMs = this.#skewAt(hubMs);
    const lagMs = this.#lagIn(hubMs - skewMs - transitMs, hubMs + skewMs);
    return [hubMs - skewMs - transitMs - lagMs, hubMs + skewMs + transitMs];
  }

  /** The times that the hub may give to what happened in the member at this time. */
  hubTimesOf(atMs: number): [fromMs: number, toMs: number] {
    const skewMs = this.#skewAt(atMs);
    return [atMs - skewMs - transitMs, atMs + skewMs + transitMs + this.#lagIn(atMs, atMs + transitMs)];
  }

  /** Whether no fault can have kept the hub from seeing this period, or from remembering it. */
  isCalm(fromMs: number, toMs: number): boolean {
    return this.troubles.every(({ forgetsMs = 0, skewMs = 0, ...trouble }) => {
      const marginMs = Math.abs(skewMs);
      return (
        toMs < trouble.fromMs - forgetsMs - unconfirmedMs - marginMs ||
        fromMs > trouble.toMs + recoveryMs + marginMs
      );
    });
  }

  /** Whether the hub must have rows for this moment, be they stale. */
  isKept(atMs: number): boolean {
    return this.troubles.every(
      ({ forgetsMs, skewMs, toMs }) => (forgetsMs !== Infinity && !skewMs) || atMs > toMs + recoveryMs,
    );
  }

  #lagIn(startMs: number, endMs: number): number {
    const during = this.troubles.filter(({ fromMs, toMs }) => fromMs <= endMs && startMs <= toMs);
    return Math.max(0, ...during.map(({ lagMs = 0 }) => lagMs));
  }

  #skewAt(ms: number): number {
    const near = this.troubles.map(({ skewMs = 0, fromMs, toMs }) => {
      const size = Math.abs(skewMs);
      return fromMs - size - roundMs <= ms && ms <= toMs + size + roundMs ? size : 0;
    });
    return Math.max(0, ...near);
  }
}
