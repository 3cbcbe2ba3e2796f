import { hasCode } from '../../../shared/base/errors.ts';
import type { FailureReason } from '../../../shared/fleet/coverage.ts';
import type { FeedEvent, FleetWatchEvent } from '../../../shared/fleet/watch-events.ts';
import type { ApiResource } from '../../../shared/member/member.ts';
import type { Change, Page } from '../../../shared/member/page.ts';
import { FeedStore } from './feed-store.ts';

export interface WatchStatus {
  /** A `stale` cluster has been listed and is behind, and a `missing` one has not been listed. */
  state: 'fresh' | 'stale' | 'missing' | 'removed';
  reason?: FailureReason | 'NotServed' | 'HubUnreachable' | 'NotSelected';
  message?: string;
}

export interface Rows {
  type: 'rows';
  cluster: string;
  resource: ApiResource;
  page: Page<Change>;
}

export interface StatusChange {
  type: 'status';
  cluster: string;
  status: WatchStatus;
  /** It is false for the first status of a cluster that was selected from the start. */
  isNews: boolean;
}

export type Update = Rows | StatusChange | { type: 'note'; line: string };

type Fault = Required<Omit<WatchStatus, 'state'>>;

interface FeedView {
  resource: ApiResource;
  store: FeedStore;
  /** An `unreadable` feed has missed a page, so nothing counts until a new list. */
  stage: 'new' | 'listed' | 'unreadable';
  fault?: Fault;
}

export class ClusterView {
  readonly name: string;
  readonly id: string;
  readonly feeds = new Map<string, FeedView>();
  status: WatchStatus | undefined;
  /** It is set while none of its feeds is followed. */
  fault: Fault | undefined;
  /** The resources, as typed, that it does not serve. */
  unserved: string[] = [];
  hasListed = false;
  #wasFresh = false;
  readonly #options: { watchOnly: boolean; isLate: boolean };

  constructor({ name, id }: { name: string; id: string }, options: { watchOnly: boolean; isLate: boolean }) {
    this.name = name;
    this.id = id;
    this.#options = options;
  }

  *lose(fault: Fault): Generator<Update> {
    this.fault = fault;
    for (const feed of this.feeds.values()) feed.fault = fault;
    yield* this.#updateStatus();
  }

  *setFeeds({ feeds, unserved, failedGroups }: FleetWatchEvent & { type: 'feeds' }): Generator<Update> {
    this.fault = undefined;
    this.unserved = unserved;
    for (const [key, feed] of this.feeds) {
      if (feeds.some((kept) => kept.key === key)) continue;
      const { resource } = feed;
      if (failedGroups.includes(resource.group)) {
        feed.fault = { reason: 'DiscoveryFailed', message: `${resource.group} did not answer` };
        continue;
      }
      for (const page of feed.store.deleteAll()) yield { type: 'rows', cluster: this.name, resource, page };
      this.feeds.delete(key);
    }
    for (const { key, resource } of feeds) {
      this.feeds.set(key, { store: new FeedStore(), stage: 'new', ...this.feeds.get(key), resource });
    }
    yield* this.#updateStatus();
  }

  *take(key: string, event: FeedEvent): Generator<Update> {
    const feed = this.feeds.get(key);
    if (!feed || (feed.stage === 'unreadable' && event.type !== 'listing')) return;
    if (feed.stage === 'unreadable') feed.stage = this.hasListed ? 'listed' : 'new';
    const isQuiet = this.#options.watchOnly && feed.stage === 'new' && !this.#wasFresh;
    try {
      for (const page of feed.store.take(event)) {
        if (!isQuiet) yield { type: 'rows', cluster: this.name, resource: feed.resource, page };
      }
      if (event.type === 'lost') feed.fault = event.fault;
      else if (event.type === 'listed' || event.type === 'synced') {
        [feed.stage, feed.fault] = ['listed', undefined];
        this.hasListed = true;
      } else return;
    } catch (error) {
      if (!hasCode(error, 'ProtocolError', 'TooLarge')) throw error;
      feed.stage = 'unreadable';
      feed.fault = { reason: 'APIError', message: error.message };
      feed.store.resourceVersion = undefined;
    }
    yield* this.#updateStatus();
  }

  *#updateStatus(): Generator<Update> {
    const status = this.#currentStatus();
    const before = this.status;
    if (!status || (status.state === before?.state && status.reason === before.reason)) return;
    this.status = status;
    this.#wasFresh ||= status.state === 'fresh';
    const isNews = before !== undefined || this.#options.isLate;
    yield { type: 'status', cluster: this.name, status, isNews };
  }

  /** Returns undefined while a first list is under way. */
  #currentStatus(): WatchStatus | undefined {
    const feeds = [...this.feeds.values()];
    const fault = this.fault ?? feeds.find((feed) => feed.fault)?.fault;
    if (fault) return { state: this.hasListed || this.#wasFresh ? 'stale' : 'missing', ...fault };
    if (feeds.some(({ stage }) => stage === 'new')) return undefined;
    if (this.unserved.length === 0) return { state: 'fresh' };
    return { state: 'fresh', reason: 'NotServed', message: `it does not serve ${this.unserved.join(', ')}` };
  }
}
