/** One hub replica. The counts take in only the clusters that the caller may see. */
export interface HubReplica {
  name: string;
  /** `LeaseLapsed` answers, but may have been taken off the roster. */
  state: 'Ready' | 'Draining' | 'LeaseLapsed' | 'NoAnswer';
  version: string;
  /** Those that it judges or, with no answer, those that it should. */
  clusters: number;
  tunnels?: number;
  /** Resident. */
  memoryBytes?: number;
  /** What is wrong with it, if anything. */
  problem?: string;
}

export interface HubList {
  items: HubReplica[];
  /** Clusters that no replica with a fresh Lease says it judges. */
  unowned: number;
}
