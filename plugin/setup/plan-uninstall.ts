import { type ClusterProfile, isOurProfile, profilesPath } from '../../shared/api/cluster-profile.ts';
import { group, hub, memberClustersPath } from '../../shared/api/names.ts';
import { placementsPath } from '../../shared/api/placement.ts';
import { FedError } from '../../shared/fed-error.ts';
import type { ApiClient } from '../../shared/kube/api-client.ts';
import { type DataObject, dataPath, type KubeList, type KubeObject } from '../../shared/kube/objects.ts';
import type { ControlPlane } from '../control-plane.ts';
import { listMetadata } from './list-metadata.ts';
import { hubLabel, type Manifest } from './manifest.ts';
import { renderHub } from './render-hub.ts';
import { whyKeepNamespace } from './why-keep-namespace.ts';
import { pathOf } from './write-objects.ts';

const initLabel = `init's label ${hubLabel.key}=${hubLabel.value}`;

export interface UninstallPlan {
  /** In the order to delete them, and as they are stored. */
  hubObjects: Manifest[];
  /** These two are empty without `--purge`. The rest goes once the definitions are gone. */
  definitions: Manifest[];
  rest: Manifest[];
  /** What only `--purge` would delete. */
  kept: Manifest[];
  members: string[];
  placements: number;
  notes: string[];
}

/** Reads what there is to remove, and changes nothing. */
export async function planUninstall(controlPlane: ControlPlane, purge: boolean): Promise<UninstallPlan> {
  const { client } = controlPlane;
  // Any image, so that the manifests of a hub in the cluster are among them.
  const { base, apiService, agentsService, deployment } = renderHub({ image: hub.name });
  const [found, profiles, clusters, placements] = await Promise.all([
    Promise.all([apiService, ...base].map((manifest) => client.find<Manifest>(pathOf(manifest)))),
    list<ClusterProfile>(client, profilesPath),
    listMetadata(client, memberClustersPath),
    listMetadata(client, placementsPath),
  ]);
  const stored = found.filter((object) => object !== undefined);
  const ours = stored.filter(isOurs);
  const foreign = stored.filter((object) => !isOurs(object));
  if (foreign.some((object) => pathOf(object) === pathOf(deployment))) {
    throw new FedError(
      'Conflict',
      `nothing is removed, as the hub would keep running: ${describeObject(deployment)} lacks ${initLabel}; delete it yourself, and repeat this`,
    );
  }
  const ofKinds = (...kinds: string[]): Manifest[] =>
    kinds.flatMap((wanted) => ours.filter(({ kind }) => kind === wanted));
  const isForAgents = (object: Manifest): boolean => pathOf(object) === pathOf(agentsService);

  const hubObjects = [
    // A dead one stalls namespace deletion in the whole control plane.
    ...ofKinds('APIService'),
    // Without rights, a hub that still runs can store no decision, and so changes nothing in a member.
    ...ofKinds('ClusterRoleBinding', 'RoleBinding', 'ClusterRole', 'Role'),
    ...ofKinds('Deployment', 'PodDisruptionBudget', 'Service').filter((object) => !isForAgents(object)),
    // They would go on saying that their clusters are healthy.
    ...profiles.filter((profile) => isOurProfile(profile) && !profile.metadata.deletionTimestamp),
  ];
  // Placements first: once their CRD is on its way out, no cluster that leaves can cause a move.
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
  const members = clusters.map(({ name }) => name);
  const plan = { hubObjects, members, placements: placements.length, notes };
  if (!purge) return { ...plan, definitions: [], rest: [], kept: [...definitions, ...rest] };

  rest.push(...(await findHubState(client)));
  const [namespace] = ofKinds('Namespace');
  if (namespace && !namespace.metadata.deletionTimestamp) {
    const why = await whyKeepNamespace(controlPlane, [...hubObjects, ...rest]);
    if (why) notes.push(`${describeObject(namespace)} stays, as ${why}`);
    else rest.push(namespace);
  }
  return { ...plan, definitions, rest, kept: [] };
}

export function describeObject({ kind, metadata: { namespace, name } }: Manifest): string {
  return `${kind} ${namespace ? `${namespace}/` : ''}${name}`;
}

/** A name in our API group is proof enough. */
function isOurs({ metadata: { name, labels } }: Manifest): boolean {
  return labels?.[hubLabel.key] === hubLabel.value || name.endsWith(`.${group}`);
}

/** What `join` and the hub have stored, which has no label: the members' keys, the CA and the replicas' Leases. */
async function findHubState(client: ApiClient): Promise<Manifest[]> {
  // The CA's key stays on the server.
  const secretsWhere = (relation: string): string =>
    `${dataPath('secrets', hub.namespace)}?fieldSelector=${encodeURIComponent(`metadata.name${relation}${hub.ca}`)}`;
  const [secrets, [authority], configMaps, leases] = await Promise.all([
    list<DataObject>(client, secretsWhere('!=')),
    listMetadata(client, secretsWhere('=')),
    list(client, dataPath('configmaps', hub.namespace)),
    list(client, `/apis/coordination.k8s.io/v1/namespaces/${hub.namespace}/leases`),
  ]);
  const isEnrolment = ({ metadata, data }: DataObject): boolean =>
    metadata.name.startsWith(hub.enrolment('')) && Boolean(data?.publicKey ?? data?.tokenHash);
  return [
    ...secrets.filter(isEnrolment),
    ...(authority ? [{ apiVersion: 'v1', kind: 'Secret', metadata: authority }] : []),
    ...configMaps.filter(({ metadata }) => metadata.name === hub.ca),
    ...leases.filter(({ metadata }) => metadata.annotations?.[`${group}/peer-address`]),
  ];
}

/** Empty if the resource is not served. The items of a built-in list lack their type, so they are given it. */
async function list<T extends KubeObject>(client: ApiClient, path: string): Promise<(T & Manifest)[]> {
  const found = await client.find<KubeList<T> & { apiVersion: string; kind: string }>(path);
  if (!found) return [];
  const type = { apiVersion: found.apiVersion, kind: found.kind.replace(/List$/, '') };
  return found.items.map((item) => ({ ...item, ...type }));
}
