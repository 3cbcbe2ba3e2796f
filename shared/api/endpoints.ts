/** The hub's aggregated API: its paths, and the answers that have no module of their own. */
import { group } from './names.ts';

export const queryGroup = `query.${group}`;
export const queryPath = `/apis/${queryGroup}/v1alpha1`;
export const apiServiceName = `v1alpha1.${queryGroup}`;

/** The plugin's endpoints. They sit under `proxy`, as the aggregator cuts anything else after 60 s. */
export const pluginPath = `${queryPath}/fleets/all/proxy/fed/v1`;
/** Where the hub proxies one member's API server. */
export const clusterProxyPath = (cluster: string): string => `${queryPath}/clusters/${cluster}/proxy`;

/**
 * The contexts that span the fleet, with the NAME of each one's path, `/fleets/NAME/proxy`. Kubeconfigs hold these
 * paths, so a path never changes its meaning: 0.1.0 printed `strict` as the context `fleet-strict`.
 */
export const fleetContexts = { fleet: 'all', 'fleet-strict': 'live', 'fleet-informer': 'strict' } as const;

export type FleetContext = keyof typeof fleetContexts;

export function fleetContextAt(pathName: string | undefined): FleetContext | undefined {
  return (Object.keys(fleetContexts) as FleetContext[]).find(
    (context) => fleetContexts[context] === pathName,
  );
}

/** One hub replica. The counts include only the clusters that the caller may see. */
export interface HubReplica {
  name: string;
  /** `LeaseLapsed` answers, but the other replicas may have dropped it. */
  state: 'Ready' | 'Draining' | 'LeaseLapsed' | 'NoAnswer';
  version: string;
  /** The clusters that it owns or, if it does not answer, those that it should own. */
  clusters: number;
  tunnels?: number;
  /** Resident memory. */
  memoryBytes?: number;
  /** What is wrong with it, if anything. */
  problem?: string;
}

export interface HubList {
  items: HubReplica[];
  /** Clusters that no replica with a fresh Lease says it owns. */
  unowned: number;
}
