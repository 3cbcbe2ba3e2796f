import { isDeepStrictEqual } from 'node:util';
import {
  type ClusterProfile,
  isOurProfile,
  managerLabel,
  profileApi,
  type ProfileCondition,
  profileManager,
  profilesPath,
} from '../../../shared/api/cluster-profile.ts';
import type { HealthState } from '../../../shared/api/member-cluster.ts';
import { apiVersion } from '../../../shared/api/names.ts';
import type { ApiRequest } from '../../../shared/kube/api-client.ts';

/** All that a member's profile is made from. */
export interface MemberFacts {
  uid: string;
  state: HealthState;
  kubernetesVersion?: string;
}

type Claim = Pick<ProfileCondition, 'status' | 'message'>;

const answers: Claim = { status: 'True', message: 'its API server answers reads' };
/** The verdict's own message may differ with every retry, and each difference would be a write. */
const health: Record<HealthState | 'Unjoined', Claim> = {
  Ready: answers,
  Degraded: answers,
  TunnelDown: { status: 'True', message: "its API server answers its agent's reads, but its tunnel is down" },
  APIServerDown: { status: 'False', message: 'its agent cannot read its API server' },
  Pending: { status: 'Unknown', message: 'no agent has connected yet' },
  Offline: { status: 'Unknown', message: 'nothing is heard from it' },
  Unknown: { status: 'Unknown', message: 'the hub cannot judge it; its MemberCluster says why' },
  Unjoined: { status: 'Unknown', message: 'it has left the fleet' },
};

/**
 * The next write that brings a profile in line with its member, if one is due. Each is conditional on the profile
 * as given, and keeps what others have added to it.
 */
export function planProfile(
  name: string,
  member: MemberFacts | undefined,
  stored: ClusterProfile | undefined,
  now: string,
): ApiRequest | undefined {
  const owner = member && { apiVersion, kind: 'MemberCluster', name, uid: member.uid };
  const labels = { [managerLabel]: profileManager };
  const spec = { displayName: name, clusterManager: { name: profileManager } };
  if (!stored) {
    const type = { apiVersion: `${profileApi.group}/${profileApi.version}`, kind: 'ClusterProfile' };
    // With an owner, the garbage collector removes it after an unjoin that no hub sees.
    const metadata = { name, labels, ownerReferences: [owner] };
    return owner && { method: 'POST', path: profilesPath, body: { ...type, metadata, spec } };
  }
  if (!isOurProfile(stored)) return undefined;

  const path = `${profilesPath}/${name}`;
  const { resourceVersion, deletionTimestamp, ownerReferences = [] } = stored.metadata;
  if (!owner && !deletionTimestamp)
    return { method: 'DELETE', path, body: { preconditions: { resourceVersion } } };

  const patch = { method: 'PATCH', headers: { 'content-type': 'application/merge-patch+json' } } as const;
  const isIntact =
    stored.metadata.labels?.[managerLabel] === profileManager &&
    stored.spec?.displayName === name &&
    ownerReferences.some(({ uid }) => uid === member?.uid);
  if (owner && !isIntact) {
    const others = ownerReferences.filter(({ kind }) => kind !== owner.kind);
    const metadata = { resourceVersion, labels, ownerReferences: [...others, owner] };
    return { ...patch, path, body: { metadata, spec } };
  }

  const conditions = conditionsOf(member?.state ?? 'Unjoined', stored, now);
  const { kubernetesVersion } = member ?? {};
  const { status: before = {} } = stored;
  if (isDeepStrictEqual(conditions, before.conditions) && kubernetesVersion === before.version?.kubernetes)
    return undefined;
  const status = { conditions, version: { kubernetes: kubernetesVersion ?? null } };
  return { ...patch, path: `${path}/status`, body: { metadata: { resourceVersion }, status } };
}

function conditionsOf(reason: keyof typeof health, stored: ClusterProfile, now: string): ProfileCondition[] {
  const joined: Claim =
    reason === 'Pending' || reason === 'Unjoined'
      ? { status: 'False', message: health[reason].message }
      : { status: 'True', message: 'it is a member of the fleet' };
  const ours = [
    { type: 'ControlPlaneHealthy', reason, ...health[reason] },
    { type: 'Joined', reason: joined.status === 'True' ? 'Joined' : reason, ...joined },
  ];
  const byType = new Map(stored.status?.conditions?.map((condition) => [condition.type, condition]));
  for (const condition of ours) {
    const before = byType.get(condition.type);
    const lastTransitionTime = before?.status === condition.status ? before.lastTransitionTime : now;
    const { generation: observedGeneration } = stored.metadata;
    byType.set(condition.type, { ...condition, lastTransitionTime, observedGeneration });
  }
  return [...byType.values()];
}
