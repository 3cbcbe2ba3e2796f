import {
  type HealthState,
  type LiveStatus,
  type MemberCluster,
  servesData,
} from '../../../shared/api/member-cluster.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { retryForever, type Runtime } from '../../../shared/base/runtime.ts';
import { Scope } from '../../../shared/base/scope.ts';
import { ClusterCache } from '../cache/cluster-cache.ts';
import type { LastKnownCache } from '../cache/index.ts';
import { type OwnerParts, publishStatus } from '../controllers/status.ts';
import { ClusterHealth } from '../health/cluster-health.ts';
import { conditionsOf } from '../health/evaluate.ts';
import { KnownCatalogue } from '../links/known-catalogue.ts';
import { TunnelMember } from '../links/tunnel-member.ts';
import type { Peers } from '../peers/peers.ts';
import { RoutedMember } from './routed-member.ts';

/** One member of the fleet, on one replica. */
export interface ClusterEntry {
  /** Its status is the stored one, unless this replica owns it. */
  cluster: ClusterHealth;
  /** Works on any replica. */
  member: RoutedMember;
  /** Works on its owner alone. */
  tunnels: TunnelMember;
  known: KnownCatalogue;
  /** What this replica holds of its last-known data. */
  memory: ClusterCache;
}

export function createEntry(
  object: MemberCluster,
  memory: LastKnownCache,
  peers: Peers,
  { clock, signal }: Runtime,
): ClusterEntry {
  const cluster = new ClusterHealth(object, clock, () => peers.unheard);
  const known = new KnownCatalogue();
  return {
    cluster,
    known,
    member: new RoutedMember(cluster, known, peers, clock),
    tunnels: new TunnelMember(cluster, known),
    memory: new ClusterCache(cluster, memory, { clock, signal }),
  };
}

const catalogueTimeoutMs = 30_000;

/** All that a cluster's owner does for it, from this call until the runtime's signal aborts. */
export function ownCluster(entry: ClusterEntry, parts: OwnerParts, runtime: Runtime): void {
  const { roster, pacer } = parts;
  const { cluster, tunnels, memory } = entry;
  const { clock, log, signal } = runtime;
  const gapSince = roster.unattendedSince(cluster.object.status?.owner);
  cluster.take(roster.self.name);
  signal.addEventListener('abort', () => cluster.release());
  if (gapSince !== undefined) cluster.recordGap(gapSince);
  memory.follow(tunnels, pacer, runtime);

  // Read ahead, so that the first query is quick and names still resolve if the cluster goes down before it.
  async function readCatalogue(): Promise<void> {
    await cluster.changes.until(() => servesData(cluster.status.state) && cluster.hasTunnel, signal);
    using scope = new Scope(signal).setDeadline(clock, catalogueTimeoutMs, () => 'no answer');
    await tunnels.catalogue(catalogueTimeoutMs, scope.signal);
    // The keepers of its last-known data wait for this.
    cluster.changes.notify();
  }
  const works = [
    publishStatus(cluster, parts, runtime),
    retryForever(runtime, `reading the catalogue of ${cluster.name}`, readCatalogue),
  ];
  for (const work of works) {
    work.catch((error: unknown) => {
      if (!signal.aborted) log.error({ cluster: cluster.name }, FedError.from(error).message);
    });
  }
}

interface StatusAnswer {
  status: LiveStatus;
  isProven: boolean;
}

/** The owner's verdict of this moment. One that nobody is keeping current is `Unknown`, whatever is stored. */
export async function liveStatus(
  { cluster, member }: ClusterEntry,
  withHistory: boolean,
  signal: AbortSignal,
): Promise<LiveStatus> {
  try {
    return (await member.ask<StatusAnswer>('status', withHistory, signal)).status;
  } catch (error) {
    signal.throwIfAborted();
    const verdict = { state: 'Unknown', reason: 'NoOwner', message: FedError.from(error).message } as const;
    const since = new Date().toISOString();
    const conditions = conditionsOf(verdict, { heartbeat: false, tunnel: false }, [], since);
    return {
      ...cluster.status,
      ...verdict,
      since,
      conditions,
      owner: undefined,
      nodes: [],
      history: withHistory ? [...cluster.history.changes, { ...verdict, at: since }] : undefined,
    };
  }
}

/** The state to act on. It is `Unknown` if the cluster may have recovered without its owner's knowledge. */
export async function provenState({ member }: ClusterEntry, signal: AbortSignal): Promise<HealthState> {
  try {
    const { status, isProven } = await member.ask<StatusAnswer>('status', false, signal);
    return isProven ? status.state : 'Unknown';
  } catch {
    signal.throwIfAborted();
    return 'Unknown';
  }
}
