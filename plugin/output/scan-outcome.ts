import type { Covered, Finding } from '../cli/results.ts';
import type { Scan, ScannedCluster } from '../client/scan.ts';
import { groupBy } from './coverage.ts';
import { countOf, listClusters } from './text.ts';

const tryNamespace = 'choose a namespace with -n, or ask an administrator for kubectl fed grant';

/**
 * What a scan covered, and why it may have missed something. `nothing` says that nothing was found, such as `No
 * problems found`, and is given only then.
 */
export function outcomeOfScan(
  { coverage: { clusters, hidden, complete } }: Scan,
  { namespace, nothing }: { namespace: string | undefined; nothing: string | undefined },
): { coverage: Covered; findings: Finding[] } {
  const howToAllow = namespace === undefined ? tryNamespace : undefined;
  const coverage: Covered = { clusters, hidden, action: 'read', howToAllow };
  const findings = describeUnread(clusters);
  if (nothing === undefined) return { coverage, findings };

  const examined = clusters.reduce((sum, { items }) => sum + items, 0);
  const where = namespace === undefined ? '' : ` in namespace "${namespace}"`;
  if (examined === 0) {
    // An API server lists a namespace that does not exist as an empty one.
    const next = namespace === undefined ? '' : '; check the name against: kubectl fed get namespaces';
    const message = `no object was found${where}, so nothing was examined${next}`;
    return { coverage, findings: [...findings, { kind: 'unproven', message }] };
  }
  const isWhole = complete && hidden === 0;
  const read = clusters.filter(({ state }) => state !== 'missing').length;
  const scope = isWhole ? '' : ' that could be read';
  const message = `${nothing}${where} among the ${countOf(examined, 'object')}${scope} in ${countOf(read, 'cluster')}.`;
  findings.unshift({ kind: 'info', message });
  return { coverage, findings: isWhole ? findings : [...findings, { kind: 'unproven' }] };
}

/** Clusters that lack the same kinds for the same reason share a line. */
function describeUnread(clusters: ScannedCluster[]): Finding[] {
  const gaps = clusters.flatMap((cluster) =>
    groupBy(cluster.unread ?? [], ({ reason }) => reason).map((unread) => {
      const [{ reason, message }] = unread;
      // The outage itself has a line of its own.
      const isOutage = cluster.state === 'stale' && reason === 'NotRemembered';
      const kinds = unread.map(({ resource }) => resource).join(', ');
      return { name: cluster.name, kinds, why: isOutage ? 'no last-known rows' : reason, isOutage, message };
    }),
  );
  return groupBy(gaps, ({ kinds, why }) => `${kinds} ${why}`).map((group) => {
    const [{ kinds, why, isOutage, message }] = group;
    const names = listClusters(group.map(({ name }) => name));
    const detail = isOutage || !message ? '' : `: ${message}`;
    return { kind: 'unproven', message: `could not read ${kinds} in ${names} (${why})${detail}` };
  });
}
