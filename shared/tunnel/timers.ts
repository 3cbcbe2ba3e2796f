import { defaultIntervalMs } from '../api/interval.ts';

/**
 * Every timer of the health protocol, scaled from one interval. test/unit/shared/tunnel/timers.test.ts holds the relations
 * between them, and the promises that follow at the default.
 */
export interface Timers {
  /** Between heartbeats, and between successful probes. */
  intervalMs: number;
  /**
   * A tunnel that has sent nothing for this long pings. Longer than between probes, which make it needless. Capped,
   * because load balancers close connections that idle for 30 s.
   */
  pingIntervalMs: number;
  /** A tunnel that receives nothing for this long is closed. */
  silenceMs: number;
  /** For one read of the API server by the agent. */
  checkTimeoutMs: number;
  /** For a probe while no data arrives. Longer than a check, so that the agent's own answer comes first. */
  probeTimeoutMs: number;
  /** From the start of a failed probe to the one that confirms it: time enough to redial after a blip. */
  reprobeMs: number;
  /** A heartbeat is lost after two missed ones, plus slack. */
  heartbeatLostMs: number;
  /** Silence on every path for this long is `Offline`. */
  detectionMs: number;
  /** For a whole dial, and for one heartbeat. */
  dialTimeoutMs: number;
  /** The longest wait between dials. */
  maxBackoffMs: number;
  /** Between tests of new connections, which cost the hub a TLS handshake each. */
  newConnectionEveryMs: number;
  /** For one such test. Two must fail in a row. */
  newConnectionTimeoutMs: number;
  /** A round of a watch that keeps last-known data. A quiet list's `asOf` is up to this old. */
  watchRoundMs: number;
  /** Between the checks that two agents of a cluster still read the same etcd. */
  compareEveryMs: number;
  /** One side of a cloned cluster must be alone for this long before it serves. Longer than an agent's restart. */
  cloneHoldMs: number;
}

export function timersFor(intervalMs: number): Timers {
  const pingIntervalMs = Math.min(1.05 * intervalMs, 25_000);
  // Waits for an answer follow the link's speed, not its price, so they neither shrink nor grow far.
  const patienceMs = Math.min(Math.max(intervalMs, defaultIntervalMs), 10_000);
  return {
    intervalMs,
    pingIntervalMs,
    silenceMs: 3.2 * Math.max(Math.min(intervalMs, pingIntervalMs), patienceMs),
    checkTimeoutMs: patienceMs,
    probeTimeoutMs: 1.2 * patienceMs,
    reprobeMs: 0.6 * intervalMs,
    heartbeatLostMs: 2 * intervalMs + 0.4 * patienceMs,
    detectionMs: 2 * intervalMs + 1.2 * patienceMs,
    dialTimeoutMs: 3.2 * patienceMs,
    maxBackoffMs: 1.6 * intervalMs,
    newConnectionEveryMs: 6 * intervalMs,
    newConnectionTimeoutMs: 2 * patienceMs,
    watchRoundMs: Math.min(12 * intervalMs, 600_000),
    compareEveryMs: 6 * intervalMs,
    cloneHoldMs: 6 * intervalMs + 2 * patienceMs,
  };
}

/** The time over which a replica's agents come back after it was away. `testEveryMs` grows with their number. */
export function returnSpreadMs(testEveryMs: number): number {
  return 0.7 * testEveryMs;
}

/** Only an upgrade mends a mismatch, so an agent waits at least this long before it asks again. */
export const mismatchRetryMs = 60_000;

/** The wait after a `VersionMismatch`. It is spread, since an upgrade of the hub refuses a whole fleet at once. */
export function mismatchBackoffMs(timers: Timers, random: number): number {
  return Math.max(mismatchRetryMs * (1 + random / 4), timers.intervalMs);
}

/**
 * The wait before a dial, after `failures` earlier ones in a row. It is spread from the first, so a hub that
 * restarts is not met by its whole fleet at once. The first fits between two probes, so a blip flips no state.
 */
export function dialBackoffMs(failures: number, timers: Timers, random: number): number {
  return random * Math.min(0.4 * timers.reprobeMs * 2 ** failures, timers.maxBackoffMs);
}
