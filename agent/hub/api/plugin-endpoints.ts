import type * as z from 'zod';
import type { LiveClusterList } from '../../../shared/api/member-cluster.ts';
import type { Clock } from '../../../shared/base/clock.ts';
import { FedError } from '../../../shared/base/errors.ts';
import type { FleetEvent } from '../../../shared/fleet/answer.ts';
import { fleetQuerySchema, selectionSchema } from '../../../shared/fleet/query.ts';
import { readFleet } from '../../../shared/fleet/read-fleet.ts';
import { selectClusters, type Selected } from '../../../shared/fleet/selection.ts';
import type { Member } from '../../../shared/member/member.ts';
import { liveStatus } from '../clusters/entry.ts';
import type { ClusterRegistry } from '../clusters/registry.ts';
import { notJoined, unknownMember } from '../unknown-member.ts';
import { chargeWindows } from './charge-windows.ts';
import type { Rights } from './rights.ts';

export interface PluginRequest {
  parameters: URLSearchParams;
  rights: Rights;
  fleet: ClusterRegistry;
  /** The caller's account in the memory budget. */
  account: string;
  /** The member, with its streams counted against the caller's limit. */
  metered(member: Member): Member;
  clock: Clock;
  signal: AbortSignal;
}

/** For `kubectl fed get`. Bad input throws here, before the stream starts. */
export function listObjects(request: PluginRequest): AsyncIterable<FleetEvent> {
  const { parameters, rights, clock, signal } = request;
  const query = parameter(parameters, 'query', fleetQuerySchema);
  const events = readFleet({ members: selectMembers(request), query, gate: rights, clock, signal });
  return explainingHidden(events, rights, (event) => event.type === 'end' && event.clusters === 0);
}

/** Ends a stream with the reason why all its clusters are hidden, where the plugin could not tell it. */
export async function* explainingHidden<Event>(
  events: AsyncIterable<Event>,
  rights: Rights,
  showsNoCluster: (event: Event) => boolean,
): AsyncGenerator<Event | Extract<FleetEvent, { type: 'error' }>, void, void> {
  for await (const event of events) {
    const refusal = showsNoCluster(event) ? rights.explainHidden() : undefined;
    if (refusal) return yield { type: 'error', code: refusal.code, message: refusal.message };
    yield event;
  }
}

export function selectMembers(request: PluginRequest): { member: Member; exact: boolean }[] {
  const { fleet, account, clock } = request;
  return select(request).map(({ name, exact }) => {
    const member = fleet.entries.get(name)?.member;
    return {
      exact,
      member: member ? chargeWindows(request.metered(member), account, clock) : unknownMember(name),
    };
  });
}

/** For `kubectl fed clusters` and `history`. */
export async function listClusters(request: PluginRequest): Promise<LiveClusterList> {
  const { rights, fleet, parameters } = request;
  // An empty fleet is a true answer here, as long as nothing was selected.
  if (
    fleet.entries.size === 0 &&
    Object.keys(parameter(parameters, 'selection', selectionSchema)).length === 0
  ) {
    return { items: [], hidden: 0 };
  }
  const selected = select(request);
  const visible = await Promise.all(selected.map(({ name }) => rights.maySee(name)));
  const shown = selected.flatMap(({ name, exact }, index) => {
    const entry = fleet.entries.get(name);
    if (exact && !visible[index]) throw new FedError('Forbidden', rights.sightRefusal(name));
    if (exact && !entry) throw new FedError('NotFound', notJoined(name));
    if (!entry || !visible[index]) return [];
    const { metadata, ...object } = entry.cluster.object;
    return [{ ...object, metadata: { ...metadata, managedFields: undefined }, entry }];
  });
  const refusal = visible.includes(true) ? undefined : rights.explainHidden();
  if (refusal) throw refusal;
  const withHistory = parameters.has('history');
  const items = await Promise.all(
    shown.map(async ({ entry, ...object }) => ({
      ...object,
      status: await liveStatus(entry, withHistory, request.signal),
    })),
  );
  return { items, hidden: visible.filter((seen) => !seen).length };
}

function select({ parameters, fleet }: PluginRequest): Selected[] {
  const labels = [...fleet.entries].map(
    ([name, { cluster }]) => [name, cluster.object.metadata.labels] as const,
  );
  return selectClusters(new Map(labels), parameter(parameters, 'selection', selectionSchema));
}

export function parameter<T>(parameters: URLSearchParams, name: string, schema: z.ZodType<T>): T {
  let value: unknown;
  try {
    value = JSON.parse(parameters.get(name) ?? '{}');
  } catch (cause) {
    throw new FedError('Usage', `the ${name} is not JSON`, { cause });
  }
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  throw new FedError(
    'Usage',
    `bad ${error.issues[0]?.path.findLast((key) => typeof key === 'string') ?? name}: ${error.issues[0]?.message}`,
  );
}
