/** Reads several kinds through a filter. A kind that is forbidden or not remembered is named, and voids no other. */
import type { Remembered } from '../../shared/api/settings.ts';
import { parseDuration } from '../../shared/base/duration.ts';
import { FedError } from '../../shared/base/errors.ts';
import type { Answer } from '../../shared/fleet/answer.ts';
import type { ClusterCoverage, Coverage } from '../../shared/fleet/coverage.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import { listAt, textAt } from '../../shared/kube/live-object.ts';
import { filterPage } from '../../shared/member/filter.ts';
import type { ApiResource, ListFilter } from '../../shared/member/member.ts';
import { refuse } from '../cli/input.ts';
import { readPages } from './answer.ts';
import type { Targets } from './fleet/pins.ts';
import type { SelectedFleet } from './fleet/selected-fleet.ts';
import { buildQuery } from './query.ts';

export type ScanQuery = Pick<FleetQuery, 'namespace' | 'timeoutMs' | 'maxStaleMs'> & {
  filter: ListFilter;
} & Pick<Targets, 'only'>;

/** An object in which the filter found something. */
export interface Hit {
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

/** A cluster is missing only if no kind could be read. `items` counts the objects that were examined. */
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
  if (kinds.length === 0) refuse('none of the kinds has a namespace; leave out -n');
  const targets = kinds.map((kind) => ({ ...kind, names: [] }));
  const answer = await fleet.list({ ...query, targets, table: false, detail: 'object' }, onWaiting);
  const hits = takeHits(answer, query);
  const clusters = answer.clusters.map(({ coverage, gaps }): ScannedCluster => {
    const unread = gaps.unread?.map(({ target, ...why }) => ({
      resource: kinds[target]?.resource ?? '',
      ...why,
    }));
    return unread && coverage.state !== 'missing' ? { ...coverage, unread } : coverage;
  });
  const complete = clusters.length > 0 && clusters.every(({ state, unread }) => state === 'fresh' && !unread);
  return {
    hits,
    kinds: kinds.map(({ resource, fieldSelector }) =>
      fieldSelector ? `${resource}:${fieldSelector}` : resource,
    ),
    coverage: { complete, hidden: answer.hidden, clusters },
  };
}

/** Also sets each cluster's `items` to the number of objects that were examined. */
function takeHits(answer: Answer, { filter, namespace }: ScanQuery): Hit[] {
  for (const { coverage } of answer.clusters) coverage.items = 0;
  const pages = readPages(answer, (page, part, origin) => {
    const resource = page.more === undefined ? part.resource : part.more?.[page.more];
    if (!resource?.kind) throw new FedError('ProtocolError', 'its agent sent a list that was not asked for');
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
