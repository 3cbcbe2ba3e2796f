/** A replica's answers to the calls of `MemberCache`, from its own memory and store. */
import { setImmediate } from 'node:timers/promises';
import type { Remembered } from '../../../shared/api/settings.ts';
import { processBudget, sourceAccount, throttled } from '../../../shared/base/budget.ts';
import { formatAge } from '../../../shared/base/duration.ts';
import { type ErrorCode, FedError } from '../../../shared/base/errors.ts';
import { type Aged, toAged } from '../../../shared/base/instant.ts';
import {
  type ChangesEvent,
  changesEvents,
  type Gap,
  type Period,
  type PeriodSeen,
} from '../../../shared/member/changes.ts';
import { filterPage } from '../../../shared/member/filter.ts';
import type { CachedListEvent, ChangesRequest, ListRequest } from '../../../shared/member/member.ts';
import { packPage, pageEvents } from '../../../shared/member/page.ts';
import { qualifiedName, resolveResource } from '../../../shared/member/resolve-resource.ts';
import { errorOf, type Fault, faultOf } from '../../../shared/tunnel/messages.ts';
import { awaitLoad, type Load, resize, startLoad } from './budgeted-load.ts';
import { type CacheSync, notListed } from './cache-sync.ts';
import type { CachedList } from './cached-list.ts';
import type { ClusterCache } from './cluster-cache.ts';
import { covers, notRemembered } from './field-selector.ts';

/** A read waits this long for a store that is known to fail, or when older rows are at hand. */
const shortWaitMs = 1000;
/** A moment that is further ahead than this is in the future, and not on a replica whose clock is a little ahead. */
const skewMs = 2000;

const ofRequest: ErrorCode[] = ['Throttled', 'NotRemembered', 'BadRequest', 'Usage'];
const notSynced = new FedError('Unknown', 'no hub replica is following it');
const catchingUp = new FedError('Unknown', 'the hub is catching up with it');

export async function* listCached(
  cache: ClusterCache,
  request: ListRequest,
  signal: AbortSignal,
): AsyncGenerator<CachedListEvent> {
  const { stored, entry, context } = cache;
  const [name] = findList(cache, request);
  using hold = processBudget.hold(sourceAccount(request.account), signal);
  let list = stored.get(name);
  if (!list || stored.isOutdated(list)) {
    const isOptional = list !== undefined;
    try {
      const timeoutMs = isOptional ? shortWaitMs : request.timeoutMs;
      const latest = yield* fromStore(cache, stored.load(name), timeoutMs, signal);
      list = stored.get(name) ?? latest?.list;
    } catch (cause) {
      const error = FedError.from(cause);
      if (error.code !== 'Unknown') throw error;
      list = stored.get(name);
      if (!list) throw entry.health.isOwned ? notRemembered(error.message) : error;
    }
    // The member may have withdrawn it meanwhile.
    findList(cache, request);
  }
  if (!list) throw whyAbsent(cache, name, request);
  const extraBytes = list === stored.get(name) ? 0 : list.rows.bytes;
  const { clock } = context;
  yield* resize(hold, extraBytes + list.costOf(request), { clock, timeoutMs: request.timeoutMs, signal });
  const aged = toAged(list.asOf, clock);
  const fault = entry.health.outage ?? whyBehind(cache.syncOf(name), list);
  yield* send(list, request, aged, aged.asOf + aged.ageMs, fault && faultOf(fault));
}

function whyBehind(sync: CacheSync | undefined, list: CachedList): FedError | undefined {
  if (!sync) return notSynced;
  // A new list may have taken this one's place while the read waited.
  if (sync.fault === notListed || (!sync.fault && sync.list !== list)) return catchingUp;
  return sync.fault;
}

export async function* listPast(
  cache: ClusterCache,
  request: ListRequest,
  atMs: number,
  signal: AbortSignal,
): AsyncGenerator<CachedListEvent> {
  const { clock, store } = cache.context;
  const { timeoutMs } = request;
  const [name] = findList(cache, request);
  if (!(atMs <= Date.now() + skewMs)) throw notRemembered("that moment has not come yet on the hub's clock");
  if (atMs < Date.now() - store.limits.historyMs) throw notRemembered(beyondHistory(store.limits.historyMs));
  const silence = await cache.unconfirmed(name, atMs, timeoutMs);
  using hold = processBudget.hold(sourceAccount(request.account), signal);
  const load = startLoad(hold, timeoutMs, async (reserve) => {
    await cache.awaitFiles();
    return cache.log.at(name, atMs, { request, reserve, signal });
  });
  const past = yield* fromStore(cache, load, timeoutMs, signal);
  findList(cache, request);
  if (!past) throw whyAbsent(cache, name, request, 'of that moment ');
  const { list } = past;
  // Nothing is recorded of a cluster that has been down ever since this replica took it.
  const { outage, status } = cache.entry.health;
  const isExplained = past.fault?.code === 'Unobserved' && outage && atMs >= Date.parse(status.since ?? '');
  const fault = isExplained ? faultOf(outage) : (past.fault ?? (silence && faultOf(errorOf(silence))));
  const asOf = past.fault ? list.asOf.wallMs : (silence?.fromMs ?? atMs);
  yield* resize(hold, hold.bytes + list.costOf(request), { clock, timeoutMs, signal });
  yield* send(list, request, { asOf }, atMs, fault);
}

export async function* listChanges(
  cache: ClusterCache,
  request: ChangesRequest,
  period: Period,
  signal: AbortSignal,
): AsyncGenerator<ChangesEvent> {
  const { historyMs } = cache.context.store.limits;
  const [name, { fieldSelector }] = findList(cache, request);
  await cache.awaitFiles();
  if (!cache.entry.health.isOwned && !(await hasFiles(cache, signal))) throw whyAbsent(cache, name, request);
  const silence = await cache.unconfirmed(name, period.toMs, request.timeoutMs);
  using hold = processBudget.hold(sourceAccount(request.account), signal);
  const fromMs = Math.max(period.fromMs, Date.now() - historyMs);
  const tooOld: Gap[] =
    fromMs > period.fromMs
      ? [
          {
            fromMs: period.fromMs,
            toMs: Math.min(fromMs, period.toMs),
            code: 'NotRemembered',
            message: beyondHistory(historyMs),
          },
        ]
      : [];
  const kept = { fromMs, toMs: period.toMs };
  const reserve = (bytes: number): void => {
    if (!hold.tryGrow(hold.bytes + bytes)) throw throttled();
  };
  const of = qualifiedName(request.resource);
  const read = fromMs <= period.toMs ? cache.log.changes(name, kept, { of, reserve, signal }) : undefined;
  const seen = (): PeriodSeen => {
    const gaps = [...tooOld, ...(read?.gaps ?? [])];
    // The record itself may have the break by now, and a better reason for it.
    if (silence && !gaps.some(({ toMs }) => toMs >= silence.toMs))
      gaps.push({ ...silence, fromMs: Math.max(silence.fromMs, fromMs) });
    return { gaps, fieldSelector };
  };
  try {
    for await (const event of changesEvents(read?.batches ?? [], { filter: request, period: kept, seen })) {
      yield event;
      if (event.type === 'progress') await setImmediate();
    }
  } catch (error) {
    throw asStoreFault(error, signal);
  }
}

async function hasFiles({ context, entry }: ClusterCache, signal: AbortSignal): Promise<boolean> {
  try {
    return (await context.store.list(entry.id, signal)).length > 0;
  } catch (error) {
    throw asStoreFault(error, signal);
  }
}

/** Finds the remembered list that answers the request, and throws if none may. */
function findList(cache: ClusterCache, request: ListRequest): [name: string, Remembered] {
  const { health, member } = cache.entry;
  const { outage, status } = health;
  if (outage?.code === 'ClonedCluster') throw outage;
  if (status.reason === 'Forbidden' || status.reason === 'Unauthorized')
    throw notRemembered('it has withdrawn the right to read it');
  const what = qualifiedName(request.resource);
  const catalogue = member.knownCatalogue ?? { resources: [request.resource], failedGroups: [] };
  // One resource may be remembered several times, under different field selectors.
  const lists = [...cache.context.wanted()].filter(([, { resource }]) => {
    const resolved = resolveResource(catalogue, resource);
    return resolved !== undefined && qualifiedName(resolved) === what;
  });
  const covering = lists.filter(([, { fieldSelector }]) => covers(fieldSelector, request.fieldSelector));
  const found = covering.find(([name]) => cache.stored.get(name)) ?? covering[0] ?? lists[0];
  if (!found) throw notRemembered(`the hub does not remember ${what}`);
  const refusal = cache.syncOf(found[0])?.refusal;
  if (refusal) throw notRemembered(`no ${what} are remembered: ${refusal.message}`);
  return found;
}

function whyAbsent(cache: ClusterCache, name: string, { resource }: ListRequest, when = ''): FedError {
  const what = qualifiedName(resource);
  const sync = cache.syncOf(name);
  // The owner may well have the list, so the fault is the hub's.
  if (!sync) return new FedError('Unknown', `the hub replica that keeps its ${what} does not answer`);
  const why = when || !sync.fault ? '' : `: ${sync.fault.message}`;
  return notRemembered(`no ${what} ${when}are remembered${why}`);
}

function beyondHistory(historyMs: number): string {
  return historyMs > 0
    ? `the hub keeps only ${formatAge(historyMs)} of history; see init --history`
    : 'the hub keeps no history; see init --history';
}

async function* fromStore<Result>(
  { context: { store, clock } }: ClusterCache,
  load: Load<Result>,
  timeoutMs: number,
  signal: AbortSignal,
): AsyncGenerator<{ type: 'progress' }, Result> {
  const isFailing = store.health.problem?.reason === 'Unavailable';
  try {
    return yield* awaitLoad(load, {
      clock,
      timeoutMs: isFailing ? Math.min(timeoutMs, shortWaitMs) : timeoutMs,
      signal,
    });
  } catch (error) {
    throw asStoreFault(error, signal);
  }
}

/** The store's own codes would be taken for the member's. With `Unknown`, the next replica is asked. */
function asStoreFault(cause: unknown, signal: AbortSignal): FedError {
  const error = FedError.from(cause);
  if (signal.aborted || ofRequest.includes(error.code)) return error;
  return new FedError('Unknown', `the hub's store fails: ${error.message}`, { cause });
}

/** Ages in cells are printed as of `printedAtMs`. */
async function* send(
  list: CachedList,
  request: ListRequest,
  aged: Aged,
  printedAtMs: number,
  fault: Fault | undefined,
): AsyncGenerator<CachedListEvent> {
  const { resourceVersion } = list;
  const pages = list.select(request, printedAtMs);
  yield { type: 'recalled', ...aged, fault };
  for (const whole of pages) {
    // The rows are judged as of their own time, since a pod that was starting then has not been stuck ever since.
    const page = filterPage(whole, request.filter, aged.asOf);
    yield* pageEvents(await packPage(page), page.rows.length, resourceVersion);
    // Findings are too small to wait for anything, so a long list would otherwise hold up the whole hub.
    if (request.filter) await setImmediate();
  }
}
