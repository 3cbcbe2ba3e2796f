import { resourceNamesOf } from '../../../shared/member/resolve-resource.ts';
import { listClusters, type PluginRequest } from './plugin-endpoints.ts';

/** For shell completion: what the selected clusters that the caller may see served last. No member is asked. */
export async function listResources(request: PluginRequest): Promise<{ names: string[] }> {
  const { items } = await listClusters(request);
  const members = items.map(({ metadata }) => request.fleet.entries.get(metadata.name)?.member);
  return { names: resourceNamesOf(members.flatMap((member) => member?.knownCatalogue ?? [])) };
}
