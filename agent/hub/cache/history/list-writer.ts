import { stringifyJson } from '../../../../shared/base/json.ts';
import type { ApiResource } from '../../../../shared/member/member.ts';
import { qualifiedName } from '../../../../shared/member/resolve-resource.ts';
import type { Fault } from '../../../../shared/tunnel/messages.ts';
import type { AppliedChange, CachedList } from '../cached-list.ts';
import type { RecentManagers } from '../recent-managers.ts';
import type { StoredRow } from '../row-store.ts';
import type { Backlog } from './backlog.ts';
import { Chain, isOutage, type Start, stateOf, type WatchEvent } from './chain.ts';
import { compareLists } from './compare-lists.ts';
import { type Break, openBreakOf, type Span } from './format.ts';
import { checkpointEveryMs } from './labels.ts';
import { type LatestList, unobserved } from './replay.ts';
import type { Steps } from './spans.ts';

/** About 1,500 changes of pods. More would be packed no tighter. */
const maxBatchBytes = 16 << 20;
/** A waiting change holds its row and the row before it, beside its key and its managed fields. */
const copiesOfRow = 2;
const changeOverheadBytes = 500;

const setBack: Fault = { code: 'Unobserved', message: "the hub's clock was set back" };

/** What a writer needs of its recorder. */
export interface WriterHost {
  backlog: Backlog;
  /** Each ID sorts after the earlier ones. */
  nextChain(): string;
  add(span: Span): void;
  /** The last state of a list that was recorded before this chain began. */
  latestBefore(list: string, chain: string): Promise<LatestList | undefined>;
  report(error: unknown): void;
}

/** A list that is being recorded, with what its watch has delivered since the last span. */
interface Followed {
  list: CachedList;
  chain: Chain;
  events: WatchEvent[];
  bytes: number;
  version: string | undefined;
  heardMs: number;
  isInSync: boolean;
  /** The snapshot of a resumed list. It waits for the watch to deliver, so that nothing is written for a dark cluster. */
  held?: Span;
}

/** Records one list. All times are on the wall clock. Nothing here waits, or opens a block. */
export class ListWriter {
  readonly #id: string;
  readonly #host: WriterHost;
  #followed: Followed | undefined;
  #fault: Fault | undefined;
  /** It changes when the list is withdrawn, which voids the work that is under way. */
  #epoch = 0;
  #packed: Promise<void> | undefined;
  #compared: Promise<void> | undefined;

  constructor(id: string, host: WriterHost) {
    this.#id = id;
    this.#host = host;
  }

  /** A new list is whole. It has its `asOf` and `resourceVersion`, and is compared with the state before it. */
  listed(list: CachedList, nowMs: number, managers?: RecentManagers): void {
    this.cut();
    // A resumed list that never delivered has no chain of its own, and is found in the store.
    const old = this.#followed?.held ? undefined : this.#followed;
    const known = old && {
      chain: old.chain,
      resource: old.list.resource,
      rows: old.list.rows.read('', true),
    };
    const [toMs, fault] = [list.asOf.wallMs, this.#fault];
    const after = { resource: list.resource, rows: list.rows.read('', true) };
    const followed = this.#follow(list, {
      toMs,
      heardToMs: toMs,
      breaks: [],
      version: list.resourceVersion,
    });
    const { chain } = followed;
    const snapshot = chain.snapshot(stateOf(list));
    const { tip } = chain;
    this.#host.add(snapshot);
    this.confirmed(toMs, list.resourceVersion);
    // Only the watch can tell what has happened since the list began.
    followed.isInSync = false;

    const add = this.#adder();
    const reveal = async (end: Span, resource: ApiResource, rows: Iterable<StoredRow[]>): Promise<void> => {
      const [sinceMs, atMs] = [Math.min(end.toMs, toMs), Math.max(nowMs, toMs)];
      const opening = openingOf(tip, end, sinceMs, fault ?? openBreakOf(end)?.fault ?? unobserved);
      add({
        ...opening,
        heardToMs: atMs,
        summaries: await compareLists({ resource, rows }, after, sinceMs, atMs, managers),
      });
    };
    const { backlog } = this.#host;
    const packed = this.#packed;
    this.#compare(async () => {
      await packed;
      if (known) return reveal(known.chain.tip, known.resource, known.rows);
      return backlog.admitComparison(async () => {
        const latest = await this.#host.latestBefore(this.#id, tip.chain);
        if (latest) await reveal(latest.end, latest.list.resource, latest.list.rows.read('', true));
      });
    });
  }

  /** A watch is about to continue what `latest` returned. Nothing is recorded until it delivers. */
  resumed({ list, end }: LatestList): void {
    this.cut();
    const open = openBreakOf(end);
    // After a part of a backlog, the rows are no state that the member is known to have had at some time.
    const position = !open || open.position === end.last ? 1 : 0;
    // An owner that left no break was killed.
    const isBlind = open ? open.isBlind : true;
    const followed = this.#follow(list, {
      origin: { chain: end.chain, position: end.last },
      toMs: end.toMs,
      heardToMs: end.heardToMs,
      breaks: [{ position, fromMs: end.toMs, fault: open?.fault ?? unobserved, isBlind }],
      version: list.resourceVersion,
    });
    followed.held = followed.chain.snapshot(stateOf(list));
  }

  /** Call it at once with the result of each `list.apply`. `isCurrent` is false for a backlog. */
  changed(
    changes: AppliedChange[],
    seen: { nowMs: number; resourceVersion: string | undefined; isCurrent: boolean },
  ): void {
    const followed = this.#followed;
    if (!followed) return;
    const { nowMs, resourceVersion } = seen;
    if (followed.held) this.#host.add(followed.held);
    const isSetBack = nowMs < followed.heardMs;
    const [ms, isCurrent] = isSetBack ? [followed.heardMs, false] : [nowMs, seen.isCurrent];
    Object.assign(followed, { held: undefined, version: resourceVersion, heardMs: ms, isInSync: isCurrent });
    if (isCurrent) this.#fault = undefined;
    // A confirmation between two others adds nothing, so an idle list holds at most two.
    const isConfirmation = (event?: WatchEvent): boolean =>
      event !== undefined && 'ms' in event && event.isCurrent && event.changes.length === 0;
    const { events } = followed;
    if (isCurrent && isConfirmation(events.at(-1)) && isConfirmation(events.at(-2))) events.pop();
    events.push({ ms, isCurrent, changes });
    if (isSetBack) return this.#restart(followed, nowMs, seen.isCurrent);
    if (changes.length === 0) return;

    const { backlog } = this.#host;
    backlog.advance(2 * changes.length);
    for (const { key, after, managedFields = [] } of changes) {
      const otherBytes = changeOverheadBytes + key.length + stringifyJson(managedFields).length;
      followed.bytes += otherBytes + copiesOfRow * (after?.body.length ?? 0);
    }
    if (followed.bytes > maxBatchBytes) this.cut();
    else backlog.setPending(this, followed.bytes);
  }

  confirmed(nowMs: number, resourceVersion: string | undefined): void {
    this.changed([], { nowMs, resourceVersion, isCurrent: true });
  }

  /** The watch has ended or is behind. It may still resume, so the writer keeps the list. */
  lost({ code, message }: Fault): void {
    const followed = this.#followed;
    if (this.#fault?.code === code && this.#fault.message === message && !followed?.isInSync) return;
    this.#fault = { code, message };
    if (!followed) return;
    followed.isInSync = false;
    const last = followed.events.at(-1);
    if (last && 'fault' in last) {
      // An outage says more than the failures that follow it.
      if (isOutage(last.fault) && !isOutage(this.#fault)) return;
      followed.events.pop();
    }
    followed.events.push({ fault: this.#fault });
  }

  /** As `lost`, but the list has left the cache, and the writer lets go of it. Its history stays. */
  released(fault: Fault): void {
    this.lost(fault);
    this.cut();
    this.ended();
  }

  /** The time that has been recorded since the last snapshot. */
  get ageMs(): number {
    const { chain, heardMs = 0, isInSync } = this.#followed ?? {};
    return chain?.base && isInSync ? heardMs - chain.base.ms : 0;
  }

  /** Ends the span here, and takes a snapshot if one is due. Both are packed in the background. */
  cut(isExact = false, maxAgeMs = checkpointEveryMs): void {
    const followed = this.#followed;
    if (!followed || followed.held) return;
    const { chain, events, version } = followed;
    if (events.length === 0 && chain.base && !isExact && this.ageMs < maxAgeMs) return;
    Object.assign(followed, { events: [], bytes: 0 });
    const { backlog } = this.#host;
    backlog.setPending(this, 0);
    const [state, add] = [stateOf(followed.list), this.#adder()];
    function* pack(): Steps {
      if (events.length > 0) add(yield* chain.extend(events, version));
      if (chain.needsSnapshot(state, isExact, maxAgeMs)) add(chain.snapshot(state));
    }
    this.#packed = backlog.run(pack()).catch((error) => {
      // A later span would pass over the changes that are lost.
      this.forget();
      this.#host.report(error);
    });
  }

  /** Waits until all that was cut has reached the recorder. */
  async settle(withComparisons: boolean): Promise<void> {
    await Promise.all([this.#packed, withComparisons ? this.#compared : undefined]);
  }

  /** Cuts and settles for a read. If the watch is in sync, it returns the end of the chain, which is still true. */
  async flush(withComparisons: boolean): Promise<Span | undefined> {
    const chain = this.#followed?.isInSync ? this.#followed.chain : undefined;
    this.cut();
    await this.settle(withComparisons);
    return chain && !openBreakOf(chain.tip) ? chain.tip : undefined;
  }

  /** Some of the chain was dropped unsaved, so what follows needs a new snapshot. */
  dropped(): void {
    if (this.#followed && !this.#followed.held) this.#followed.chain.base = undefined;
  }

  /** Lets go of the list. What was cut still reaches the recorder. */
  ended(): void {
    this.#followed = undefined;
  }

  /** Lets go of the list, and of all that has not reached the recorder. */
  forget(): void {
    this.#epoch++;
    this.#followed = this.#fault = undefined;
    this.#host.backlog.setPending(this, 0);
  }

  #follow(list: CachedList, start: Omit<Start, 'list' | 'chain'>): Followed {
    const chain = new Chain({
      ...start,
      list: this.#id,
      of: qualifiedName(list.resource),
      chain: this.#host.nextChain(),
    });
    const { version, heardToMs } = start;
    this.#fault = undefined;
    return (this.#followed = {
      list,
      chain,
      events: [],
      bytes: 0,
      version,
      heardMs: heardToMs,
      isInSync: false,
    });
  }

  /** The times of a chain never go back, so a clock that does begins a new one. */
  #restart({ list, chain: old, version }: Followed, nowMs: number, isCurrent: boolean): void {
    this.cut();
    const breaks: Break[] = isCurrent ? [] : [{ position: 0, fromMs: nowMs, fault: setBack }];
    const { chain } = this.#follow(list, { toMs: nowMs, heardToMs: nowMs, breaks, version });
    const [{ tip }, add, packed] = [chain, this.#adder(), this.#packed];
    add(chain.snapshot(stateOf(list)));
    this.changed([], { nowMs, resourceVersion: version, isCurrent });
    this.#compare(async () => {
      await packed;
      add(openingOf(tip, old.tip, nowMs, setBack));
    });
  }

  #compare(compare: () => Promise<void>): void {
    // If it fails, nothing is revealed, and the time before the new list is a gap all the same.
    this.#compared = (this.#compared ?? Promise.resolve())
      .then(compare)
      .catch((error) => this.#host.report(error));
  }

  #adder(): (span: Span) => void {
    const epoch = this.#epoch;
    return (span) => {
      if (epoch === this.#epoch) this.#host.add(span);
    };
  }
}

/** The span for the gap between the end of one chain and the start of the next. */
function openingOf(start: Span, end: Span, fromMs: number, fault: Fault): Span {
  const origin = { chain: end.chain, position: end.last };
  return {
    ...start,
    origin,
    first: 0,
    fromMs,
    heardFromMs: fromMs,
    breaks: [{ position: 0, fromMs, fault }],
  };
}
