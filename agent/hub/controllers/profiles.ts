import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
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
import { apiVersion, definitionsPath } from '../../../shared/api/names.ts';
import { sleep } from '../../../shared/base/clock.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { outcomeLogger, type Runtime } from '../../../shared/base/runtime.ts';
import { Scope } from '../../../shared/base/scope.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { follow } from '../../../shared/kube/informer.ts';
import { type KubeObject, timeNow } from '../../../shared/kube/objects.ts';
import type { ApiRequest } from '../../../shared/kube/transport.ts';
import type { ClusterRegistry } from '../clusters/registry.ts';
import type { Membership } from '../peers/membership.ts';

/** Also bounds a fight with something that keeps editing a profile. */
const roundEveryMs = 1000;

interface Definition extends KubeObject {
  spec: { versions: { name: string; served: boolean }[] };
  status?: { conditions?: { type: string; status: string }[] | null };
}

/** Keeps a ClusterProfile for each member whenever that CRD is installed. The rest of the hub never waits for it. */
export function publishProfiles(parts: ProfileParts, runtime: Runtime): void {
  let publishing: Scope | undefined;
  function setServed(isServed: boolean): void {
    if (isServed === (publishing !== undefined)) return;
    publishing?.abort();
    publishing = isServed ? new Scope(runtime.signal) : undefined;
    if (!publishing) return;
    runtime.log.info('publishing ClusterProfiles, as their CRD is installed');
    const inner = { ...runtime, signal: publishing.signal };
    inBackground(publish(parts, inner), inner);
  }
  const handlers = {
    changed: (definition: Definition) => setServed(serves(definition)),
    deleted: () => setServed(false),
  };
  const fieldSelector = `metadata.name=clusterprofiles.${profileApi.group}`;
  inBackground(follow(parts.api, definitionsPath, handlers, runtime, fieldSelector), runtime);
}

function serves({ metadata, spec, status }: Definition): boolean {
  return (
    !metadata.deletionTimestamp &&
    spec.versions.some(({ name, served }) => served && name === profileApi.version) &&
    (status?.conditions ?? []).some((each) => each.type === 'Established' && each.status === 'True')
  );
}

async function publish(parts: ProfileParts, runtime: Runtime): Promise<void> {
  const { clock, signal } = runtime;
  const writer = new ProfileWriter(parts, runtime);
  const handlers = {
    changed: (profile: ClusterProfile) => writer.stored.set(profile.metadata.name, profile),
    deleted: (profile: ClusterProfile) => writer.stored.delete(profile.metadata.name),
  };
  await follow(parts.api, profilesPath, handlers, runtime);
  for (; !signal.aborted; await sleep(clock, roundEveryMs, signal)) await writer.round();
}

function inBackground(work: Promise<void>, { log, signal }: Runtime): void {
  work.catch((error: unknown) => {
    if (!signal.aborted) log.error(`ClusterProfiles are not published: ${FedError.from(error).message}`);
  });
}

/** Half of what statuses may take, as those matter more when a whole fleet changes at once. */
const concurrentWrites = 4;
/** The object, then its status. Whatever more is due waits for the next round. */
const writesInTurn = 2;
/** A failed write is tried again after this, doubled each time up to the maximum. */
const firstRetryMs = 1000;
const maxRetryMs = 60_000;

export interface ProfileParts {
  api: ApiClient;
  fleet: ClusterRegistry;
  membership: Membership;
}

interface Attempt {
  /** What it was made from. The same would give the same result. */
  basis: string;
  failures: number;
  retryAt: number;
}

/** Writes the profiles of the names that this replica owns. */
export class ProfileWriter {
  /** By name, as the watch shows them. */
  readonly stored = new Map<string, ClusterProfile>();
  readonly #attempts = new Map<string, Attempt>();
  readonly #limit = pLimit(concurrentWrites);
  readonly #parts: ProfileParts;
  readonly #runtime: Runtime;
  readonly #logOutcome: (error?: FedError) => void;

  constructor(parts: ProfileParts, runtime: Runtime) {
    this.#parts = parts;
    this.#runtime = runtime;
    this.#logOutcome = outcomeLogger(runtime.log, 'publishing ClusterProfiles');
  }

  /** Makes no request while nothing has changed, and never fails. */
  async round(): Promise<void> {
    const names = new Set([...this.#parts.fleet.entries.keys(), ...this.stored.keys()]);
    for (const name of this.#attempts.keys()) if (!names.has(name)) this.#attempts.delete(name);
    const due = [...names].filter((name) => this.#mayWrite(name) && this.#isDue(name));
    await this.#limit.map(due, (name) => this.#settle(name));
  }

  #mayWrite(name: string): boolean {
    const { membership } = this.#parts;
    return membership.holdsLease && membership.owns(name) && !this.#runtime.signal.aborted;
  }

  #isDue(name: string): boolean {
    const last = this.#attempts.get(name);
    return last?.basis !== this.#basisOf(name) || this.#runtime.clock.now() >= last.retryAt;
  }

  #basisOf(name: string): string {
    const { uid, state, kubernetesVersion } = this.#factsOf(name) ?? {};
    return [uid, state, kubernetesVersion, this.stored.get(name)?.metadata.resourceVersion].join();
  }

  #factsOf(name: string): MemberFacts | undefined {
    const cluster = this.#parts.fleet.entries.get(name)?.health;
    if (!cluster) return undefined;
    const { state: verdict, kubernetesVersion } = cluster.status;
    // An unconfirmed `TunnelDown` counts too, as it would call the API server healthy.
    const state =
      cluster.isWithdrawn && verdict !== 'APIServerDown' && verdict !== 'Offline' ? 'Unknown' : verdict;
    return { uid: cluster.object.metadata.uid ?? '', state, kubernetesVersion };
  }

  async #settle(name: string): Promise<void> {
    const { clock, signal } = this.#runtime;
    if (!this.#mayWrite(name)) return;
    const basis = this.#basisOf(name);
    try {
      await this.#write(name);
      // Only a profile that the watch shows is settled: one that came and went unseen would leave the basis as it is.
      const retryAt = this.stored.has(name) ? Infinity : clock.now() + maxRetryMs;
      this.#attempts.set(name, { basis, failures: 0, retryAt });
    } catch (error) {
      const failures = this.#attempts.get(name)?.failures ?? 0;
      const retryAt = clock.now() + Math.min(firstRetryMs * 2 ** failures, maxRetryMs);
      this.#attempts.set(name, { basis, failures: failures + 1, retryAt });
      // Somebody else wrote first, which the watch is about to show.
      const isOvertaken = failures === 0 && hasCode(error, 'Conflict', 'NotFound');
      if (!isOvertaken && !signal.aborted) this.#logOutcome(FedError.from(error));
    }
  }

  async #write(name: string): Promise<void> {
    const { log, signal } = this.#runtime;
    const member = this.#factsOf(name);
    let profile = this.stored.get(name);
    if (member && profile && !isOurProfile(profile))
      log.warn({ cluster: name }, "another cluster manager's ClusterProfile has its name, so it gets none");
    for (let turn = 0; turn < writesInTurn; turn++) {
      const request = planProfile(name, member, profile, timeNow());
      if (!request) return;
      profile = await this.#parts.api.json<ClusterProfile>({ ...request, signal });
      this.#logOutcome();
      if (request.method === 'DELETE') return;
    }
  }
}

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
