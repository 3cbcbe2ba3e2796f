/** The objects of one member: for each name, the number of the write that last set it. */
export type State = Map<string, number>;

export interface Write {
  verb: 'create' | 'change' | 'delete';
  name: string;
  begunAt: number;
  /** Infinity while it is under way. */
  acknowledgedAt: number;
}

/** One member's writes, made one at a time. A write's number is its index. */
export type Ledger = Write[];

/**
 * When the member may have held exactly this state, oldest first. A write takes effect somewhere between its start and
 * its acknowledgement, so a span runs from the start of one write to the acknowledgement of the next.
 */
export function spansOf(ledger: Ledger, shown: State): { from: number; until: number }[] {
  const spans = [];
  const differing = new Set(shown.keys());
  for (let done = 0; done <= ledger.length; done++) {
    const [last, next] = [ledger[done - 1], ledger[done]];
    if (last) {
      const value = last.verb === 'delete' ? undefined : done - 1;
      if (shown.get(last.name) === value) differing.delete(last.name);
      else differing.add(last.name);
    }
    if (differing.size === 0)
      spans.push({ from: last?.begunAt ?? -Infinity, until: next?.acknowledgedAt ?? Infinity });
  }
  return spans;
}

/** Each ConfigMap carries the number of its write, so an answer can be judged before that write is acknowledged. */
export const stateOf = (objects: { metadata: { name: string }; data: { write: string } }[]): State =>
  new Map(objects.map(({ metadata, data }) => [metadata.name, Number(data.write)]));
