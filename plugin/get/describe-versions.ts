import type { ClusterAnswer } from '../../shared/fleet/collect-answer.ts';
import { qualifiedName } from '../../shared/member/resolve-resource.ts';

/** Says when one name was read as different APIs, since a field or a column may then differ or be lacking. */
export function describeVersions(clusters: ClusterAnswer[]): string[] {
  const readings = new Map<string, Map<string, Set<string>>>();
  for (const { coverage, parts } of clusters) {
    for (const { target, resource } of parts) {
      const { plural, version, group } = resource;
      const key = `${target} ${plural}`;
      const apis = readings.get(key) ?? new Map<string, Set<string>>();
      const api = qualifiedName({ plural: `${plural}.${version}`, group });
      readings.set(key, apis.set(api, (apis.get(api) ?? new Set<string>()).add(coverage.name)));
    }
  }
  return [...readings.values()].flatMap((apis) => {
    const uses = [...apis].map(([api, names]) => ({ text: `${api} in ${[...names].join(', ')}`, names }));
    // A category may hold two resources of one name in every cluster, which is no difference.
    const all = new Set(uses.flatMap(({ names }) => [...names]));
    if (uses.every(({ names }) => names.size === all.size)) return [];
    return `read ${uses.map(({ text }) => text).join(' and ')}, so fields may differ; to read one API, give its full name`;
  });
}
