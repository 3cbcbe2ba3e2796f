import {
  headlineOf,
  type LiveClusterList,
  type MemberCluster,
  memberClusterType,
  servesData,
} from '../../shared/api/member-cluster.ts';
import type { Placement } from '../../shared/api/placement.ts';
import { lastConfirmed } from '../../shared/api/unconfirmed-status.ts';
import { FedError, hasCode } from '../../shared/base/errors.ts';
import type { ApiClient } from '../../shared/kube/client.ts';
import {
  type Candidate,
  candidateOf,
  failedOverIn,
  schedule,
  type Schedule,
} from '../../shared/placement/schedule.ts';
import { askHub, type ControlPlane } from './hub/control-plane.ts';

/** The clusters with their current health, or why the hub gave none. Without them, a stored status may be old. */
export type LiveFleet = MemberCluster[] | FedError;

export async function askLiveFleet(plane: ControlPlane): Promise<LiveFleet> {
  return (await askVisibleFleet(plane)).live;
}

export async function askVisibleFleet(plane: ControlPlane): Promise<{ live: LiveFleet; hidden: number }> {
  try {
    const { items, hidden } = await askHub<LiveClusterList>(plane, '/clusters', { selection: '{}' });
    return { live: items, hidden };
  } catch (error) {
    // The hub answers with a usage error when no cluster has joined.
    return { live: hasCode(error, 'Usage') ? [] : FedError.from(error), hidden: 0 };
  }
}

/** The clusters that the scheduler may use. With no hub it reads the stored ones, which only an administrator may do. */
export async function listCandidates({ client }: ControlPlane, live: LiveFleet): Promise<Candidate[]> {
  const clusters = live instanceof FedError ? await listStored(client, live) : live;
  return clusters.filter(({ metadata }) => !metadata.deletionTimestamp).map(candidateOf);
}

async function listStored(client: ApiClient, hubFailure: FedError): Promise<MemberCluster[]> {
  try {
    const { items } = await client.resource(memberClusterType).listAll();
    return items.map((item) => ({ ...item, status: item.status && lastConfirmed(item.status) }));
  } catch (error) {
    throw hasCode(error, 'Forbidden') ? hubFailure : error;
  }
}

/** Runs the hub's scheduler on a Placement. A fresh split is the one that follows a change of the spec. */
export function predictSchedule(
  { metadata: { namespace = '' }, spec, status }: Placement,
  fleet: Candidate[],
  { isFresh }: { isFresh: boolean },
): Schedule {
  const binding = status?.clusters ?? [];
  return schedule({ namespace, spec, fleet, binding, failedOver: failedOverIn(status), isFresh });
}

export function outageOf(name: string, live: LiveFleet): { reason: string; message: string } | undefined {
  const status =
    live instanceof FedError ? undefined : live.find(({ metadata }) => metadata.name === name)?.status;
  if (!status || servesData(status.state)) return undefined;
  return { reason: headlineOf(status), message: status.message };
}

/** Whether the hub says that it reaches a cluster now. A cluster that is hidden from the user does not count. */
export function isReachable(name: string, live: MemberCluster[]): boolean {
  return live.some(({ metadata, status }) => metadata.name === name && status && servesData(status.state));
}
