/** Judges how far the rotations are, from what the control plane stores. Only an acknowledgement counts as done. */
import type { Enrolment } from '../../../shared/api/enrolment.ts';
import { type MemberCluster, servesData } from '../../../shared/api/member-cluster.ts';
import { type Authority, hasRequest, lacksTrust, owesKey, type Phase } from '../../../shared/api/rotation.ts';
import type { Finding } from '../../cli/results.ts';
import { groupBy } from '../../output/coverage.ts';
import { listSome } from '../../output/text.ts';

export interface Member {
  cluster: MemberCluster;
  enrolment: Enrolment;
}

/** The rotations that a command answers for. */
export type Subject = 'ca' | 'keys' | 'all';

const reasons = {
  OldAgent:
    'the agent is of 0.1.0, and needs join first; run: kubectl fed join NAME --member-context CONTEXT --image IMAGE',
  MissingRights:
    'the agent may not update its Secret, and needs join first; run: kubectl fed join NAME --member-context CONTEXT',
  NotJoined: 'no agent has joined; install one with kubectl fed join NAME, or unjoin the name',
  NotConnected: 'no agent can be reached, and it catches up when one can; see: kubectl fed diagnose NAME',
  InProgress:
    "no acknowledgement yet; if that lasts, check that the hub runs this release, and see the agent's log",
};

export interface ClusterProgress {
  name: string;
  /** Each is absent if its rotation has never been requested. */
  ca?: 'Waiting' | 'TrustsBoth' | 'Done';
  key?: 'Waiting' | 'Done';
  /** Set while the cluster is waited for. */
  reason?: keyof typeof reasons;
}

export interface Progress {
  /** The CA's phase is `Requested` until a hub has begun, and `Held` while it would wait for the user. */
  phase?: Phase | 'Requested' | 'Held';
  clusters: ClusterProgress[];
  /** Whether any of the rotations in question is on record. */
  isRequested: boolean;
  complete: boolean;
  /** Whether waiting a little longer may change anything. */
  isMoving: boolean;
}

function phaseOf(authority: Authority): Progress['phase'] {
  if (hasRequest(authority)) return 'Requested';
  const { phase, retire } = authority;
  return phase === 'Distributing' && retire === 'hold' ? 'Held' : phase;
}

export function judge(authority: Authority, members: Member[], subject: Subject): Progress {
  const phase = subject === 'keys' ? undefined : phaseOf(authority);
  const clusters = members.map(({ cluster, enrolment }): ClusterProgress => {
    const acknowledged = phase === 'Retiring' || phase === 'Done' ? 'Done' : 'TrustsBoth';
    const lacksRoots = phase === 'Requested' || lacksTrust(enrolment, authority.trustId);
    const ca = phase && (lacksRoots ? 'Waiting' : acknowledged);
    const hasKeyRequest = subject !== 'ca' && enrolment.keyRequested !== undefined;
    const key = hasKeyRequest ? (owesKey(enrolment) ? 'Waiting' : 'Done') : undefined;
    const reason = ca === 'Waiting' || key === 'Waiting' ? reasonOf({ cluster, enrolment }) : undefined;
    return { name: cluster.metadata.name, ca, key, reason };
  });
  const isHubsTurn =
    phase === 'Requested' ||
    phase === 'Switching' ||
    (phase === 'Distributing' && authority.retire === 'now') ||
    ((phase === 'Distributing' || phase === 'Retiring') && clusters.every(({ ca }) => ca !== 'Waiting'));
  const isRequested = phase !== undefined || clusters.some(({ key }) => key);
  return {
    phase,
    clusters,
    isRequested,
    complete: isRequested && (phase ?? 'Done') === 'Done' && clusters.every(({ reason }) => !reason),
    isMoving: isHubsTurn || clusters.some(({ reason }) => reason === 'InProgress'),
  };
}

function reasonOf({ cluster: { status }, enrolment }: Member): keyof typeof reasons {
  if (!enrolment.publicKey) return 'NotJoined';
  if (enrolment.needsJoin) return enrolment.needsJoin;
  // An agent needs its API server and its heartbeats, but no tunnel.
  const isAway = status && !servesData(status.state) && !['TunnelDown', 'Unknown'].includes(status.state);
  return isAway ? 'NotConnected' : 'InProgress';
}

const checkHub = 'check that every replica runs this release and answers: kubectl fed hubs';

function describePhase({ phase, clusters }: Progress): string | undefined {
  const hasLaggards = clusters.some(({ ca }) => ca === 'Waiting');
  switch (phase) {
    case 'Requested':
      return `the hub has not begun to replace its CA, and will once it can; ${checkHub}`;
    case 'Held':
      return 'the old root is still in use, as --hold asked; to go on: kubectl fed rotate retire';
    case 'Distributing':
      return hasLaggards
        ? 'the old root stays in use until every cluster has the new one; to wait for none: kubectl fed rotate retire'
        : `the old root is still in use; if that lasts, run this for the whole fleet, and ${checkHub}`;
    case 'Switching':
      return `the hub is changing to the new root, and still trusts the old one; if that lasts, ${checkHub}`;
    case 'Retiring':
      return hasLaggards
        ? 'the old root is retired, but a cluster trusts it until it has caught up'
        : `the old root is retired, but not every part has confirmed that; if that lasts, run this for the whole fleet, and ${checkHub}`;
    default:
      return undefined;
  }
}

export function findingsOf(progress: Progress): Finding[] {
  const { phase, clusters, isRequested, complete } = progress;
  const rekeyed = clusters.filter(({ key }) => key).length;
  if (complete) {
    const parts = [
      phase && 'The CA is replaced, and the old root is retired.',
      rekeyed > 0 && `Every key that was to be replaced is new (${rekeyed} of ${clusters.length} clusters).`,
    ];
    return [{ kind: 'info', message: parts.filter(Boolean).join(' ') }];
  }
  if (!isRequested)
    return [{ kind: 'unproven', message: 'no rotation is on record; see: kubectl fed rotate --help' }];
  const laggards = groupBy(clusters, ({ reason }) => reason).flatMap((group) => {
    const [{ reason }] = group;
    const names = `${listSome(group.map(({ name }) => name))} ${group.length > 1 ? 'have' : 'has'}`;
    return reason ? `${names} not caught up (${reason}): ${reasons[reason]}` : [];
  });
  return [...laggards, describePhase(progress)].map((message) => ({ kind: 'unproven', message }));
}
