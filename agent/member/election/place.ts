/** Two, so that a query has another tunnel at once when a pod or a node is lost. Each is a Lease of that name. */
export const placeNames = ['fed-agent-1', 'fed-agent-2'];

export const placeTimers = {
  /** Between a holder's writes. Two may fail before its term ends. */
  renewMs: 5000,
  /** A place that has not changed for this long is open. With `spreadMs` and a dial, it is filled within 30 s. */
  termMs: 15_000,
  /** Standbys wait a random part of this before a claim, so most see the winner's write and send none. */
  spreadMs: 1000,
  /** A holder that has had no tunnel for this long offers its place. Longer than a restart of the hub. */
  offerAfterMs: 10_000,
  /** A pod that lost its place without a tunnel leaves offered places to the other nodes for this long. */
  shunMs: 60_000,
  /** A pod that leaves concludes after this long that there is no standby. */
  claimWaitMs: 1500,
  /** The longest drain: a claim and a dial, and well within the pod's grace period of 30 s. */
  drainMs: 10_000,
} as const;

export const tunnelStates = ['dialing', 'up', 'unreachable'] as const;

export interface Holder {
  /** One run of one pod. */
  id: string;
  node: string;
  /** `unreachable` offers the place to a standby. */
  tunnel: (typeof tunnelStates)[number];
}

/** The right to be active. */
export interface Place {
  name: string;
  /** Absent until its Lease is made. */
  resourceVersion?: string;
  holder?: Holder;
  /** When this pod first saw that version, on its own monotonic clock. The Lease's times are never read. */
  seenAt: number;
}
