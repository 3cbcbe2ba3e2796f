import type { HealthState, LiveStatus, MemberCluster } from '../../shared/api/member-cluster.ts';
import type { Outcome } from '../cli/outcome.ts';

/** The hub's verdict, or the part of one that a single read of a context can give. */
export interface ClusterStatus extends Partial<Omit<LiveStatus, 'state'>> {
  state: HealthState;
  reason: string;
  message: string;
}

export interface ClusterList {
  items: (Omit<MemberCluster, 'status'> & { status: ClusterStatus })[];
  /** Selected clusters that the user may not see. */
  hidden: number;
}

/** For a command that is about the clusters themselves. A cluster that is down is then an answer, and no gap. */
export function outcomeOfList({
  items,
  hidden,
}: Pick<ClusterList, 'hidden'> & { items: { metadata: { name: string } }[] }): Required<Outcome> {
  const clusters = items.map(({ metadata }) => ({ name: metadata.name, state: 'fresh' as const }));
  const message = 'No cluster has joined the fleet; add one with: kubectl fed join NAME';
  return {
    coverage: { clusters, hidden, action: 'see' },
    findings: items.length + hidden === 0 ? [{ kind: 'info', message }] : [],
  };
}
