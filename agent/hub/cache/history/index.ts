/** The history of each cluster's lists, in the store. */
import { FedError } from '../../../../shared/base/errors.ts';
import type { Gap, Period, RecordedChange } from '../../../../shared/member/changes.ts';
import type { ListRequest } from '../../../../shared/member/member.ts';
import type { Fault } from '../../../../shared/tunnel/messages.ts';
import type { Store } from '../../store/index.ts';
import type { AppliedChange, CachedList } from '../cached-list.ts';
import type { Runtime } from '../../../../shared/base/runtime.ts';

export { neededUntil } from './labels.ts';

export interface PastList {
  /** Its `asOf` is the asked moment if that was seen, and otherwise when the gap began. */
  list: CachedList;
  /** It is set if the moment is inside a gap. */
  fault?: Fault;
}

export interface LatestList {
  /** It has a `resourceVersion` only if a watch may resume from it. */
  list: CachedList;
  /** Why the hub lost sight of it, if that was recorded. */
  fault?: Fault;
}

export interface ReadOptions {
  signal?: AbortSignal;
  /** It is awaited before this many more bytes are loaded and held, and may throw to refuse them. */
  reserve?(bytes: number): Promise<void> | void;
}

/** All times are on the wall clock. No method throws or waits. */
export interface ListWriter {
  /** A new list is whole. It has its `asOf` and `resourceVersion`, and is compared with the state before it. */
  listed(list: CachedList, nowMs: number): void;
  /** A watch is about to continue what `latest` returned. Nothing is recorded until it delivers. */
  resumed(latest: LatestList): void;
  /** Call it with the result of each `list.apply`, at once. `isCurrent` is false for a backlog. */
  changed(
    changes: AppliedChange[],
    seen: { nowMs: number; resourceVersion: string; isCurrent: boolean },
  ): void;
  confirmed(nowMs: number, resourceVersion: string): void;
  /** The watch has ended or is behind. It may still resume, so the writer keeps the list. */
  lost(fault: Fault): void;
  /** As `lost`, but the list has left the cache, and the writer lets go of it. Its history stays. */
  released(fault: Fault): void;
}

/** One term of ownership. */
export interface Recorder {
  writer(list: string): ListWriter;
  /** Voids all that is stored of a list, or of every list. It is cheap to repeat. Call `save` soon after. */
  withdraw(list?: string): void;
  /** Withdraws every stored list but these. */
  keepOnly(lists: string[]): void;
  /** Resolves with whether all was written. At an outage or a drain, `isExact` makes the last state resumable. */
  save(options?: { isExact?: boolean }): Promise<boolean>;
  /** Saves exactly, and ends the term. The lists may be dropped as soon as this is called. */
  close(): Promise<boolean>;
  /** Ends the term, and writes nothing more. */
  discard(): void;
}

/** It holds nothing while it does not record. Reads reject if the store does not answer. */
export class ClusterLog {
  constructor(_store: Store, _clusterId: string, _runtime: Runtime) {}

  record(): Recorder {
    throw new FedError('Internal', 'history is not recorded yet');
  }

  async latest(_list: string, _options?: ReadOptions): Promise<LatestList | undefined> {
    return undefined;
  }

  /** With a request, the list holds only what that request needs. */
  async at(
    _list: string,
    _ms: number,
    _options?: ReadOptions & { request?: ListRequest },
  ): Promise<PastList | undefined> {
    return undefined;
  }

  /** `gaps` is whole once `batches` has ended. */
  changes(
    _list: string,
    period: Period,
    _options?: ReadOptions,
  ): { batches: AsyncIterable<RecordedChange[]>; gaps: Gap[] } {
    return {
      batches: (async function* () {})(),
      gaps: [{ ...period, code: 'Unobserved', message: 'history is not recorded yet' }],
    };
  }
}
