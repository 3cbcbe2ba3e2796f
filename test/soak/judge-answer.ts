import { type Ledger, spansOf, stateOf } from './ledger.ts';

export interface Answer {
  cached: boolean;
  /** The moment of `--at`. */
  atMs?: number;
  begunAt: number;
  endedAt: number;
  code: number;
  /** Undefined if nothing was printed. */
  list?: { items; coverage: { complete: boolean; hidden: number; clusters } };
}

export interface Truth {
  ledgers: Map<string, Ledger>;
  /** By how much stale rows may be older than their `asOf`. */
  toleranceMs: number;
}

const annotation = (item, name: string) => item.metadata.annotations?.[`kubectl-fed.dev/${name}`];

/** The reason of a cluster whose stale rows are just what was asked for. */
const askedReason = ({ cached, atMs }: Answer) =>
  cached ? 'Cached' : atMs === undefined ? undefined : 'Past';

/** What is wrong with the output of one `get -o json`. It follows the docs, and shares no code with the product. */
export function* judgeAnswer(answer: Answer, truth: Truth): Generator<string> {
  const { list, code } = answer;
  if (!list) {
    if (code !== 1) yield `it printed nothing and exited ${code}`;
    return;
  }
  const { clusters, complete, hidden } = list.coverage;
  const names = clusters.map(({ name }) => name).sort();
  if (names.join() !== [...truth.ledgers.keys()].sort().join() || hidden !== 0) {
    yield `the coverage has [${names.join()}] and ${hidden} hidden, not each cluster once`;
    return;
  }
  const isComplete = clusters.every(({ state }) => state === 'fresh');
  if (complete !== isComplete) yield `complete is ${complete}, against the clusters' states`;
  const asked = askedReason(answer);
  const isWhole = asked ? clusters.every(({ reason }) => reason === asked) : isComplete;
  const due = isWhole ? 0 : clusters.every(({ state }) => state === 'missing') ? 1 : 3;
  if (code !== due) yield `it exited ${code}, and its coverage calls for ${due}`;
  if (list.items.some((item) => !names.includes(annotation(item, 'cluster'))))
    yield 'an item is from no cluster of the coverage';
  for (const cluster of clusters) {
    const items = list.items.filter((item) => annotation(item, 'cluster') === cluster.name);
    const fault = findMarkFault(cluster, items, answer) ?? findRowFault(cluster, items, answer, truth);
    if (fault) yield `${cluster.name} is ${cluster.state}, but ${fault}`;
  }
}

function findMarkFault({ state, reason, asOf, items: count }, items, answer: Answer) {
  const { cached, atMs, begunAt, endedAt } = answer;
  if (count !== items.length) return `it counts ${count} items and has ${items.length}`;
  if (!['fresh', 'stale', 'missing'].includes(state)) return 'that is no state';
  if (state !== 'fresh' && !reason) return 'it has no reason';
  if (state === 'missing') return count > 0 ? 'it has items' : undefined;
  if (cached ? state === 'fresh' : reason === 'Cached') return `--cached was ${cached ? '' : 'not '}given`;
  if (atMs === undefined ? reason === 'Past' : state === 'fresh')
    return `--at was ${atMs ? '' : 'not '}given`;
  const time = Date.parse(asOf);
  const earliest = state === 'fresh' ? begunAt : reason === 'Past' ? atMs! : -Infinity;
  if (!(earliest <= time && time <= (atMs ?? endedAt))) return `its asOf of ${asOf} cannot be`;
  const mark = state === 'stale' ? asOf : undefined;
  if (items.some((item) => annotation(item, 'stale-as-of') !== mark)) return 'an item is marked otherwise';
}

function findRowFault({ name, state, asOf }, items, { atMs, begunAt, endedAt }: Answer, truth: Truth) {
  if (state === 'missing') return;
  const shown = stateOf(items);
  if (shown.size < items.length) return 'it has an object twice';
  const span = spansOf(truth.ledgers.get(name)!, shown).findLast(({ from }) => from <= (atMs ?? endedAt));
  if (!span) return `the member never held these objects${atMs ? ' by then' : ''}`;
  if (state === 'fresh' && span.until < begunAt)
    return `its objects were replaced ${begunAt - span.until} ms before the query`;
  const lagMs = Date.parse(asOf) - span.until;
  if (state === 'stale' && lagMs > truth.toleranceMs)
    return `its objects were replaced ${lagMs} ms before asOf`;
}
