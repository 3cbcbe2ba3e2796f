import { minIntervalMs } from '../../../shared/api/interval.ts';
import { type Timers, timersFor } from '../../../shared/tunnel/timers.ts';

/**
 * Replicas call each other through the same kind of tunnel as agents use, over mutual TLS. A call is one stream,
 * and its answer is records. They trust each other, so these are not checked as an agent's are. A change that an
 * older replica would misread needs a new path, as both run during a rolling update.
 */
export const peerPath = '/fed/v1/peer';

/** The name in every replica's peer certificate. */
export const peerName = 'peer.fed-hub.invalid';

/** On an agent's request that one replica passes to another: the run of the one that it came through. */
export const viaHeader = 'fed-via';

/** Replicas are close to each other, so a paused one is noticed well before its Lease expires. */
export const peerTimers: Timers = { ...timersFor(minIntervalMs), silenceMs: 5000 };

export interface PeerCall {
  service: string;
  /** The cluster that it is about, if any. */
  cluster?: string;
  input?: unknown;
  /** It cannot be sent again, so its caller must be told if the answer is lost. */
  isWrite?: boolean;
}

export interface PeerRecord {
  type: string;
  bytes?: Uint8Array;
}

/** Answers one kind of call. `upload` is what the caller writes. */
export type Service = (
  call: PeerCall,
  signal: AbortSignal,
  upload?: AsyncIterable<Buffer>,
) => AsyncIterable<PeerRecord>;
