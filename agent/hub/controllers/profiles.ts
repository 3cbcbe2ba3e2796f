/**
 * Keeps a ClusterProfile for each member, whenever that CRD is installed. It never touches another manager's profile,
 * and keeps what others add to ours. The rest of the hub never waits for it.
 */
import { isDeepStrictEqual } from 'node:util';
import {
  type AccessProvider,
  type ClusterProfile,
  clusterProfileType,
  isOurProfile,
  managerLabel,
  profileManager,
  type ProvidersField,
  providersFields,
} from '../../../shared/api/cluster-profile.ts';
import { clusterProxyPath } from '../../../shared/api/endpoints.ts';
import { type HealthState, memberClusterType } from '../../../shared/api/member-cluster.ts';
import { hub } from '../../../shared/api/names.ts';
import { hasCode } from '../../../shared/base/errors.ts';
import { stringifyJson } from '../../../shared/base/json.ts';
import type { Backoff } from '../../../shared/base/retry.ts';
import { outcomeLogger, Scope } from '../../../shared/base/runtime.ts';
import { WorkQueue } from '../../../shared/base/work-queue.ts';
import type { Connection } from '../../../shared/kube/connection.ts';
import { startInformer } from '../../../shared/kube/informer.ts';
import {
  buildCondition,
  builtIn,
  type Condition,
  type CustomResourceDefinition,
  findCondition,
  timeNow,
} from '../../../shared/kube/objects.ts';
import type { ResourceClient } from '../../../shared/kube/resource-client.ts';
import { isDown } from '../../../shared/placement/schedule.ts';
import type { ClusterEntry } from '../clusters/index.ts';
import type { ControllerContext } from './context.ts';

/** This is fewer than the status controller has, as statuses matter more when a whole fleet changes at once. */
const workers = 4;
/** Changes are gathered for this long, which also bounds a fight with something that keeps editing a profile. */
const debounceMs = 1000;
const backoff: Backoff = { initialMs: 1000, maxMs: 60_000, jitter: 0.2 };

interface MemberFacts {
  uid: string;
  state: HealthState;
  kubernetesVersion?: string;
}

export function startProfileController(context: ControllerContext): void {
  const { api, registry, membership, log, signal } = context;
  const client = api.resource(clusterProfileType, hub.namespace);
  const logOutcome = outcomeLogger(log, 'publishing ClusterProfiles');
  /** The stored profiles by name. It is absent until they are listed, and while their CRD is not served. */
  let profiles: ReadonlyMap<string, ClusterProfile> | undefined;
  let providersField: ProvidersField | undefined;
  /** What each name was last queued for. The same inputs would repeat a write, or cut a backoff short. */
  const queuedInputs = new Map<string, string>();
  const queue = new WorkQueue(reconcile, {
    ...context,
    workers,
    backoff,
    onError(error, _, failures) {
      // A first conflict only means that somebody else wrote first, which the informer is about to show.
      if (failures > 1 || !hasCode(error, 'Conflict', 'NotFound')) logOutcome(error);
    },
  });

  registry.changes.listen(enqueue, signal);
  membership.changes.listen(enqueueAll, signal);
  registry.onOwned(({ name, health }, whileOwned) => {
    health.changes.listen(() => enqueue(name), whileOwned);
    enqueue(name);
  });
  whileCrdIsServed(context, async (served, field) => {
    providersField = field;
    log.info('publishing ClusterProfiles, as their CRD is installed');
    served.addEventListener('abort', () => (profiles = undefined));
    const stored = new Map<string, ClusterProfile>();
    const handlers = {
      changed(profile: ClusterProfile): void {
        stored.set(profile.metadata.name, profile);
        enqueue(profile.metadata.name);
      },
      deleted({ metadata: { name } }: ClusterProfile): void {
        stored.delete(name);
        enqueue(name);
      },
    };
    await startInformer(client, handlers, { ...context, signal: served });
    served.throwIfAborted();
    profiles = stored;
    queuedInputs.clear();
    enqueueAll();
  });

  function enqueueAll(): void {
    if (!profiles) return;
    for (const name of new Set([...registry.entries.keys(), ...profiles.keys(), ...queuedInputs.keys()]))
      enqueue(name);
  }

  function enqueue(name: string): void {
    if (!isOurs(name)) return void queuedInputs.delete(name);
    // The whole profile counts, since a restored control plane reuses versions.
    const inputs = stringifyJson([factsOf(registry.entries.get(name)), profiles?.get(name)]);
    if (queuedInputs.get(name) === inputs) return;
    queuedInputs.set(name, inputs);
    queue.addAfter(name, debounceMs);
  }

  /** Whether this replica may write the name now. It takes its Lease only once the registry holds every member. */
  function isOurs(name: string): boolean {
    const exists = profiles !== undefined && (profiles.has(name) || registry.entries.has(name));
    return exists && membership.holdsLease && membership.owns(name);
  }

  async function reconcile(name: string): Promise<void> {
    if (!isOurs(name)) return void queuedInputs.delete(name);
    const member = factsOf(registry.entries.get(name));
    const stored = profiles?.get(name);
    if (stored && !isOurProfile(stored)) {
      if (member)
        log.warn({ cluster: name }, "another cluster manager's ClusterProfile has its name, so it gets none");
      return;
    }
    const own = member ? [await accessProviderOf(api.connection, name)] : [];
    const providers = providersField && { field: providersField, own };
    if (await syncProfile(client, name, member, stored, providers)) logOutcome();
    // A profile that is deleted before the informer has shown it causes no event.
    if (!profiles?.has(name)) queue.addAfter(name, backoff.maxMs);
  }
}

/**
 * Calls `run` each time that the CRD becomes served, with a signal that aborts when it no longer is. An upgrade of the
 * CRD that changes the field for access providers counts as both.
 */
function whileCrdIsServed(
  context: ControllerContext,
  run: (served: AbortSignal, field: ProvidersField | undefined) => Promise<void>,
): void {
  const { plural, group, version } = clusterProfileType;
  let served: { scope: Scope; field: ProvidersField | undefined } | undefined;
  function setServed(isServed: boolean, field?: ProvidersField): void {
    if (isServed && served && served.field === field) return;
    served?.scope.abort();
    served = isServed ? { scope: new Scope(context.signal), field } : undefined;
    // An informer rejects only when its signal aborts.
    if (served) run(served.scope.signal, field).catch(() => {});
  }
  const options = {
    fieldSelector: `metadata.name=${plural}.${group}`,
    changed(crd: CustomResourceDefinition): void {
      const ours = crd.spec.versions.find((each) => each.served && each.name === version);
      const known = ours?.schema?.openAPIV3Schema?.properties?.status?.properties;
      setServed(
        !crd.metadata.deletionTimestamp &&
          ours !== undefined &&
          findCondition(crd, 'Established')?.status === 'True',
        providersFields.find((field) => !known || field in known),
      );
    },
    deleted: () => setServed(false),
  };
  startInformer(context.api.resource(builtIn.customResourceDefinitions), options, context).catch(() => {});
}

function factsOf(entry: ClusterEntry | undefined): MemberFacts | undefined {
  if (!entry) return undefined;
  const { state, kubernetesVersion } = entry.health.status;
  const isUnknown = entry.health.isWithdrawn && !isDown(state);
  return { uid: entry.object.metadata.uid ?? '', state: isUnknown ? 'Unknown' : state, kubernetesVersion };
}

/**
 * The cluster's context, at the address by which the hub reaches the control plane. In a pod that is the Service
 * `kubernetes`, which suits the controllers that read profiles. A proxy is left out, as its URL may hold a password.
 */
async function accessProviderOf(connection: Connection, name: string): Promise<AccessProvider> {
  const { server, tlsServerName } = connection;
  const { ca } = await connection.credentials();
  const cluster = {
    server: server.href.replace(/\/$/, '') + clusterProxyPath(name),
    ...(tlsServerName && { 'tls-server-name': tlsServerName }),
    ...(ca && { 'certificate-authority-data': Buffer.from(ca).toString('base64') }),
    // The login programs for profiles learn the cluster's name from this.
    extensions: [{ name: 'client.authentication.k8s.io/exec', extension: { clusterName: name } }],
  };
  return { name: profileManager, cluster };
}

/** Brings one of our profiles in line with its member, and returns whether it wrote. Each write is conditional. */
async function syncProfile(
  client: ResourceClient<ClusterProfile>,
  name: string,
  member: MemberFacts | undefined,
  stored: ClusterProfile | undefined,
  providers: { field: ProvidersField; own: AccessProvider[] } | undefined,
): Promise<boolean> {
  const profile = member ? await ensureProfile(client, name, member.uid, stored) : stored;
  if (!profile) return false;
  const { resourceVersion, deletionTimestamp } = profile.metadata;
  if (!member && !deletionTimestamp) {
    await client.delete(name, { preconditions: { resourceVersion } });
    return true;
  }
  const conditions = conditionsOf(member?.state ?? 'Unjoined', profile);
  const kubernetes = member?.kubernetesVersion;
  const listed = (providers && profile.status?.[providers.field]) ?? [];
  const isOwn = (provider: AccessProvider): boolean => provider.name === profileManager;
  if (
    isDeepStrictEqual(listed.filter(isOwn), providers?.own ?? []) &&
    isDeepStrictEqual(conditions, profile.status?.conditions) &&
    kubernetes === profile.status?.version?.kubernetes
  )
    return profile !== stored;
  const status = {
    conditions,
    version: { kubernetes: kubernetes ?? null },
    ...(providers && { [providers.field]: [...listed.filter((each) => !isOwn(each)), ...providers.own] }),
  };
  await client.patch(name, { metadata: { resourceVersion }, status }, { subresource: 'status' });
  return true;
}

/** Creates the profile, or repairs its label, spec and owner. */
async function ensureProfile(
  client: ResourceClient<ClusterProfile>,
  name: string,
  uid: string,
  stored: ClusterProfile | undefined,
): Promise<ClusterProfile> {
  // With an owner, the garbage collector removes the profile after an unjoin that no hub sees.
  const owner = { apiVersion: memberClusterType.apiVersion, kind: memberClusterType.kind, name, uid };
  const labels = { [managerLabel]: profileManager };
  const spec = { displayName: name, clusterManager: { name: profileManager } };
  const { apiVersion, kind } = clusterProfileType;
  if (!stored)
    return client.create({ apiVersion, kind, metadata: { name, labels, ownerReferences: [owner] }, spec });

  const { resourceVersion, ownerReferences = [] } = stored.metadata;
  const isIntact =
    stored.metadata.labels?.[managerLabel] === profileManager &&
    stored.spec?.displayName === name &&
    ownerReferences.some((each) => each.uid === uid);
  if (isIntact) return stored;
  const others = ownerReferences.filter((each) => each.kind !== owner.kind);
  return client.patch(name, {
    metadata: { resourceVersion, labels, ownerReferences: [...others, owner] },
    spec,
  });
}

type ConditionValue = Pick<Condition, 'status' | 'message'>;

const healthy: ConditionValue = { status: 'True', message: 'its API server answers reads' };
/** These messages are fixed. The cluster's own may differ with every retry, and each difference would be a write. */
const controlPlaneHealth: Record<HealthState | 'Unjoined', ConditionValue> = {
  Ready: healthy,
  Degraded: healthy,
  TunnelDown: { status: 'Unknown', message: 'its tunnel is down, so the hub cannot read its API server' },
  APIServerDown: { status: 'False', message: 'its agent cannot read its API server' },
  Pending: { status: 'Unknown', message: 'no agent has connected yet' },
  Offline: { status: 'Unknown', message: 'nothing is heard from it' },
  Unknown: { status: 'Unknown', message: 'the hub cannot judge it; its MemberCluster says why' },
  Unjoined: { status: 'Unknown', message: 'it has left the fleet' },
};

function conditionsOf(reason: HealthState | 'Unjoined', { metadata, status }: ClusterProfile): Condition[] {
  const health = { reason, ...controlPlaneHealth[reason] };
  const joined =
    reason === 'Pending' || reason === 'Unjoined'
      ? ({ ...health, status: 'False' } as const)
      : ({ reason: 'Joined', status: 'True', message: 'it is a member of the fleet' } as const);
  const byType = new Map(status?.conditions?.map((condition) => [condition.type, condition]));
  for (const [type, value] of Object.entries({ ControlPlaneHealthy: health, Joined: joined })) {
    const condition = { type, ...value, observedGeneration: metadata.generation };
    byType.set(type, buildCondition(condition, status?.conditions, timeNow()));
  }
  return [...byType.values()];
}
