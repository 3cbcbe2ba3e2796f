import type { Check } from '../../../shared/api/checks.ts';
import { formatAge } from '../../../shared/base/duration.ts';
import {
  type ClusterDiagnosis,
  explain,
  headline,
  isFailure,
  rootCauses,
} from '../../../shared/diagnose/diagnosis.ts';
import { countOf } from '../../output/text.ts';

/** A group names this many clusters. `-o json` has them all. */
const maxNames = 12;

interface Group {
  cause: Check;
  clusters: ClusterDiagnosis[];
}

/** Many clusters' root causes, each told once: failures first, and among them the widest. */
export function renderGroups(clusters: ClusterDiagnosis[]): string[] {
  const groups = new Map<string, Group>();
  for (const cluster of clusters) {
    for (const cause of rootCauses(cluster.checks)) {
      const key = headline(cause);
      const group = groups.get(key) ?? { cause, clusters: [] };
      group.clusters.push(cluster);
      groups.set(key, group);
    }
  }
  const sorted = [...groups.values()].sort(
    (a, b) =>
      Number(isFailure(b.cause)) - Number(isFailure(a.cause)) || b.clusters.length - a.clusters.length,
  );
  const broken = clusters.filter(({ checks }) => checks.some(isFailure)).length;
  const sound = clusters.filter(({ checks }) => rootCauses(checks).length === 0).length;
  const counts = `${broken} broken, ${clusters.length - broken - sound} with warnings, ${sound} with no fault`;
  const more = groups.size > 0 ? ' For every check of one: kubectl fed diagnose NAME' : '';
  return [...sorted.flatMap(renderGroup), `${countOf(clusters.length, 'cluster')}: ${counts}.${more}`];
}

function renderGroup(group: Group): string[] {
  const { cause, clusters } = group;
  const names = clusters.slice(0, maxNames).map(({ name }) => name);
  const rest = clusters.length > maxNames ? `, and ${clusters.length - maxNames} more` : '';
  const example = clusters.length > 1 ? { ...cause, message: `${cause.message} (in ${names[0]})` } : cause;
  return [headline(cause), `  ${summarize(group)}: ${names.join(', ')}${rest}`, ...explain(example), ''];
}

/** Clusters that fell together point to something that they share. */
function summarize({ cause, clusters }: Group): string {
  const count = countOf(clusters.length, 'cluster');
  const [state, ...otherStates] = new Set(clusters.map((cluster) => cluster.state));
  const times = clusters.flatMap(({ since }) => (since ? Date.parse(since) : []));
  if (!isFailure(cause) || times.length < 2 || otherStates.length > 0 || state === 'Ready') return count;
  const within = `within ${formatAge(Math.max(Math.max(...times) - Math.min(...times), 1000))}`;
  if (state !== 'TunnelDown' || cause.hop !== 'tunnel') return `${count} became ${state} ${within}`;
  const beating = clusters.every(({ checks }) =>
    checks.some(({ id, status }) => id === 'heartbeat' && status === 'pass'),
  );
  return `${count} lost their tunnels ${within}${beating ? ', heartbeats alive' : ''}`;
}
