/**
 * Reads several kinds through a filter. Each kind is a query of its own, because one query is all or nothing for a
 * cluster: a kind that is forbidden or not remembered would void the findings in all the others.
 */
import type { Remembered } from '../../shared/api/settings.ts';
import { parseDuration } from '../../shared/base/duration.ts';
import type { Answer } from '../../shared/fleet/answer.ts';
import type { ClusterCoverage, Coverage } from '../../shared/fleet/coverage.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import { listAt, textAt } from '../../shared/kube/live-object.ts';
import { filterPage } from '../../shared/member/filter.ts';
import type { ApiResource, ListFilter } from '../../shared/member/member.ts';
import { readPages } from './answer.ts';
import type { Targets } from './fleet/pins.ts';
import type { SelectedFleet } from './fleet/selected-fleet.ts';
import { buildQuery } from './query.ts';

export type ScanQuery = Pick<FleetQuery, 'namespace' | 'timeoutMs' | 'maxStaleMs'> & {
  filter: ListFilter;
} & Pick<Targets, 'only'>;

/** An object in which the filter found something. */
export interface Hit {
  /** The coverage of this kind in its cluster. */
  origin: ClusterCoverage;
  resource: ApiResource;
  namespace: string;
  name: string;
  uid: string;
  resourceVersion: string;
  createdAt: string;
  /** It comes from a member, so read it with `textAt`. */
  found: unknown[];
}

export interface Unread {
  resource: string;
  reason: ClusterCoverage['reason'];
  message: string | undefined;
}

/** A cluster is stale if any kind is, and missing if all are. `items` counts the objects that were examined. */
export interface ScannedCluster extends ClusterCoverage {
  /** The kinds that are missing from a cluster which is not. */
  unread?: Unread[];
}

export interface Scan {
  hits: Hit[];
  /** The kinds that were asked for, as `--remember` spells them. */
  kinds: string[];
  coverage: Omit<Coverage, 'clusters'> & { clusters: ScannedCluster[] };
}

/** Without `-n` a scan covers every namespace, whatever the kubeconfig says. */
export function buildScanQuery(
  flags: { namespace?: string; allNamespaces?: boolean; timeout: string; maxStale: string },
  filter: ListFilter,
): ScanQuery {
  const { timeoutMs } = buildQuery(flags, ['pods']);
  const namespace = flags.allNamespaces ? undefined : flags.namespace;
  return { filter, namespace, timeoutMs, maxStaleMs: parseDuration(flags.maxStale, '--max-stale') };
}

/** With a namespace these are not even asked for, since its user may have no right to them. */
const clusterScoped = /^(nodes?|no|namespaces?|ns|persistentvolumes?|pv)$/i;

export async function scanFleet(
  fleet: Pick<SelectedFleet, 'list'>,
  wanted: Remembered[],
  query: ScanQuery,
  onWaiting?: (clusters: string[]) => void,
): Promise<Scan> {
  const kinds = wanted.filter(({ resource }) => !query.namespace || !clusterScoped.test(resource));
  const waiting = kinds.map((): string[] => []);
  const answers = await Promise.all(
    kinds.map(async ({ resource, fieldSelector }, index) => {
      const targets = [{ resource, names: [] }];
      const asked = { ...query, targets, fieldSelector, table: false, detail: 'object' } as const;
      const answer = await fleet.list(asked, (clusters) => {
        waiting[index] = clusters;
        onWaiting?.([...new Set(waiting.flat())]);
      });
      waiting[index] = [];
      return { resource, answer, hits: takeHits(answer, query) };
    }),
  );
  return {
    hits: answers.flatMap(({ hits }) => hits),
    kinds: kinds.map(({ resource, fieldSelector }) =>
      fieldSelector ? `${resource}:${fieldSelector}` : resource,
    ),
    coverage: mergeCoverage(answers),
  };
}

/** Also sets each cluster's `items` to the number of objects that were examined. */
function takeHits(answer: Answer, { filter, namespace }: ScanQuery): Hit[] {
  for (const { coverage } of answer.clusters) coverage.items = 0;
  const pages = readPages(answer, (page, { resource }, origin) => {
    if (namespace && !resource.namespaced) return { origin, examined: 0, hits: [] };
    // The hub's clock stands in for that of a member whose agent does not filter.
    const { rows, examined } = filterPage(page, filter, Date.parse(origin.asOf ?? ''));
    const hits = rows.map((row): Hit => ({
      origin,
      resource,
      namespace: textAt(row.object.metadata, 'namespace'),
      name: textAt(row.object.metadata, 'name'),
      uid: textAt(row.object.metadata, 'uid'),
      resourceVersion: textAt(row.object.metadata, 'resourceVersion'),
      createdAt: textAt(row.object.metadata, 'creationTimestamp'),
      found: listAt(row, 'found'),
    }));
    return { origin, examined: Number(examined) || 0, hits };
  });
  return [...pages].flatMap(({ origin, examined, hits }) => {
    origin.items += examined;
    return hits;
  });
}

function mergeCoverage(answers: { resource: string; answer: Answer }[]): Scan['coverage'] {
  const kinds = answers.map(({ resource, answer: { clusters } }) => ({
    resource,
    byName: new Map(clusters.map(({ coverage }) => [coverage.name, coverage])),
    aliases: new Set(clusters.flatMap(({ coverage }) => coverage.aliases ?? [])),
  }));
  const names = [...new Set(kinds.flatMap(({ byName }) => [...byName.keys()]))].sort();
  const clusters = names.map((name) => {
    // An answer leaves out a cluster that is hidden, and a context that it has counted under another name.
    const reads = kinds
      .filter(({ aliases }) => !aliases.has(name))
      .map(({ resource, byName }) => ({ resource, coverage: byName.get(name) ?? forbidden(name) }));
    return mergeCluster(name, reads);
  });
  const selected = Math.max(0, ...answers.map(({ answer }) => answer.clusters.length + answer.hidden));
  const isWhole = ({ state, unread }: ScannedCluster): boolean => state === 'fresh' && !unread;
  return {
    complete: clusters.length > 0 && clusters.every(isWhole),
    hidden: Math.max(selected - clusters.length, 0),
    clusters,
  };
}

function forbidden(name: string): ClusterCoverage {
  const message =
    'you may not list them; choose a namespace with -n, or ask for a right from kubectl fed grant';
  return { name, state: 'missing', reason: 'Forbidden', message, items: 0 };
}

function mergeCluster(
  name: string,
  reads: { resource: string; coverage: ClusterCoverage }[],
): ScannedCluster {
  const all = reads.map(({ coverage }) => coverage);
  const [oldest] = all
    .filter(({ state }) => state === 'stale')
    .sort((a, b) => Date.parse(a.asOf ?? '') - Date.parse(b.asOf ?? ''));
  const fresh = all.filter(({ state }) => state === 'fresh');
  const usable = oldest ?? fresh.find(({ reason }) => !reason) ?? fresh[0];
  // An outage says more about a cluster than a kind that the user may not read there.
  if (!usable) return all.find(({ reason }) => reason !== 'Forbidden') ?? all[0] ?? forbidden(name);
  const unread = reads.flatMap(({ resource, coverage: { state, reason, message } }) =>
    state === 'missing' ? { resource, reason, message } : [],
  );
  const items = all.reduce((sum, coverage) => sum + coverage.items, 0);
  return { ...usable, items, ...(unread.length > 0 && { unread }) };
}
