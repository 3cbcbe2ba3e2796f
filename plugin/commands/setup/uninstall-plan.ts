/** Works out what `uninstall` deletes, and in which order. An object that `init` did not make is never in the plan. */
import pLimit from 'p-limit';
import { clusterProfileType, isOurProfile } from '../../../shared/api/cluster-profile.ts';
import { queryGroup } from '../../../shared/api/endpoints.ts';
import { memberClusterType } from '../../../shared/api/member-cluster.ts';
import { group, hub } from '../../../shared/api/names.ts';
import { placementType } from '../../../shared/api/placement.ts';
import { reusableTokenType } from '../../../shared/api/reusable-token.ts';
import { FedError, ignoreNotFound } from '../../../shared/base/errors.ts';
import { Scope, systemClock } from '../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { valueAt } from '../../../shared/kube/live-object.ts';
import {
  builtIn,
  type KubeObject,
  type ObjectMeta,
  type ResourceRef,
  type Secret,
  type TypeMeta,
} from '../../../shared/kube/objects.ts';
import type { ListOptions } from '../../../shared/kube/resource-client.ts';
import { discover } from '../../../shared/member/discovery.ts';
import type { ApiResource } from '../../../shared/member/member.ts';
import type { ControlPlane } from '../../client/hub/control-plane.ts';
import { refuseIfHelmManages } from './helm.ts';
import { renderHub } from './hub-manifests.ts';
import { describeObject, findStored, hubLabel, type SetupObject } from './manifests.ts';

const initLabel = `init's label ${hubLabel.key}=${hubLabel.value}`;
/** A control plane may serve hundreds of resources. */
const concurrentLists = 8;
const namedAtMost = 3;
/** Kubernetes puts these in every namespace. */
const automatic = ['ServiceAccount default', 'ConfigMap kube-root-ca.crt'];

export interface UninstallPlan {
  /** In the order to delete them, and as they are stored. */
  hubObjects: SetupObject[];
  /** These two are empty without `--purge`. The rest goes once the definitions are gone. */
  definitions: SetupObject[];
  rest: SetupObject[];
  /** What only `--purge` would delete. */
  kept: SetupObject[];
  members: string[];
  placements: number;
  notes: string[];
}

export async function planUninstall(controlPlane: ControlPlane, purge: boolean): Promise<UninstallPlan> {
  const { client } = controlPlane;
  // Any image gives the manifests of a hub that runs in the cluster.
  const { base, apiService, agentsService, deployment } = renderHub({ image: hub.name });
  const [found, profiles, clusters, placements] = await Promise.all([
    Promise.all([apiService, ...base].map((manifest) => findStored(client, manifest))),
    list(client, clusterProfileType),
    list(client, memberClusterType, { metadataOnly: true }),
    ignoreNotFound(client.resource(placementType).listAll({ metadataOnly: true })),
  ]);
  const stored = found.filter((object) => object !== undefined);
  const running = stored.find(({ kind }) => kind === deployment.kind);
  refuseIfHelmManages(running, 'the hub', 'run helm uninstall, and then repeat this to remove what it keeps');
  const ours = stored.filter(isOurs);
  const foreign = stored.filter((object) => !isOurs(object));
  if (running && !isOurs(running)) {
    throw new FedError(
      'Conflict',
      `nothing is removed, as the hub would keep running: ${describeObject(deployment)} lacks ${initLabel}; delete it yourself, and repeat this`,
    );
  }
  const ofKinds = (...kinds: string[]): SetupObject[] =>
    kinds.flatMap((wanted) => ours.filter(({ kind }) => kind === wanted));
  const isForAgents = (object: SetupObject): boolean =>
    describeObject(object) === describeObject(agentsService);

  const hubObjects = [
    // A dead APIService stalls namespace deletion in the whole control plane.
    ...ofKinds('APIService'),
    // Without rights, a hub that still runs can store no decision, and so changes nothing in a member.
    ...ofKinds('ClusterRoleBinding', 'RoleBinding', 'ClusterRole', 'Role'),
    ...ofKinds('Deployment', 'PodDisruptionBudget', 'Service').filter((object) => !isForAgents(object)),
    // The profiles would go on saying that their clusters are healthy.
    ...profiles.filter((profile) => isOurProfile(profile) && !profile.metadata.deletionTimestamp),
  ];
  // Placements go first: once their CRD is on its way out, no cluster that leaves can cause a move.
  const definitions = ofKinds('CustomResourceDefinition').reverse();
  // A later init needs the agents' address, the account's pull secrets and tokens, and a policy that never lapsed.
  const rest = [
    ...ofKinds('Service').filter(isForAgents),
    ...ofKinds(
      'ValidatingAdmissionPolicyBinding',
      'ValidatingAdmissionPolicy',
      'ServiceAccount',
      'ConfigMap',
    ),
  ];
  const notes = foreign.map((object) => `${describeObject(object)} stays, as it lacks ${initLabel}`);
  const members = clusters.map(({ metadata }) => metadata.name);
  const plan = { hubObjects, members, placements: placements?.items.length ?? 0, notes };
  if (!purge) return { ...plan, definitions: [], rest: [], kept: [...definitions, ...rest] };

  const [namespace] = ofKinds('Namespace');
  // A namespace takes along what a hub that still runs has stored again in its last moment.
  if (!namespace?.metadata.deletionTimestamp) rest.push(...(await findHubState(client)));
  if (namespace && !namespace.metadata.deletionTimestamp) {
    const why = await whyKeepNamespace(controlPlane, [...hubObjects, ...rest]);
    if (why) notes.push(`${describeObject(namespace)} stays, as ${why}`);
    else rest.push(namespace);
  }
  return { ...plan, definitions, rest, kept: [] };
}

/** A name in our API group is proof enough. */
function isOurs({ metadata: { name, labels } }: SetupObject): boolean {
  return labels?.[hubLabel.key] === hubLabel.value || name.endsWith(`.${group}`);
}

/** What `join`, `token` and the hub have stored, which has no label: tokens, keys, the CA, records and Leases. */
async function findHubState(client: ApiClient): Promise<SetupObject[]> {
  // The keys of the CA and the store stay on the server.
  const keyNames: string[] = [hub.ca, hub.storeKey];
  const [secrets, named, configMaps, leases] = await Promise.all([
    list(client, builtIn.secrets, { fieldSelector: keyNames.map((name) => `metadata.name!=${name}`).join() }),
    list(client, builtIn.secrets, { metadataOnly: true }),
    list(client, builtIn.configMaps),
    list(client, builtIn.leases),
  ]);
  const isEnrolment = ({ metadata, data }: Secret): boolean =>
    metadata.name.startsWith(hub.enrolment('')) && Boolean(data?.publicKey ?? data?.tokenHash);
  return [
    // Tokens go first, so that an interrupted purge leaves none that could enrol the members again.
    ...secrets.filter(({ type }) => type === reusableTokenType),
    ...secrets.filter(isEnrolment),
    ...named
      .filter(({ metadata }) => keyNames.includes(metadata.name))
      .map(({ metadata }) => ({ apiVersion: 'v1', kind: 'Secret', metadata })),
    ...configMaps.filter(({ metadata }) => metadata.name === hub.ca || metadata.name === hub.departures),
    ...leases.filter(({ metadata }) => metadata.annotations?.[`${group}/peer-address`]),
  ];
}

/** Deleting the hub's namespace deletes all that is in it, so it stays unless it is known to hold only `ours`. */
async function whyKeepNamespace(
  { client, timeoutMs }: ControlPlane,
  ours: KubeObject[],
): Promise<string | undefined> {
  using scope = new Scope().setDeadline(systemClock, timeoutMs, () => 'discovery gave no answer');
  const catalogue = await discover({ api: client, clock: systemClock, timeoutMs, signal: scope.signal });
  const failed = catalogue.failedGroups.find((group) => group !== queryGroup);
  if (failed !== undefined) return `the API ${failed} does not answer, and may have objects in it`;

  const uids = new Set(ours.map(({ metadata }) => metadata.uid));
  async function listOthers(resource: ApiResource): Promise<string[]> {
    return (await list(client, resource, { metadataOnly: true }))
      .filter(({ metadata }) => !uids.has(metadata.uid) && !isDerived(resource.kind, metadata))
      .map(({ metadata }) => `${resource.kind} ${metadata.name}`)
      .filter((object) => !automatic.includes(object));
  }
  const resources = catalogue.resources.filter(({ namespaced, kind }) => namespaced && kind !== 'Event');
  const others = [...new Set((await pLimit(concurrentLists).map(resources, listOthers)).flat())];
  if (others.length === 0) return undefined;
  const more = others.length > namedAtMost ? ` and ${others.length - namedAtMost} more` : '';
  return `it holds what init did not make: ${others.slice(0, namedAtMost).join(', ')}${more}`;
}

/** Whether the object is not stored (a pod's metrics), is being deleted, or was made by a controller from one of ours. */
function isDerived(kind: string, { uid, deletionTimestamp, labels, ownerReferences }: ObjectMeta): boolean {
  if (!uid || deletionTimestamp) return true;
  return labels?.[hubLabel.key] === hubLabel.value && (ownerReferences !== undefined || kind === 'Endpoints');
}

/** Lists a resource in the hub's namespace. The list is empty if the resource is not served, or can only be created. */
async function list<T extends KubeObject>(
  client: ApiClient,
  resource: ResourceRef<T>,
  options?: ListOptions,
): Promise<(T & TypeMeta)[]> {
  try {
    return (await client.resource(resource, hub.namespace).listAll(options)).items;
  } catch (error) {
    const { code, cause } = FedError.from(error);
    if (code === 'NotFound' || valueAt(cause, 'code') === 405) return [];
    throw error;
  }
}
