import type { Health, LiveStatus, MemberCluster } from '../../../shared/api/member-cluster.ts';
import type { Moment } from '../../../shared/api/read-only-path.ts';
import type { Remembered } from '../../../shared/api/settings.ts';
import type { Answer } from '../../../shared/fleet/answer.ts';
import type { ClusterCoverage } from '../../../shared/fleet/coverage.ts';
import type { FleetQuery, Resume } from '../../../shared/fleet/query.ts';
import type { FleetWatchEvent } from '../../../shared/fleet/watch-events.ts';
import type { Connection } from '../../../shared/kube/connection.ts';
import type { KubeObject } from '../../../shared/kube/objects.ts';
import type { Labels } from '../../../shared/kube/selectors.ts';
import type { ApiRequest, ApiResponse } from '../../../shared/kube/transport.ts';
import type { Outcome } from '../../cli/results.ts';

type ClusterGet = Pick<ApiRequest, 'path' | 'query' | 'headers'> & { signal: AbortSignal };

/** After `disconnected`, nothing is followed until the next `selected`. */
export type WatchInput = FleetWatchEvent | { type: 'disconnected'; message: string; fellBehind?: true };

/** The selected clusters, however they are reached. Hold it with `await using`. */
export interface SelectedFleet extends AsyncDisposable {
  /** The namespace from `-n`, or else from the kubeconfig. */
  readonly namespace: string;
  list(query: FleetQuery, onWaiting?: (clusters: string[]) => void): Promise<Answer>;
  /** `position` is asked whenever the watch has to resume. `signal` ends the watch at once. */
  watch(query: FleetQuery, position: () => Resume, signal?: AbortSignal): AsyncIterable<WatchInput>;
  /** With `brief`, a cluster may have only its name, its labels and a status without conditions. */
  clusters(options?: { brief: boolean }): Promise<ClusterList>;
  /** The labels of every cluster that the user may see, selected or not. */
  labels(): Promise<Map<string, Labels | undefined>>;
  /** The kinds that the hub is set to remember. There are none without a hub, or if it is too old to say. */
  remembered(): Promise<Remembered[]>;
  /** The time on the hub's clock, which dates its history. It is read once, so that a command means one moment. */
  now(): Promise<number>;
  /** Sends a GET to one cluster's own API. Resolves with the head of the answer, which the caller checks with `succeeded`. */
  get(cluster: string, request: ClusterGet): Promise<ApiResponse>;
  /** How another program reads one cluster's API with the user's login. Only a hub has any moment but `now`. */
  readOnly(cluster: string, moment: Moment): Connection;
}

/** The hub's status of a cluster, or the part of one that a single read of a context can give. */
export type ClusterStatus = Health & Partial<LiveStatus> & { agentBehind?: boolean };

/** What a failed read of a context means. Any other failure is on the user's side, and says nothing about the cluster. */
export const statesOfContexts: Partial<
  Record<NonNullable<ClusterCoverage['reason']>, ClusterStatus['state']>
> = {
  Unreachable: 'Offline',
  Timeout: 'Offline',
  APIError: 'APIServerDown',
  Throttled: 'Degraded',
};

export interface ClusterList {
  items: (Omit<MemberCluster, 'status'> & { status: ClusterStatus })[];
  hidden: number;
  hubVersion?: string;
}

/** For a command that is about the clusters themselves, a cluster that is down is an answer rather than a gap. */
export function outcomeOfList(list: { items: KubeObject[]; hidden: number }): Required<Outcome> {
  const { items, hidden } = list;
  const clusters = items.map(({ metadata }) => ({ name: metadata.name, state: 'fresh' as const }));
  const message = 'No cluster has joined the fleet; add one with: kubectl fed join NAME';
  return {
    coverage: { clusters, hidden, action: 'see' },
    findings: items.length + hidden === 0 ? [{ kind: 'info', message }] : [],
  };
}

/** The names that cloud CLIs give to contexts. Each captures the cluster's own name. */
const generatedNames = [
  /^arn:aws[-a-z]*:eks:[^:]+:\d+:cluster\/(.+)$/,
  /^[^/]+@([^.@]+)\.[^.]+\.eksctl\.io$/,
  /^gke_[^_]+_[^_]+_([^_]+)$/,
];

/** What a table calls each cluster. An EKS or GKE name is cut only where no other could be taken for it. */
export function shortNames(names: string[]): Map<string, string> {
  const cut = new Map(names.map((name) => [name, ownName(name)]));
  const uses = new Map<string, number>();
  for (const short of cut.values()) uses.set(short, (uses.get(short) ?? 0) + 1);
  return new Map([...cut].map(([name, short]) => [name, uses.get(short) === 1 ? short : name]));
}

export function ownName(name: string): string {
  return generatedNames.map((pattern) => pattern.exec(name)?.[1]).find(Boolean) ?? name;
}
