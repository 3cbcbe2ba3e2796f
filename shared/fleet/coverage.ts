/** Why a cluster is missing. */
export const missingReasons = [
  'Pending',
  'TunnelDown',
  'APIServerDown',
  'Offline',
  'UnknownCluster',
  'Timeout',
  'Forbidden',
  'Throttled',
  'BadRequest',
  'TooLarge',
  'DiscoveryFailed',
  'APIError',
] as const;

export interface ClusterCoverage {
  name: string;
  state: 'fresh' | 'missing';
  /** A fresh cluster has one when it lacks a resource (`NotServed`) or a named object (`NotFound`). */
  reason?: (typeof missingReasons)[number] | 'NotServed' | 'NotFound';
  message?: string;
  /** When a fresh cluster's answer was whole. */
  asOf?: string;
  items: number;
}

/** What an answer covers. Each selected cluster is in `clusters` exactly once, or counted in `hidden`. */
export interface Coverage {
  /** Every cluster in `clusters` is fresh. */
  complete: boolean;
  hidden: number;
  clusters: ClusterCoverage[];
}
