/** Judges what the hub says of the past. It follows the docs, and shares no code with the product. */
import { isDeepStrictEqual } from 'node:util';
import type { Ledger, State, Transition, Version } from './ledger.ts';

export interface PastAnswer {
  /** It is infinite for the last-known rows. */
  atMs: number;
  /** `seen` says that these were the rows at `atMs`, and `stale` that they were at `asOfMs`. */
  verdict: 'seen' | 'stale' | 'missing';
  asOfMs: number;
  state: State;
}

export interface ReportedChange {
  type: string;
  name: string;
  atMs: number;
  sinceMs?: number;
  /** The fields that it names. */
  from: Partial<Version>;
  to: Partial<Version>;
}

export interface ChangesAnswer {
  fromMs: number;
  toMs: number;
  changes: ReportedChange[];
  gaps: { fromMs: number; toMs: number }[];
}

const show = (value: unknown) => JSON.stringify(value);

export function findWrongRows(ledger: Ledger, { atMs, verdict, asOfMs, state }: PastAnswer) {
  if (verdict === 'missing') return undefined;
  if (verdict === 'seen' ? asOfMs !== atMs : !(asOfMs <= atMs)) return `its asOf of ${asOfMs} cannot be`;
  const [fromMs, toMs] = ledger.timesOf(asOfMs);
  // Last-known rows may be newer than their `asOf`, which a backlog does not advance.
  const held = ledger.statesIn(fromMs, atMs === Infinity ? atMs : toMs);
  if (held.some((one) => isDeepStrictEqual(one, state))) return undefined;
  const when = ledger.states.find((one) => isDeepStrictEqual(one.state, state))?.atMs;
  return `it has ${show(state)}, which the member ${when ? `held from ${when}` : 'never held'}, for ${show(held[0])} as of ${asOfMs}`;
}

/** Each reported change must be a transition of its own, and each transition that was seen a reported change. */
export function findWrongChange(ledger: Ledger, answer: ChangesAnswer) {
  const names = new Set([...ledger.transitions, ...answer.changes].map(({ name }) => name));
  for (const name of names) {
    const happened = ledger.transitions.filter((one) => one.name === name);
    const reported = answer.changes.filter((one) => one.name === name);
    const outside = reported.find(
      ({ atMs, sinceMs = atMs }) => atMs < answer.fromMs || sinceMs > answer.toMs,
    );
    if (outside) return `${show(outside)} is outside the period`;
    const invented = findUnmatched(reported, happened, (change, one) => accountsFor(ledger, change, one));
    if (invented) return `${show(invented)} is invented, doubled or misdated`;
    const seen = happened.filter(({ atMs }) => {
      const [fromMs, toMs] = ledger.hubTimesOf(atMs);
      const isInGap = answer.gaps.some((gap) => gap.fromMs <= toMs && fromMs <= gap.toMs);
      return answer.fromMs <= fromMs && toMs <= answer.toMs && !isInGap;
    });
    const omitted = findUnmatched(seen, reported, (one, change) => accountsFor(ledger, change, one));
    if (omitted) return `${show(omitted)} is left out, and is in no gap`;
  }
  return undefined;
}

/** Gives each of `wanted` its own one of `offered`, moving earlier pairs where needed. Returns the first that gets none. */
function findUnmatched<A, B>(wanted: A[], offered: B[], matches: (a: A, b: B) => boolean): A | undefined {
  const takers = new Map<B, A>();
  const place = (a: A, tried: Set<B>): boolean =>
    offered.some((b) => {
      if (tried.has(b) || !matches(a, b)) return false;
      tried.add(b);
      return (!takers.has(b) || place(takers.get(b)!, tried)) && Boolean(takers.set(b, a));
    });
  return wanted.find((a) => !place(a, new Set()));
}

function accountsFor(ledger: Ledger, change: ReportedChange, { atMs, name, before, after }: Transition) {
  const [[earliest], [, latest]] = [
    ledger.timesOf(change.sinceMs ?? change.atMs),
    ledger.timesOf(change.atMs),
  ];
  if (atMs < earliest || atMs > latest) return false;
  if (change.type === 'created') return !before;
  if (change.type === 'deleted') return !after;
  const has = (version: Version | undefined, fields: object) =>
    version !== undefined && isDeepStrictEqual({ ...version, ...fields }, version);
  if (Object.keys(change.to).length === 0 || !has(after, change.to)) return false;
  // What a new list reveals may sum up several transitions.
  const origins =
    change.sinceMs === undefined ? [before] : ledger.statesIn(earliest, atMs).map((one) => one[name]);
  return origins.some((origin) => has(origin, change.from));
}
