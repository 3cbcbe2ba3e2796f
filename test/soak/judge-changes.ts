import { Ledger as Timeline, type State } from '../sim/history/ledger.ts';
import { findWrongChange, type ReportedChange } from '../sim/history/oracle.ts';
import type { Answer, Truth } from './judge-answer.ts';
import type { Ledger } from './ledger.ts';

/** A member's writes, in the form that the simulation's oracle takes. Each is dated by its start. */
class WrittenTimeline extends Timeline {
  readonly #lagMs: number;

  constructor(ledger: Ledger, toleranceMs: number, [fromMs, nowMs]: number[]) {
    super();
    let [state, longestMs]: [State, number] = [{}, 0];
    for (const [label, { verb, name, begunAt, acknowledgedAt }] of ledger.entries()) {
      const { [name]: before, ...others } = state;
      state =
        verb === 'delete'
          ? others
          : { ...others, [name]: { uid: before?.uid ?? `${label}`, label, note: 0 } };
      this.record(begunAt, state);
      if (acknowledgedAt >= fromMs!)
        longestMs = Math.max(longestMs, Math.min(acknowledgedAt, nowMs!) - begunAt);
    }
    this.#lagMs = toleranceMs + longestMs;
  }

  override timesOf(hubMs: number): [number, number] {
    return [hubMs - this.#lagMs, hubMs];
  }

  override hubTimesOf(atMs: number): [number, number] {
    return [atMs, atMs + this.#lagMs];
  }
}

const periodOf = ({ start, end }) => ({ fromMs: Date.parse(start), toMs: Date.parse(end) });

/** What is wrong with the output of one `changes -o json`. */
export function* judgeChanges({ list, code, endedAt }: Answer, truth: Truth): Generator<string> {
  if (!list) {
    if (code !== 1) yield `it printed nothing and exited ${code}`;
    return;
  }
  const { clusters, hidden } = list.coverage;
  const names = clusters.map(({ name }) => name).sort();
  if (names.join() !== [...truth.ledgers.keys()].sort().join() || hidden !== 0) {
    yield `the coverage has [${names.join()}] and ${hidden} hidden, not each cluster once`;
    return;
  }
  const isWhole = clusters.every(({ state }) => state === 'seen');
  const due = isWhole ? 0 : clusters.every(({ state }) => state === 'missing') ? 1 : 3;
  if (code !== due) yield `it exited ${code}, and its coverage calls for ${due}`;

  const period = periodOf(list.coverage as never);
  for (const { name, state, gaps } of clusters) {
    if (state === 'seen' && gaps.length > 0) yield `${name} is seen, but has gaps`;
    const changes = list.items.flatMap((item) => changesIn(item, name));
    const unseen = state === 'missing' ? [period] : gaps.map(periodOf);
    const timeline = new WrittenTimeline(truth.ledgers.get(name)!, truth.toleranceMs, [
      period.fromMs,
      endedAt,
    ]);
    const fault = findWrongChange(timeline, { ...period, changes, gaps: unseen });
    if (fault) yield `in ${name}, ${fault}`;
  }
}

/** One item stands for the same change in several clusters, each with its own times. */
function changesIn({ type, name, between, fields = [], clusters }, cluster: string): ReportedChange[] {
  if (type === 'gap' || type === 'state') return [];
  const field = fields.find(({ path }) => path.endsWith('data.write'));
  const [from, to] = field ? [{ label: Number(field.from) }, { label: Number(field.to) }] : [{}, {}];
  return clusters
    .filter((one) => one.name === cluster)
    .map(periodOf)
    .map(({ fromMs, toMs }) => ({ type, name, atMs: toMs, sinceMs: between ? fromMs : undefined, from, to }));
}
