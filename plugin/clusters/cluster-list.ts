import type { HealthState, LiveStatus, MemberCluster } from '../../shared/api/member-cluster.ts';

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
