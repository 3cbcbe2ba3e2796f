import type { LiveClusterList } from '../../../../shared/api/member-cluster.ts';
import { gunzipWithin } from '../../../../shared/base/byte-streams.ts';
import { FedError, hasCode } from '../../../../shared/base/errors.ts';
import { version as hubVersion } from '../../../../shared/base/version.ts';
import type { FleetEvent } from '../../../../shared/fleet/answer.ts';
import {
  fleetQuerySchema,
  type Resume,
  resumeSchema,
  selectionSchema,
} from '../../../../shared/fleet/query.ts';
import { readFleet } from '../../../../shared/fleet/read-fleet.ts';
import { pluginEncoder, type WatchedMember } from '../../../../shared/fleet/watch-encoder.ts';
import type { FleetWatchEvent } from '../../../../shared/fleet/watch-events.ts';
import { watchFleet } from '../../../../shared/fleet/watch-fleet.ts';
import { resourceNamesOf } from '../../../../shared/member/resolve-resource.ts';
import type { RbacAuthorizer } from '../auth/rbac.ts';
import { notJoined, parameter, type ProxyCall, select, selectMembers } from './request.ts';

/** How long a revoked login may go on watching: only a new request passes the control plane's login again. */
const termMs = 120_000;
/** This is many times the size of the versions of every resource of `all` in a thousand clusters. */
export const maxResumeBytes = 8 << 20;

/** Bad input throws here, before the stream starts. */
export function listObjects(request: ProxyCall): AsyncIterable<FleetEvent> {
  const { parameters, rights, clock, signal } = request;
  const query = parameter(parameters, 'query', fleetQuerySchema);
  const read = readFleet({ members: selectMembers(request), query, authorizer: rights, clock, signal });
  const events = request.audit.readingPast(query, read);
  return explainingHidden(events, rights, (event) => event.type === 'end' && event.clusters === 0);
}

/** Bad input throws here, before the stream starts. */
export function watchObjects(request: ProxyCall): AsyncIterable<FleetWatchEvent> {
  const { parameters, rights, registry, clock, signal } = request;
  const query = parameter(parameters, 'query', fleetQuerySchema);
  if (query.at !== undefined) throw new FedError('Usage', 'a past moment cannot be watched');
  const resume = readResume(parameters.get('resume'));
  // A selection that matches nothing is a mistake at the start, but later it may only be temporary.
  if (!resume) selectMembers(request);
  function members(): WatchedMember[] {
    try {
      return selectMembers(request);
    } catch (error) {
      if (hasCode(error, 'Usage')) return [];
      throw error;
    }
  }
  const events = watchFleet({
    members,
    memberChanges: registry.changes,
    query,
    resume,
    authorizer: rights,
    encoder: pluginEncoder(clock, termMs),
    signal,
  });
  return explainingHidden(
    events,
    rights,
    (event) => event.type === 'selected' && event.clusters.length === 0,
  );
}

function readResume(packed: string | null): Resume | undefined {
  if (packed === null) return undefined;
  try {
    const json = gunzipWithin(Buffer.from(packed, 'base64url'), maxResumeBytes, "the watch's position");
    return resumeSchema.parse(JSON.parse(json.toString()));
  } catch (cause) {
    // The code is `Usage`, so that the plugin gives up instead of asking again.
    const message = hasCode(cause, 'TooLarge')
      ? `${cause.message}; watch fewer clusters or types`
      : "the hub cannot read where to resume; its version may differ from the plugin's";
    throw new FedError('Usage', message, { cause });
  }
}

/** Ends a stream with the reason why all its clusters are hidden, if the plugin could not work that out. */
export async function* explainingHidden<Event>(
  events: AsyncIterable<Event>,
  rights: RbacAuthorizer,
  showsNoCluster: (event: Event) => boolean,
): AsyncGenerator<Event | Extract<FleetEvent, { type: 'error' }>, void, void> {
  for await (const event of events) {
    const refusal = showsNoCluster(event) ? rights.explainHidden() : undefined;
    if (refusal) return yield { type: 'error', code: refusal.code, message: refusal.message };
    yield event;
  }
}

export async function listClusters(request: ProxyCall): Promise<LiveClusterList> {
  const { rights, registry, parameters } = request;
  const selection = parameter(parameters, 'selection', selectionSchema);
  // An empty fleet is a true answer here, as long as nothing was selected.
  if (registry.entries.size === 0 && Object.keys(selection).length === 0)
    return { items: [], hidden: 0, hubVersion };
  const selected = select(request);
  const visible = await Promise.all(selected.map(({ name }) => rights.maySee(name)));
  const shown = selected.flatMap(({ name, exact }, index) => {
    const entry = registry.entries.get(name);
    if (exact && !visible[index]) throw new FedError('Forbidden', rights.visibilityRefusal(name));
    if (exact && !entry) throw new FedError('NotFound', notJoined(name));
    return entry && visible[index] ? [entry] : [];
  });
  const refusal = visible.includes(true) ? undefined : rights.explainHidden();
  if (refusal) throw refusal;
  const [isBrief, hasHistory] = [parameters.has('brief'), parameters.has('history')];
  const items = shown.map(({ health }) => {
    const { metadata, ...object } = health.object;
    const { liveStatus } = health;
    // A table shows no more than this, which is a fraction of the bytes.
    if (isBrief)
      return {
        apiVersion: object.apiVersion,
        kind: object.kind,
        metadata: { name: metadata.name, labels: metadata.labels },
        status: { ...liveStatus, conditions: [] },
      };
    const status = { ...liveStatus, history: hasHistory ? health.history.changes : undefined };
    return { ...object, metadata: { ...metadata, managedFields: undefined }, status };
  });
  return { items, hidden: visible.filter((seen) => !seen).length, hubVersion };
}

/** Serves shell completion from the known catalogues of the selected, visible clusters. No member is asked. */
export async function listResources(request: ProxyCall): Promise<{ names: string[] }> {
  const { items } = await listClusters(request);
  const members = items.map(({ metadata }) => request.registry.entries.get(metadata.name)?.member);
  return { names: resourceNamesOf(members.flatMap((member) => member?.knownCatalogue ?? [])) };
}
