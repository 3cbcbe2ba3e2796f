import { FedError } from '../../../shared/fed-error.ts';
import { collectAnswer } from '../../../shared/fleet/collect-answer.ts';
import type { ClusterCoverage } from '../../../shared/fleet/coverage.ts';
import type { FleetEvent } from '../../../shared/fleet/fleet-event.ts';
import { readFleet } from '../../../shared/fleet/read-fleet.ts';
import type { Member } from '../../../shared/member/member.ts';
import type { Column } from '../../../shared/member/page.ts';
import { qualifiedName } from '../../../shared/member/resolve-resource.ts';
import { unknownMember } from '../unknown-member.ts';
import { type FleetCall, type Subject, timeoutMs } from './fleet-call.ts';
import { Holdings, type Step, unsure } from './holdings.ts';
import { limitList } from '../limit-list.ts';
import { copyOf, isNamespaces, mergeNamespace, namespaceColumns } from './merged-namespace.ts';
import { openPage } from './open-page.ts';
import { type FleetRow, needsOf, renamed, unionOf, type View } from './view.ts';
import { describeGaps } from './warnings.ts';

/** As the plugin's `--max-stale`. */
const maxStaleMs = 24 * 3_600_000;

export interface Gathered {
  clusters: ClusterCoverage[];
  /** What a client has once it has read the pages. */
  holdings: Holdings;
  columns: Column[];
  /** Opened one at a time. */
  pages(): AsyncGenerator<{ columns: Column[]; rows: FleetRow[] }, void, void>;
}

/** Reads a list, or one name, in every cluster, and warns of the gaps. Fails if no cluster has an answer. */
export async function gather(
  call: FleetCall,
  subject: Subject,
  view: View,
  name?: string,
): Promise<Gathered> {
  const { resource, cluster: only, ...selection } = subject;
  const { rights, clock, signal } = call;
  const joined = call.clusters();
  const members = (only === undefined ? [...joined.keys()] : [only]).map((cluster) => ({
    exact: only !== undefined,
    member: limitList(joined.get(cluster)?.member ?? unknownMember(cluster)),
  }));
  const target = {
    resource: `${resource.plural}.${resource.version}.${resource.group}`,
    names: name === undefined ? [] : [name],
  };
  const query = { ...selection, ...needsOf(view, resource), targets: [target], timeoutMs, maxStaleMs };
  const versions = new Map<string, string | undefined>();
  const answer = await collectAnswer(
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
    const { name: from, reason } = cluster.coverage;
    const entry = joined.get(from);
    try {
      if (reason === 'NotServed' && entry) refuseOtherVersion(entry.member, subject);
      const steps: Step[] = [];
      for (const bytes of cluster.parts.flatMap((part) => part.pages)) {
        const { columns = [], rows } = await openPage(bytes);
        signal.throwIfAborted();
        layouts.set(JSON.stringify(columns), columns);
        for (const { object } of isNamespaces(resource) ? rows : [])
          steps.push({ cluster: from, namespace: object.metadata.name, copy: copyOf(object) });
      }
      if (cluster.parts.length > 0)
        steps.push({ cluster: from, position: { uid: entry?.uid, at: versions.get(from) ?? unsure } });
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
  call.warn(describeGaps(clusters));
  requireEnough(clusters, call.strict);

  async function* pages(): ReturnType<Gathered['pages']> {
    if (isNamespaces(resource)) {
      const stale = clusters.filter(({ state }) => state === 'stale');
      const sorted = [...holdings.namespaces].sort(([a], [b]) => (a < b ? -1 : 1));
      const rows = sorted.map(([namespace, copies]) => mergeNamespace(namespace, copies, stale));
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
  return { clusters, holdings, columns, pages };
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

/** Such a cluster may well hold objects, so "not served" would shrink the answer silently. */
function refuseOtherVersion({ knownCatalogue }: Member, { resource }: Subject): void {
  const what = qualifiedName(resource);
  const other = knownCatalogue?.resources.find((served) => qualifiedName(served) === what);
  if (!other) return;
  throw new FedError(
    'APIError',
    `it serves ${what} in ${other.version}, not ${resource.version}; kubectl fed get reads each cluster's own version`,
  );
}

function requireEnough(clusters: ClusterCoverage[], strict: boolean): void {
  const missing = clusters.filter(({ state }) => state === 'missing');
  const [first] = missing;
  const isEmpty = missing.length === clusters.length;
  if (!first || !(isEmpty || strict)) return;
  const others = missing.length > 1 ? ` (and ${missing.length - 1} more are missing)` : '';
  const message = `${describeGaps([first]).join('')}${others}`;
  if (!isEmpty) throw new FedError('Unavailable', `${message}; the context "fleet" answers without it`);
  // Trying again would not help with these, and clients do that on 503.
  const refusal = (['Forbidden', 'BadRequest', 'UnknownCluster'] as const).find((code) =>
    missing.every(({ reason }) => reason === code),
  );
  throw new FedError(refusal === 'UnknownCluster' ? 'NotFound' : (refusal ?? 'Unavailable'), message);
}
