import { FedError } from '../../../shared/fed-error.ts';
import { Channel } from '../../../shared/fleet/channel.ts';
import { reasonOf } from '../../../shared/fleet/coverage.ts';
import { qualifiedName } from '../../../shared/member/resolve-resource.ts';
import { sleep } from '../../../shared/time/clock.ts';
import { Scope } from '../../../shared/time/scope.ts';
import type { AnyAccess } from '../api/rights.ts';
import { EventWriter } from './event-writer.ts';
import { type FleetCall, type Joined, type Subject, timeoutMs } from './fleet-call.ts';
import { followCluster, type Update } from './follow-cluster.ts';
import { Holdings } from './holdings.ts';
import { needsOf, type View } from './view.ts';
import { describeGaps } from './warnings.ts';

/** Then the client logs in and is checked again. Up to a fifth less, so that clients do not all return at once. */
const maxWatchMs = 5 * 60_000;
/** Load balancers close connections that idle for 30 s. */
const bookmarkEveryMs = 15_000;
/** A round of each member's watch, after which a dead connection to its API server is noticed. */
const renewMs = 30_000;

export interface WatchOptions {
  /** Without one, the current objects come first. */
  cursor?: string;
  bookmarks: boolean;
  lastsMs?: number;
}

type Message =
  | (Update & { cluster: string; uid: string | undefined })
  | { type: 'bookmark' | 'end' }
  | { type: 'failed'; error: FedError };

/**
 * The lines of a watch of every cluster. None waits for another, and an outage deletes nothing. It fails with
 * `Expired` when the client's objects cannot be continued exactly.
 */
export async function watchObjects(
  call: FleetCall,
  subject: Subject,
  view: View,
  options: WatchOptions,
): Promise<AsyncIterable<string>> {
  const { rights } = call;
  const access = accessOf(subject);
  const holdings = options.cursor ? await call.resume(subject, options.cursor, call.signal) : new Holdings();
  const selected = select(call, subject);
  const allowed = await Promise.all([...selected.keys()].map((name) => rights.allows(name, access)));
  const watched = new Map([...selected].filter((_, index) => allowed[index]));
  for (const [name, { uid }] of holdings.positions) {
    if (!selected.has(name) || selected.get(name)?.uid !== uid) throw hasLeft(name);
    if (!watched.has(name)) throw new FedError('Forbidden', rights.refusal(name, access));
  }
  if (watched.size === 0) {
    if (await rights.allows(subject.cluster ?? '', access))
      throw new FedError('NotFound', 'no such cluster has joined; see: kubectl fed clusters');
    throw new FedError('Forbidden', rights.refusal('', access));
  }
  const gaps = [...watched].flatMap(([name, { member }]) => {
    const { outage } = member;
    if (!outage) return [];
    const message = `its changes come when it is back: ${outage.message}`;
    return { name, state: 'missing', reason: reasonOf(outage), message, items: 0 } as const;
  });
  call.warn(describeGaps(gaps));
  return stream(call, subject, view, options, holdings);
}

async function* stream(
  call: FleetCall,
  subject: Subject,
  view: View,
  { bookmarks, lastsMs = Infinity }: WatchOptions,
  holdings: Holdings,
): AsyncGenerator<string> {
  const { clock } = call;
  using scope = new Scope(call.signal);
  using writer = new EventWriter(subject, view, holdings, call.cursors);
  const { signal } = scope;
  const messages = new Channel<Message>(signal);
  const fail = (error: unknown): void => messages.close({ type: 'failed', error: FedError.from(error) });
  const { cluster: _, ...selection } = subject;
  const request = { ...selection, ...needsOf(view, subject.resource), timeoutMs, renewMs };

  /** The UID of each cluster that was considered, and the names of those that the caller may watch. */
  const met = new Map([...holdings.positions].map(([name, { uid }]) => [name, uid]));
  const followed = new Set(met.keys());
  const started = new Set<string>();
  const refusing = new Set<string>();

  async function follow(cluster: string, { member, uid }: Joined): Promise<void> {
    if (!(await call.rights.allows(cluster, accessOf(subject))) || !met.has(cluster)) return;
    followed.add(cluster);
    const start = holdings.positions.get(cluster)?.at;
    for await (const update of followCluster({ member, request, clock, signal }, start))
      await messages.send({ ...update, cluster, uid });
  }

  function followFleet(): void {
    const selected = select(call, subject);
    for (const [name, uid] of met) {
      if (selected.has(name) && selected.get(name)?.uid === uid) continue;
      if (followed.has(name)) return fail(hasLeft(name));
      met.delete(name);
      started.delete(name);
    }
    for (const [name, joined] of selected) {
      if (started.has(name)) continue;
      started.add(name);
      met.set(name, joined.uid);
      follow(name, joined).catch(fail);
    }
  }

  async function keepTime(): Promise<void> {
    const endAt = clock.now() + Math.min(lastsMs, maxWatchMs * (1 - Math.random() / 5));
    while (!signal.aborted && clock.now() < endAt) {
      await sleep(clock, Math.min(bookmarkEveryMs, endAt - clock.now()), signal);
      if (bookmarks) messages.push({ type: 'bookmark' });
    }
    messages.close({ type: 'end' });
  }

  call.changes.listen(followFleet, signal);
  followFleet();
  void keepTime();
  for await (const message of messages) {
    if (message.type === 'failed') throw message.error;
    if (message.type === 'bookmark') yield writer.bookmark();
    if (message.type === 'refused') {
      // A bad selector, or a resource that no member lets us watch, must not pass for a quiet fleet.
      if (refusing.add(message.cluster).size === followed.size) throw message.error;
    }
    if (message.type === 'moved') {
      if (typeof message.at === 'string') refusing.delete(message.cluster);
      const lines = writer.write(message.cluster, message.uid, message);
      if (lines !== '') yield lines;
    }
  }
}

function accessOf({ resource, namespace }: Subject): AnyAccess {
  return { verb: 'watch', resource: qualifiedName(resource), namespace };
}

function select(call: FleetCall, { cluster }: Subject): Map<string, Joined> {
  return new Map([...call.clusters()].filter(([name]) => (cluster ?? name) === name));
}

function hasLeft(cluster: string): FedError {
  return new FedError('Expired', `cluster ${cluster} has left the fleet; list again`);
}
