import { defaultIntervalMs } from '../api/settings.ts';
import { type Backoff, backoffMs } from '../base/retry.ts';

/** The timers of the health protocol, all scaled from one interval. Their unit test pins the relations between them. */
export interface Timers {
  /** The time between heartbeats, and between successful probes. */
  intervalMs: number;
  /**
   * An idle tunnel pings after this long: above the interval, so that probes suffice, and below the 30 s after which
   * load balancers close an idle connection.
   */
  pingIntervalMs: number;
  /** A tunnel that receives nothing for this long is closed. */
  silenceMs: number;
  /** The timeout of the agent's own read of its API server. */
  checkTimeoutMs: number;
  /** The timeout of a probe while no data arrives. It exceeds a check's, so that the agent's answer comes first. */
  probeTimeoutMs: number;
  /** The time from the start of a failed probe to the one that confirms it. It allows a redial after a blip. */
  reprobeMs: number;
  /** A heartbeat is lost after two missed ones, plus slack. */
  heartbeatLostMs: number;
  /** Silence on every path for this long is `Offline`. */
  detectionMs: number;
  /** The timeout of a whole dial, and of one heartbeat. */
  dialTimeoutMs: number;
  /** The longest wait between dials. */
  maxBackoffMs: number;
  /** The time between tests of new connections. */
  newConnectionEveryMs: number;
  /** The time between those that go beyond TCP, which cost a TLS handshake and some kilobytes each. */
  fullTestEveryMs: number;
  /** The timeout of one such test. A route counts as blocked after two failures in a row. */
  newConnectionTimeoutMs: number;
  /** The length of a round of a watch that keeps last-known data. A quiet list's `asOf` is up to this old. */
  watchRoundMs: number;
  /** The time between the checks that two agents of a cluster still read the same etcd. */
  compareEveryMs: number;
  /** One side of a cloned cluster must be alone for this long before it serves. An agent restarts in less. */
  cloneHoldMs: number;
}

export function timersFor(intervalMs: number): Timers {
  const pingIntervalMs = Math.min(1.05 * intervalMs, 25_000);
  // A long interval saves traffic, but an answer takes as long as ever, so timeouts scale only within these bounds.
  const answerMs = Math.min(Math.max(intervalMs, defaultIntervalMs), 10_000);
  return {
    intervalMs,
    pingIntervalMs,
    silenceMs: 3.2 * Math.max(Math.min(intervalMs, pingIntervalMs), answerMs),
    checkTimeoutMs: answerMs,
    probeTimeoutMs: 1.2 * answerMs,
    reprobeMs: 0.6 * intervalMs,
    heartbeatLostMs: 2 * intervalMs + 0.4 * answerMs,
    detectionMs: 2 * intervalMs + 1.2 * answerMs,
    dialTimeoutMs: 3.2 * answerMs,
    maxBackoffMs: 1.6 * intervalMs,
    newConnectionEveryMs: 6 * intervalMs,
    fullTestEveryMs: Math.max(6 * intervalMs, 300_000),
    newConnectionTimeoutMs: 2 * answerMs,
    watchRoundMs: Math.min(12 * intervalMs, 600_000),
    compareEveryMs: 6 * intervalMs,
    cloneHoldMs: 6 * intervalMs + 2 * answerMs,
  };
}

/**
 * The time over which the hub asks agents to reconnect after an outage. `testEveryMs` grows with their number, and this
 * part of it brings them back no faster than a replica admits them.
 */
export function reconnectWindowMs(testEveryMs: number): number {
  return Math.round(0.2 * testEveryMs);
}

/** The longer window that holds where the agent or the hub is of 0.1.0. The hub's grace period allows for it. */
export function returnSpreadMs(testEveryMs: number): number {
  return 0.7 * testEveryMs;
}

/**
 * The backoff between dials. Its jitter is full, so that a hub that restarts is not met by its whole fleet at once.
 * The first retry fits between two probes, so that a blip changes no cluster's state.
 */
export function dialBackoff({ reprobeMs, maxBackoffMs }: Timers): Backoff {
  return { initialMs: 0.4 * reprobeMs, maxMs: maxBackoffMs, jitter: 1 };
}

/** Only an upgrade fixes a `VersionMismatch`, so an agent waits at least this long before it asks again. */
export const mismatchRetryMs = 60_000;
/** An upgrade of the hub refuses a whole fleet at once, so the retries are spread over a further quarter. */
const mismatchBackoff: Backoff = { initialMs: 1.25 * mismatchRetryMs, maxMs: Infinity, jitter: 0.2 };

export function mismatchBackoffMs({ intervalMs }: Timers): number {
  return Math.max(backoffMs(mismatchBackoff, 0), intervalMs);
}
