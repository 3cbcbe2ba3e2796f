import { type Clock, sleep } from '../base/runtime.ts';
import type { Member } from '../member/member.ts';
import type { Reflector, ReflectorRequest } from '../member/reflector.ts';
import type { Failure } from '../member/store.ts';
import type { Channel } from './channel.ts';
import { aliveEveryMs, faultOf, type PluginEvent } from './watch-events.ts';

/** The part of a fleet watch that depends on who reads it: the plugin, or a Kubernetes client. */
export interface WatchEncoder<Event> {
  /** The length of a round of each member's watch. A dead connection is noticed 4 s after one. */
  readonly renewMs: number;
  /** Stops the feeds before the reader has caught up. Leave it unset if an event needs its feed until it is read. */
  readonly stopsFeedsAtEnd?: true;
  /** It is called with each selection, before any new cluster is started. An error ends the watch. */
  checkSelection?(shown: WatchedMember[], hidden: WatchedMember[]): Promise<void>;
  /** Overrides the watch's delay before it retries a failed feed. */
  retryDelayMs?(failure: Failure): number | undefined;
  /** Runs one feed's reflector into the output. While it waits, only that feed is held back. An error ends the watch. */
  encode(feed: RunningFeed, output: Sink<Event>): Promise<void>;
  /** Sends the events that depend only on time. The watch ends when it returns. */
  keepAlive(output: Sink<Event>, signal: AbortSignal): Promise<void>;
}

export type Sink<Event> = Pick<Channel<Event>, 'idle' | 'push' | 'send' | 'fail'>;

export interface WatchedMember {
  member: Member;
  /** Tells the cluster from an earlier one of that name. It is empty if there is no such cluster. */
  id: string;
  /** The user named the cluster, so it is reported even when unknown or forbidden. */
  exact: boolean;
  /** The clock of the cluster's deadlines. */
  clock: Clock;
}

export interface RunningFeed {
  watched: WatchedMember;
  key: string;
  request: ReflectorRequest;
  reflector: Reflector;
  /** Aborts when the feed is no longer wanted. */
  signal: AbortSignal;
}

/** A list cannot be resumed, so one that is still arriving extends the stream, to at most this many terms. */
const maxTerms = 5;

/**
 * The plugin keeps the state of its watch itself, so pages are passed on unopened. The stream ends after `termMs`, so
 * that the reader has to authenticate again.
 */
export function pluginEncoder(clock: Clock, termMs = Infinity): WatchEncoder<PluginEvent> {
  const listing = new Set<RunningFeed>();
  return {
    renewMs: 10_000,
    stopsFeedsAtEnd: true,
    async encode(feed, output) {
      const from = { cluster: feed.watched.member.name, feed: feed.key };
      try {
        for await (const event of feed.reflector.events()) {
          feed.signal.throwIfAborted();
          if (event.type === 'chunk') listing.add(feed);
          if (event.type === 'listed' || event.type === 'lost') listing.delete(feed);
          await output.send(
            event.type === 'lost'
              ? { type: 'lost', fault: faultOf(event.error), canResume: event.canResume, ...from }
              : { ...event, ...from },
          );
        }
      } finally {
        listing.delete(feed);
      }
    },
    async keepAlive(output, signal) {
      for (const startedAt = clock.now(); !signal.aborted;) {
        await sleep(clock, aliveEveryMs, signal);
        if (clock.now() - startedAt >= termMs * (listing.size > 0 ? maxTerms : 1)) return;
        if (output.idle) output.push({ type: 'alive' });
      }
    },
  };
}
