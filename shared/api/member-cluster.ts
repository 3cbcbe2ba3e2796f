import { type Condition, defineResource, type KubeObject } from '../kube/objects.ts';
import { apiVersion } from './names.ts';

export const memberClusterType = defineResource<MemberCluster>(apiVersion, 'MemberCluster', 'Cluster');

export const healthStates = [
  'Pending',
  'Ready',
  'Degraded',
  'TunnelDown',
  'APIServerDown',
  'Offline',
  'Unknown',
] as const;

export type HealthState = (typeof healthStates)[number];

export interface Health {
  state: HealthState;
  reason: string;
  message: string;
}

/** The flags of `join`, stored so that a repeated `join` keeps the settings that it omits. It holds no secret. */
export interface MemberClusterSpec {
  hubUrl?: string;
  tunnelUrl?: string;
  /** PEM certificates of an ingress, which the agent trusts beside the hub's CA. */
  hubCA?: string;
  /** Without the user and password. */
  httpsProxy?: string;
  image?: string;
  imagePullSecret?: string;
  readGroups?: string[];
  editNamespaces?: string[];
  debugNamespaces?: string[];
  /** A duration, such as `30s`. */
  interval?: string;
}

export type ClusterCondition = Condition<'Ready' | 'Heartbeat' | 'Tunnel' | 'APIServer'>;

/** A state that lasts until the next change. It is `Unknown` while no hub monitors the cluster. */
export interface StateChange extends Health {
  at: string;
}

/** How many changes are kept for each cluster. Every hub holds them all in memory, and every status write sends them. */
export const maxHistory = 40;

/** Whether changes since this wall time may have been dropped from the history. */
export function isHistoryCut(history: StateChange[], fromMs: number): boolean {
  return history.length >= maxHistory && Date.parse(history[0]?.at ?? '') > fromMs;
}

/** Written by the hub when it changes, never per heartbeat. */
export interface MemberClusterStatus extends Health {
  /** When the cluster entered this state. */
  since: string;
  kubernetesVersion?: string;
  agentVersion?: string;
  /** The hub replica that monitors it. */
  owner?: string;
  conditions: ClusterCondition[];
  /** Oldest first. The hub's answers have it only on request. */
  history?: StateChange[];
}

export interface MemberCluster extends Required<KubeObject> {
  kind: 'MemberCluster';
  spec?: MemberClusterSpec;
  status?: MemberClusterStatus;
}

/** The status at this moment, with the figures that change too often to store. */
export interface LiveStatus extends MemberClusterStatus {
  heartbeatAgeMs?: number;
  roundTripMs?: number;
  /** The agents with an open tunnel. */
  nodes: string[];
}

/** The hub's answer at `pluginPath/clusters`. */
export interface LiveClusterList {
  items: (MemberCluster & { status: LiveStatus })[];
  /** Selected clusters that the user may not see. */
  hidden: number;
  /** The version of the replica that answers. A 0.1.0 hub leaves it out. */
  hubVersion?: string;
}

export function servesData(state: HealthState): state is 'Ready' | 'Degraded' {
  return state === 'Ready' || state === 'Degraded';
}

/** The one word for a status in errors, Events and conditions: its state, unless it is cloned. */
export function headlineOf<State extends HealthState>(status: {
  state: State;
  reason: string;
}): State | 'ClonedCluster' {
  return isCloned(status) ? 'ClonedCluster' : status.state;
}

/** Whether two separate clusters answer under this name. The state is then `Unknown`. */
export function isCloned(status: { reason?: string } | undefined): boolean {
  return status?.reason === 'ClonedCluster';
}

/** How the hub begins its message when a member's ceiling, and not the user's own rights, refuses a request. */
export const ceilingRefusal = 'the member does not let the fleet';
