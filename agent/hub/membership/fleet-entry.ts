import type { MemberCluster } from '../../../shared/api/member-cluster.ts';
import type { Runtime } from '../../../shared/base/runtime.ts';
import { Cluster } from '../health/cluster.ts';
import { KnownCatalogue } from '../known-catalogue.ts';
import { ClusterMemory } from '../memory/cluster-memory.ts';
import type { Memory } from '../memory/memory.ts';
import type { Peers } from '../replicas/peers.ts';
import { RoutedMember } from '../replicas/routed-member.ts';
import { TunnelMember } from '../tunnel-member.ts';

/** One member of the fleet, on one replica. */
export interface FleetEntry {
  /** Its status is the stored one, unless this replica owns it. */
  cluster: Cluster;
  /** Works on any replica. */
  member: RoutedMember;
  /** Works on its owner alone. */
  tunnels: TunnelMember;
  known: KnownCatalogue;
  /** What this replica holds of its last-known data. */
  memory: ClusterMemory;
}

export function createEntry(
  object: MemberCluster,
  memory: Memory,
  peers: Peers,
  { clock, signal }: Runtime,
): FleetEntry {
  const cluster = new Cluster(object, clock, () => peers.unheard);
  const known = new KnownCatalogue();
  return {
    cluster,
    known,
    member: new RoutedMember(cluster, known, peers, clock),
    tunnels: new TunnelMember(cluster, known),
    memory: new ClusterMemory(cluster, memory, { clock, signal }),
  };
}
