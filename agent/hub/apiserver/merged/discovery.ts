import { FedError } from '../../../../shared/base/errors.ts';
import { Scope } from '../../../../shared/base/runtime.ts';
import { type ClusterCoverage, missingCluster } from '../../../../shared/fleet/coverage.ts';
import { apiVersionOf } from '../../../../shared/kube/objects.ts';
import type { ApiResource, Member } from '../../../../shared/member/member.ts';
import { describeGaps } from './freshness.ts';
import { discoveryTimeoutMs, type MergedRequest } from './request.ts';

const verbs = ['get', 'list', 'watch'];

export const aggregatedType = 'application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList';

/** Returns what these members served when last asked, in their order of preference. */
export function unionOfCatalogues(members: Member[]): ApiResource[] {
  const union = new Map<string, ApiResource>();
  for (const { resources } of new Set(members.flatMap((member) => member.knownCatalogue ?? []))) {
    for (const resource of resources) {
      const key = `${apiVersionOf(resource)}/${resource.plural}`;
      if (!union.has(key)) union.set(key, resource);
    }
  }
  return [...union.values()];
}

/** Returns the clusters that the caller may see, and fails if there is none. */
export async function visibleMembers(call: MergedRequest): Promise<Member[]> {
  const all = [...call.clusters().values()].map(({ member }) => member);
  if (all.length === 0)
    throw new FedError('Unavailable', 'no cluster has joined the fleet; add one with: kubectl fed join NAME');
  const seen = await Promise.all(all.map(({ name }) => call.rights.maySee(name)));
  const members = all.filter((_, index) => seen[index]);
  if (members.length === 0) throw new FedError('Forbidden', call.rights.visibilityRefusal());
  return members;
}

/** Returns the resources of the clusters that the caller may see. With `refresh` they are asked, so a new CRD shows. */
export async function visibleResources(call: MergedRequest, refresh: boolean): Promise<ApiResource[]> {
  const members = await visibleMembers(call);
  const describe = (): string => 'its APIs are not known yet';
  using scope = new Scope(call.signal).setDeadline(call.clock, discoveryTimeoutMs, describe);
  const unknown: ClusterCoverage[] = [];
  const ask = (member: Member): Promise<unknown> =>
    member.catalogue(discoveryTimeoutMs, scope.signal).catch((cause: unknown) => {
      if (!member.knownCatalogue) unknown.push(missingCluster(member.name, FedError.from(cause)));
    });
  if (refresh) await Promise.all(members.map(ask));
  call.warn(describeGaps(unknown));
  const resources = unionOfCatalogues(members);
  // Clients would cache an empty answer for hours.
  if (resources.length === 0)
    throw new FedError('Unavailable', 'no cluster has told the hub its APIs yet; see: kubectl fed clusters');
  return resources;
}

function groupsOf(resources: ApiResource[]): { name: string; versions: string[] }[] {
  return [...new Set(resources.map(({ group }) => group))].map((name) => ({
    name,
    versions: [...new Set(resources.filter(({ group }) => group === name).map(({ version }) => version))],
  }));
}

/** Describes `/api` or `/apis` in one answer, which spares a client a request and a rights check for each group. */
export function aggregatedDiscovery(resources: ApiResource[], isCore: boolean): object {
  const items = groupsOf(resources)
    .filter(({ name }) => (name === '') === isCore)
    .map(({ name: group, versions }) => ({
      metadata: { name: group },
      versions: versions.map((version) => ({
        version,
        freshness: 'Current',
        resources: resources
          .filter((resource) => resource.group === group && resource.version === version)
          .map(({ plural, singular, kind, namespaced, shortNames, categories }) => ({
            resource: plural,
            singularResource: singular,
            responseKind: { group, version, kind },
            scope: namespaced ? 'Namespaced' : 'Cluster',
            verbs,
            shortNames,
            categories,
          })),
      })),
    }));
  return { kind: 'APIGroupDiscoveryList', apiVersion: 'apidiscovery.k8s.io/v2', metadata: {}, items };
}

/** Returns the document at `/api[/VERSION]` or `/apis[/GROUP[/VERSION]]`, if there is one. */
export function plainDiscovery(resources: ApiResource[], [root, ...rest]: string[]): object | undefined {
  const groups = groupsOf(resources).map(({ name, versions: names }) => {
    const versions = names.map((version) => ({
      version,
      groupVersion: apiVersionOf({ group: name, version }),
    }));
    return { name, versions, preferredVersion: versions[0] };
  });
  const [group, version] = root === 'api' ? ['', ...rest] : rest;
  if (group === undefined)
    return { kind: 'APIGroupList', apiVersion: 'v1', groups: groups.filter(({ name }) => name !== '') };
  const found = groups.find(({ name }) => name === group);
  if (!found) return undefined;
  if (version === undefined) {
    if (group !== '') return { kind: 'APIGroup', apiVersion: 'v1', ...found };
    const versions = found.versions.map((served) => served.version);
    return { kind: 'APIVersions', versions, serverAddressByClientCIDRs: [] };
  }
  const served = resources
    .filter((resource) => resource.group === group && resource.version === version)
    .map(({ plural, singular, kind, namespaced, shortNames, categories }) => ({
      name: plural,
      singularName: singular,
      kind,
      namespaced,
      verbs,
      shortNames,
      categories,
    }));
  if (served.length === 0) return undefined;
  const groupVersion = apiVersionOf({ group, version });
  return { kind: 'APIResourceList', apiVersion: 'v1', groupVersion, resources: served };
}
