/** Turns `--for`, `--types` and `--since` into a query, and a test for what an API server cannot select by. */
import { parseDuration } from '../../../shared/base/duration.ts';
import { FedError } from '../../../shared/base/errors.ts';
import type { FleetQuery } from '../../../shared/fleet/query.ts';
import { textAt } from '../../../shared/kube/live-object.ts';
import type { KubeObject } from '../../../shared/kube/objects.ts';
import { escapeFieldValue } from '../../../shared/kube/selectors.ts';
import type { ApiResource } from '../../../shared/member/member.ts';
import { refuse, refuseEmpty } from '../../cli/input.ts';
import { pinnedClusters, type Targets } from '../../client/fleet/pins.ts';
import type { SelectedFleet } from '../../client/fleet/selected-fleet.ts';
import { buildQuery, readStaleness, settleNames } from '../../client/query.ts';
import type { EventsFlags } from './command.ts';
import { lastSeen } from './timeline.ts';

export interface EventFilter {
  query: FleetQuery & Targets;
  /** The one type that is asked for, if not all are. */
  type?: string;
  subject?: Subject;
  isAbout: (event: KubeObject) => boolean;
  isRecent: (event: KubeObject) => boolean;
}

/** The object of `--for`. It need not exist, since its events outlive it. */
interface Subject {
  typed: string;
  name: string;
  clusters: string[] | undefined;
  /** What the type stands for. It is empty if no cluster could say. */
  resources: ApiResource[];
  /** No cluster that answered has it. */
  isAbsent: boolean;
}

/** Refuses bad flags at once. The function that it returns asks the fleet what `--for` means. */
export function readFilter(flags: EventsFlags): (fleet: SelectedFleet) => Promise<EventFilter> {
  refuseEmpty({ types: flags.types });
  const types = new Set(flags.types?.map(readType));
  const [type] = types.size === 1 ? types : [];
  const sinceMs = flags.since === undefined ? Infinity : parseDuration(flags.since, '--since');
  if (sinceMs === 0) refuse('--since: no event is that new; give a time such as 15m, or leave it out');
  if (flags.for !== undefined && !/^[^@]+\/./.test(flags.for))
    refuse(`--for: "${flags.for}" names no object; write it like pod/web-0`);
  const staleness = readStaleness(flags, true);
  const named = flags.for && { ...buildQuery(flags, [flags.for]), ...staleness };
  const events = { ...buildQuery(flags, ['events']), ...staleness, table: false, detail: 'object' } as const;

  return async (fleet) => {
    let namespace = flags.allNamespaces ? undefined : fleet.namespace;
    const subject = named
      ? await findSubject(fleet, { ...named, namespace, table: false, detail: 'identity' })
      : undefined;
    const resources = subject?.resources ?? [];
    // Kubernetes records the events of a node, and of anything else without a namespace, in `default`.
    if (namespace && resources[0]?.namespaced === false) namespace = 'default';
    const terms = [
      type && `type=${type}`,
      subject && `involvedObject.name=${escapeFieldValue(subject.name)}`,
    ];
    const fieldSelector = terms.filter(Boolean).join() || undefined;
    const from = Date.now() - sinceMs;
    return {
      query: { ...events, namespace, fieldSelector, only: subject?.clusters },
      type,
      subject,
      isAbout: (event) => resources.length === 0 || resources.some((resource) => involves(event, resource)),
      isRecent: (event) => lastSeen(event) >= from,
    };
  };
}

function readType(text: string): string {
  const type = ['Normal', 'Warning'].find((known) => known.toLowerCase() === text.toLowerCase());
  return type ?? refuse(`--types: "${text}" is no type of event; give Normal, Warning or both`);
}

/** Any version of the group counts, and the kubelet names none for a node. */
function involves(event: KubeObject, { group, kind }: ApiResource): boolean {
  const apiVersion = textAt(event, 'involvedObject', 'apiVersion');
  const isInGroup = !apiVersion || apiVersion.split('/').slice(0, -1).join() === group;
  return isInGroup && textAt(event, 'involvedObject', 'kind') === kind;
}

async function findSubject(fleet: SelectedFleet, asked: FleetQuery): Promise<Subject> {
  const query = await settleNames(fleet, asked);
  const { resource: typed = '', names: [name = ''] = [] } = query.targets[0] ?? {};
  const only = pinnedClusters(query);
  // Unlike a name, a selector also works across all namespaces.
  const fieldSelector = `metadata.name=${escapeFieldValue(name)}`;
  const lookup = { ...query, targets: [{ resource: typed, names: [] }], fieldSelector, only };
  const { clusters } = await fleet.list(lookup);
  if (clusters.length > 0 && clusters.every(({ gaps }) => gaps.unserved.length > 0)) {
    const next = 'check the spelling against kubectl api-resources in a member';
    throw new FedError('NotFound', `the resource type "${typed}" is not served in any cluster; ${next}`);
  }
  const resources = clusters.flatMap(({ parts }) => parts.map(({ resource }) => resource));
  return {
    typed,
    name,
    clusters: only,
    resources: [...new Map(resources.map((each) => [`${each.kind}.${each.group}`, each])).values()],
    isAbsent: resources.length > 0 && clusters.every(({ coverage }) => coverage.items === 0),
  };
}
