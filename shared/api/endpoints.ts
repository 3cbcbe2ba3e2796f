import { group } from './names.ts';
import type { StoreHealth } from './store-health.ts';

export const queryGroup = `query.${group}`;
export const queryPath = `/apis/${queryGroup}/v1alpha1`;
export const apiServiceName = `v1alpha1.${queryGroup}`;

/** The plugin's endpoints. They sit under `proxy`, as the aggregator cuts anything else after 60 s. */
export const pluginPath = `${queryPath}/fleets/all/proxy/fed/v1`;
export const clusterProxyPath = (cluster: string): string => `${queryPath}/clusters/${cluster}/proxy`;

/**
 * With this header, the plugin lets the hub send the head of a slow JSON answer early, as a sign of life. Such a head is
 * a 200 that has the header too, and its body is either the answer or the Status of a failure.
 */
export const earlyHeadHeader = 'fed-early-head';

/**
 * Maps each fleet context to the NAME in its path, `/fleets/NAME/proxy`. Kubeconfigs hold these paths, so a path never
 * changes its meaning: 0.1.0 printed `strict` as the context `fleet-strict`.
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
  /** A replica in `LeaseLapsed` still answers, but the others may have dropped it. */
  state: 'Ready' | 'Draining' | 'LeaseLapsed' | 'NoAnswer';
  version: string;
  /** The clusters that it owns or, if it does not answer, those that it should own. */
  clusters: number;
  tunnels?: number;
  /** Resident memory. */
  memoryBytes?: number;
  /** Absent if the replica does not answer, or is of a version without a store. */
  store?: StoreHealth;
  problem?: string;
}

export interface HubList {
  items: HubReplica[];
  /** Clusters that no replica with a fresh Lease says it owns. */
  unowned: number;
}
