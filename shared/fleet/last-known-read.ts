/** One cluster's answer from the hub's memory: its last-known rows, or those of a past moment. It asks no member. */
import { formatAge } from '../base/duration.ts';
import { FedError } from '../base/errors.ts';
import { ageOf, type Instant, toWallMs } from '../base/instant.ts';
import { formatMoment } from '../base/moment.ts';
import type { ApiResource, CachedListEvent, Catalogue, ListRequest, Member } from '../member/member.ts';
import { resolveTarget } from '../member/resolve-resource.ts';
import type { Gaps } from './answer.ts';
import type { ClusterRights } from './authorizer.ts';
import { type ClusterCoverage, reasonOf } from './coverage.ts';
import type { Target } from './query.ts';
import { type Done, doneMissing, type FleetRead, TargetReader } from './target-reader.ts';

/** Last-known rows stand in only for a cluster that could not answer. A refusal is an answer. */
const outages = new Set([
  'TunnelDown',
  'APIServerDown',
  'Offline',
  'Unknown',
  'Timeout',
  'Throttled',
  'APIError',
]);

interface Source {
  member: Member;
  rights: ClusterRights;
  fleet: FleetRead;
}

type Recalled = Extract<CachedListEvent, { type: 'recalled' }>;

/** `fault` is why the member failed, if it was asked. */
export async function readLastKnown(source: Source, fault: FedError | undefined): Promise<Done> {
  const { name, cache } = source.member;
  const { query, clock } = source.fleet;
  // A cluster that was restored from a backup is `Pending` until its agent is back, though the store knows it.
  const isRestored = fault?.code === 'Pending' && source.member.knownCatalogue !== undefined;
  if (!cache || !query.maxStaleMs || (fault && !outages.has(reasonOf(fault)) && !isRestored))
    return doneMissing(name, fault ?? source.member.outage ?? nothingRemembered());
  const lists: (Recalled & Instant)[] = [];
  try {
    const { items, gaps } = await readRemembered(source, cache.listCached.bind(cache), (list) => {
      const ageMs = ageOf(list);
      if (ageMs > (query.maxStaleMs ?? 0))
        throw new FedError('NotRemembered', `they are ${formatAge(ageMs)} old, over --max-stale`);
      lists.push({ ...list, wallMs: list.asOf, monotonicMs: clock.now() - ageMs });
    });
    const behind = fault ?? lists.find((list) => list.fault)?.fault;
    const oldest = lists.reduce((a, b) => (a.monotonicMs <= b.monotonicMs ? a : b));
    const coverage: ClusterCoverage = {
      name,
      state: 'stale',
      reason: behind ? reasonOf(behind) : 'Cached',
      message: behind?.message,
      asOf: new Date(toWallMs(oldest, clock)).toISOString(),
      ageSeconds: Math.floor((clock.now() - oldest.monotonicMs) / 1000),
      items,
    };
    return { type: 'done', coverage, gaps };
  } catch (cause) {
    const error = FedError.from(cause);
    const first = fault ?? source.member.outage;
    if (!first || error.code === 'Forbidden') return doneMissing(name, error);
    return doneMissing(name, error.code === 'NotRemembered' ? withoutRows(first, error.message) : first);
  }
}

/** How the cluster is now says nothing about the moment, so its present outage is never given as a reason. */
export async function readPast(source: Source, atMs: number, joinedAtMs = 0): Promise<Done> {
  const { name, cache, outage } = source.member;
  if (!cache) return doneMissing(name, outage ?? nothingRemembered());
  let oldest: Pick<Recalled, 'asOf' | 'fault'> = { asOf: atMs };
  try {
    const { items, gaps } = await readRemembered(
      source,
      (request, signal) => cache.listPast(request, atMs, signal),
      ({ asOf, fault }) => {
        if (!fault) return;
        const { maxStaleMs = 0 } = source.fleet.query;
        if (maxStaleMs === 0 || atMs - asOf > maxStaleMs)
          throw withoutRows(fault, `they were ${formatAge(atMs - asOf)} old by then, over --max-stale`);
        if (asOf <= oldest.asOf || !oldest.fault) oldest = { asOf: Math.min(asOf, atMs), fault };
      },
    );
    const { asOf, fault } = oldest;
    const coverage: ClusterCoverage = {
      name,
      state: 'stale',
      reason: fault ? reasonOf(fault) : 'Past',
      message: fault?.message,
      asOf: new Date(asOf).toISOString(),
      ageSeconds: Math.floor((atMs - asOf) / 1000),
      items,
    };
    return { type: 'done', coverage, gaps };
  } catch (cause) {
    const error = FedError.from(cause);
    // The history is asked first, since it may be older than a MemberCluster that was restored from a backup.
    if (error.code !== 'NotRemembered' || atMs >= joinedAtMs) return doneMissing(name, error);
    return doneMissing(
      name,
      new FedError('NotJoined', `it joined the fleet later, at ${formatMoment(joinedAtMs)}`),
    );
  }
}

/** The catalogue is of unknown age, so it cannot vouch for an empty list as of any time. */
export function resolveRemembered(catalogue: Catalogue | undefined, typed: string): ApiResource[] {
  const resources = catalogue ? resolveTarget(catalogue, typed) : [];
  if (resources.length > 0) return resources;
  const why = catalogue
    ? `it did not serve ${typed} when last asked, which only a live read can confirm`
    : 'the hub has not learned what it serves';
  throw new FedError('NotRemembered', why);
}

const nothingRemembered = (): FedError => new FedError('NotRemembered', 'nothing is remembered');

function withoutRows({ code, message }: NonNullable<Recalled['fault']>, why: string): FedError {
  return new FedError(code, `${message} (no last-known rows: ${why})`);
}

/** Answers the whole query, or throws. `accept` is told the age of each list before its rows, and may refuse it. */
async function readRemembered(
  { member, rights, fleet }: Source,
  list: (request: ListRequest, signal: AbortSignal) => AsyncIterable<CachedListEvent>,
  accept: (list: Recalled) => void,
): Promise<{ items: number; gaps: Gaps }> {
  await fleet.send({ type: 'void', cluster: member.name });
  const reader = new TargetReader(member.name, rights, fleet, async function* (request, signal) {
    for await (const event of list(request, signal)) {
      if (event.type === 'recalled') accept(event);
      yield event;
    }
  });
  const catalogue = member.knownCatalogue;
  async function read(index: number, target: Target): Promise<number> {
    reader.noteAmbiguity(catalogue, target);
    const resources = resolveRemembered(catalogue, target.resource);
    let items = 0;
    for (const resource of resources) items += await reader.readResource(index, target, resource);
    return items;
  }
  // A replica may hold copies of some lists, and be unable to reach the owner for the others.
  return { items: await reader.readEach(read, () => true), gaps: reader.gaps };
}
