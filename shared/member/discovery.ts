import { json } from 'node:stream/consumers';
import { FedError, hasCode } from '../base/errors.ts';
import { type APIResource, groupVersionPath } from '../kube/objects.ts';
import { type ApiResource, apiResourceSchema, type Catalogue } from './member.ts';
import { getWithRetry, type Reader } from './reader.ts';

interface AggregatedGroup {
  metadata: { name?: string };
  versions?: { version: string; freshness?: string; resources?: AggregatedResource[] }[];
}

interface AggregatedResource extends Pick<APIResource, 'shortNames' | 'categories'> {
  resource: string;
  singularResource?: string;
  scope: string;
  responseKind?: { kind?: string };
}

/** A resource as the discovery of a single group lists it. */
type Entry = Partial<APIResource> & Pick<APIResource, 'name' | 'kind' | 'namespaced'>;

type Root =
  | { kind: 'APIGroupDiscoveryList'; items: AggregatedGroup[] | null }
  | { kind: 'APIVersions'; versions: string[] }
  | { kind: 'APIGroupList'; groups: { name: string; versions: { version: string }[] }[] };

/** One version of one group. Without entries, its discovery failed. */
interface GroupVersion {
  group: string;
  version: string;
  entries?: Entry[];
}

const accept = ['v2', 'v2beta1']
  .map((version) => `application/json;g=apidiscovery.k8s.io;v=${version};as=APIGroupDiscoveryList`)
  .concat('application/json')
  .join();

/** Reads what an API server serves: in two requests from Kubernetes 1.27, and in one for each group before. */
export async function discover(reader: Reader): Promise<Catalogue> {
  const versions = (await Promise.all(['/api', '/apis'].map((path) => readRoot(reader, path)))).flat();
  return {
    // This drops subresources, and parents that are listed only for their subresources and so have no kind.
    resources: versions
      .flatMap(resourcesOf)
      .filter((resource) => resource.kind !== '' && apiResourceSchema.safeParse(resource).success),
    failedGroups: [...new Set(versions.filter(({ entries }) => !entries).map(({ group }) => group))],
  };
}

async function read<T>(reader: Reader, path: string): Promise<T> {
  try {
    return (await json((await getWithRetry(reader, { path, headers: { accept } })).body)) as T;
  } catch (error) {
    if (error instanceof FedError && error.code !== 'NotFound') throw error;
    throw notDiscovery(path);
  }
}

function notDiscovery(path: string): FedError {
  return new FedError('DiscoveryFailed', `its answer for ${path} is not Kubernetes discovery`);
}

async function readRoot(reader: Reader, path: string): Promise<GroupVersion[]> {
  const root = await read<Root | null>(reader, path);
  switch (root?.kind) {
    case 'APIGroupDiscoveryList':
      return (root.items ?? []).flatMap(fromAggregated);
    case 'APIVersions':
      return Promise.all(root.versions.map((version) => readGroupVersion(reader, '', version)));
    case 'APIGroupList':
      return Promise.all(
        root.groups.flatMap(({ name, versions }) =>
          versions.map(({ version }) => readGroupVersion(reader, name, version)),
        ),
      );
    default:
      throw notDiscovery(path);
  }
}

function fromAggregated({ metadata: { name: group = '' }, versions = [] }: AggregatedGroup): GroupVersion[] {
  return versions.map(({ version, freshness, resources = [] }) => {
    if (freshness === 'Stale') return { group, version };
    const entries = resources.map((entry) => ({
      ...entry,
      name: entry.resource,
      singularName: entry.singularResource,
      kind: entry.responseKind?.kind ?? '',
      namespaced: entry.scope === 'Namespaced',
    }));
    return { group, version, entries };
  });
}

async function readGroupVersion(reader: Reader, group: string, version: string): Promise<GroupVersion> {
  try {
    const path = groupVersionPath({ group, version });
    const { resources } = await read<{ resources: Entry[] | null }>(reader, path);
    return { group, version, entries: resources ?? [] };
  } catch (error) {
    if (hasCode(error, 'Unavailable', 'APIError', 'Forbidden', 'DiscoveryFailed')) return { group, version };
    throw error;
  }
}

function resourcesOf({ group, version, entries = [] }: GroupVersion): ApiResource[] {
  return entries.map(({ name: plural, singularName, kind, namespaced, shortNames = [], categories = [] }) => {
    return { group, version, plural, singular: singularName ?? '', kind, namespaced, shortNames, categories };
  });
}
