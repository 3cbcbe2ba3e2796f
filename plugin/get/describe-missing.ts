import type { ClusterCoverage } from '../../shared/fleet/coverage.ts';

/** With more different messages than this for one reason, the lines would push the answer off the screen. */
const maxLinesPerReason = 3;

/** Names every missing cluster with its reason. Those that are missing for one reason share a line. */
export function describeMissing(missing: ClusterCoverage[]): string[] {
  return groupBy(missing, ({ reason }) => reason).flatMap((sameReason) => {
    const groups = groupBy(sameReason, ({ message }) => message);
    if (groups.length <= maxLinesPerReason) return groups.map((group) => line(group, group[0].message));
    const [{ name, message }] = sameReason;
    return line(sameReason, `${name}: ${message} (-o json has each cluster's message)`);
  });
}

type Group = [ClusterCoverage, ...ClusterCoverage[]];

function line(group: Group, message: string | undefined): string {
  const subject = `${group.map(({ name }) => name).join(', ')} ${group.length > 1 ? 'are' : 'is'}`;
  return `warning: ${subject} missing (${group[0].reason})${message ? `: ${message}` : ''}`;
}

function groupBy(clusters: ClusterCoverage[], keyOf: (cluster: ClusterCoverage) => unknown): Group[] {
  const groups = new Map<unknown, Group>();
  for (const cluster of clusters) {
    const group = groups.get(keyOf(cluster));
    if (group) group.push(cluster);
    else groups.set(keyOf(cluster), [cluster]);
  }
  return [...groups.values()];
}
