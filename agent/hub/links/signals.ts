/** What a replica records of the agents that have reached it. It publishes this, so every replica has all the signals. */
import type { Claims, Fault, Report } from '../../../shared/tunnel/messages.ts';

export interface Cut {
  openedAt: number;
  closedAt: number;
}

export interface TunnelSignals {
  id: number;
  /** A 0.1.0 agent does not mark its versions, so the hub does: one mark per tunnel, until a probe through it fails. */
  mark: string;
  openedAt: number;
  isDraining: boolean;
  /** When a probe last succeeded, or data arrived while the next one waited. It is set while probes succeed. */
  workedAt?: number;
  roundTripMs?: number;
}

/** One replica's record of one agent. Times are on the monotonic clock of the replica that has this object. */
export interface LinkSignals {
  claims: Claims;
  /** This changes with every signal that is news. The others only repeat that all is as it was. */
  revision: number;
  firstHeardAt: number;
  /** When anything last arrived, by heartbeat or through the tunnel. */
  heardAt: number;
  heartbeatAt?: number;
  /** When a probe last succeeded. */
  probedAt?: number;
  /** The probes that have failed in a row on the newest tunnel. A cut counts as one. */
  failure?: {
    firstAt: number;
    count: number;
    fault: Fault;
    /** Whether the tunnel worked, and the agent answered that its own read had failed. */
    answered: boolean;
  };
  report?: Omit<Report, 'check'> & { at: number };
  /** The agent's own latest read of its API server. */
  check?: { at: number; fault?: Fault };
  tunnel?: TunnelSignals;
  /** Its latest tunnels that were cut, oldest first. */
  cuts: readonly Cut[];
}

export interface ClusterSignals {
  links: LinkSignals[];
  /** Why an agent with a valid token or key was last refused. */
  refusal?: Fault & { at: number };
}

export function shiftSignals({ links, refusal }: ClusterSignals, ms: number): ClusterSignals {
  const shift = (at: number): number => Math.round(at + ms);
  const shiftIfSet = (at: number | undefined): number | undefined => (at === undefined ? at : shift(at));
  return {
    refusal: refusal && { ...refusal, at: shift(refusal.at) },
    links: links.map(({ claims, revision, failure, report, check, tunnel, cuts, ...times }) => ({
      claims,
      revision,
      firstHeardAt: shift(times.firstHeardAt),
      heardAt: shift(times.heardAt),
      heartbeatAt: shiftIfSet(times.heartbeatAt),
      probedAt: shiftIfSet(times.probedAt),
      failure: failure && { ...failure, firstAt: shift(failure.firstAt) },
      report: report && { ...report, at: shift(report.at) },
      check: check && { ...check, at: shift(check.at) },
      tunnel: tunnel && {
        ...tunnel,
        openedAt: shift(tunnel.openedAt),
        workedAt: shiftIfSet(tunnel.workedAt),
      },
      cuts: cuts.map(({ openedAt, closedAt }) => ({ openedAt: shift(openedAt), closedAt: shift(closedAt) })),
    })),
  };
}
