import { processBudget } from '../../../shared/base/budget.ts';
import { FedError } from '../../../shared/base/errors.ts';
import type { FleetEvent } from '../../../shared/fleet/answer.ts';
import type { ClusterCoverage } from '../../../shared/fleet/coverage.ts';
import { readFleet } from '../../../shared/fleet/read-fleet.ts';
import type { Column } from '../../../shared/member/page.ts';
import { qualifiedName } from '../../../shared/member/resolve-resource.ts';
import { limitList } from '../limit-list.ts';
import { unknownMember } from '../unknown-member.ts';
import { collectWithin } from './collect-within.ts';
import { type FleetCall, type Subject, timeoutMs } from './fleet-call.ts';
import { demandOf, requireEnough, versionGap } from './freshness.ts';
import { checksumOf, Holdings, type Step, unsure } from './holdings.ts';
import { maxStaleMs, targetOf } from './last-known.ts';
import { copyOf, isNamespaces, mergeNamespace, namespaceColumns } from './merged-namespace.ts';
import { openPage } from './open-page.ts';
import { type FleetRow, type Layout, needsOf, renamed, unionOf, type View } from './view.ts';
import { describeGaps, describeHidden } from './warnings.ts';

export interface Gathered {
  clusters: ClusterCoverage[];
  /** What a client has once it has read the pages. */
  holdings: Holdings;
  layout: Layout;
  /** Opened one at a time. */
  pages(): AsyncGenerator<{ columns: Column[]; rows: FleetRow[] }, void, void>;
}

/** Reads a list, or one name, in every cluster, and warns of the gaps. Fails if they are too many for the request. */
export async function gather(
  call: FleetCall,
  subject: Subject,
  view: View,
  name?: string,
): Promise<Gathered> {
  const { resource, cluster: only, name: selected, ...selection } = subject;
  const demand = demandOf(call.context, { name: name ?? selected, cluster: only }, view.table);
  const { rights, clock, signal } = call;
  const joined = call.clusters();
  const members = (only === undefined ? [...joined.keys()] : [only]).map((cluster) => ({
    exact: only !== undefined,
    member: limitList(joined.get(cluster)?.member ?? unknownMember(cluster)),
  }));
  const query = {
    ...selection,
    ...needsOf(view, resource),
    targets: [targetOf(resource, name)],
    timeoutMs,
    maxStaleMs: demand.isLive ? 0 : maxStaleMs,
  };
  const versions = new Map<string, string | undefined>();
  // The pages stay in memory until the request ends.
  const answer = await collectWithin(processBudget.hold(call.account, signal), () =>
    notingVersions(readFleet({ members, query, gate: rights, clock, signal }), versions),
  );
  if (answer.clusters.length === 0) {
    const verb = name === undefined ? 'list' : 'get';
    const access = { verb, resource: qualifiedName(resource), namespace: subject.namespace } as const;
    throw new FedError('Forbidden', rights.refusal('', access));
  }

  const holdings = new Holdings();
  const layouts = new Map<string, Column[]>();
  // Half a list never counts, so every page is opened once before the answer starts.
  for (const cluster of answer.clusters) {
    const { name: from, reason, state, asOf } = cluster.coverage;
    const isStale = state === 'stale';
    const entry = joined.get(from);
    try {
      const gap = reason === 'NotServed' && entry && versionGap(entry.member, resource);
      if (gap) throw gap;
      const steps: Step[] = [];
      let checksum = 0;
      for (const bytes of cluster.parts.flatMap((part) => part.pages)) {
        const { columns = [], rows } = await openPage(bytes);
        signal.throwIfAborted();
        layouts.set(JSON.stringify(columns), columns);
        checksum += checksumOf(rows);
        for (const { object } of isNamespaces(resource) ? rows : [])
          steps.push({
            cluster: from,
            namespace: object.metadata.name,
            copy: copyOf(object, isStale ? asOf : undefined),
          });
      }
      // Stale objects are replaced by a new list when their cluster is back, so no version continues them.
      const at = (!isStale && versions.get(from)) || unsure;
      if (cluster.parts.length > 0)
        steps.push({ cluster: from, position: { uid: entry?.uid, at, checksum, isStale } });
      for (const step of steps) holdings.apply(step);
    } catch (error) {
      signal.throwIfAborted();
      const { code, message } = FedError.from(error);
      const why = code === 'TooLarge' ? code : 'APIError';
      cluster.coverage = { name: from, state: 'missing', reason: why, message, items: 0 };
      cluster.parts = [];
    }
  }
  const clusters = answer.clusters.map(({ coverage }) => coverage);
  call.warn([...describeGaps(clusters), ...describeHidden(answer.hidden)]);
  requireEnough(clusters, demand);

  async function* pages(): ReturnType<Gathered['pages']> {
    if (isNamespaces(resource)) {
      const sorted = [...holdings.namespaces].sort(([a], [b]) => (a < b ? -1 : 1));
      const rows = sorted.map(([namespace, copies]) => mergeNamespace(namespace, copies));
      return yield { columns: namespaceColumns, rows };
    }
    for (const { coverage, parts } of answer.clusters) {
      for (const bytes of parts.flatMap((part) => part.pages)) {
        const { columns = [], rows } = await openPage(bytes);
        yield { columns, rows: rows.map((row) => renamed(row, coverage)) };
      }
    }
  }
  const columns = isNamespaces(resource) ? namespaceColumns : unionOf([...layouts.values()]);
  const hasStale = clusters.some(({ state, items }) => state === 'stale' && items > 0);
  return { clusters, holdings, layout: { columns, hasStale }, pages };
}

async function* notingVersions(
  events: AsyncIterable<FleetEvent>,
  versions: Map<string, string | undefined>,
): AsyncGenerator<FleetEvent> {
  for await (const event of events) {
    if (event.type === 'page') versions.set(event.cluster, event.resourceVersion);
    yield event;
  }
}
