import type { FailureReason } from '../../shared/fleet/coverage.ts';
import type { ApiResource } from '../../shared/member/catalogue.ts';
import type { Change, Page } from '../../shared/member/page.ts';

export interface ClusterStatus {
  /** `stale` has been listed and is behind, and `missing` has not been listed. */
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
  status: ClusterStatus;
  /** False for the first status of a cluster that was selected from the start. */
  isNews: boolean;
}

/** What a watch has to tell its user. */
export type Update = Rows | StatusChange | { type: 'note'; line: string };
