import { clusterIdOf, firstUidOf } from '../../../shared/api/cluster-id.ts';
import { type MemberCluster, servesData } from '../../../shared/api/member-cluster.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { type Runtime, Scope } from '../../../shared/base/runtime.ts';
import type {
  CachedListEvent,
  ChangesEvent,
  ChangesRequest,
  ListRequest,
  MemberCache,
  Period,
} from '../../../shared/member/member.ts';
import { mismatchRetryMs } from '../../../shared/tunnel/timers.ts';
import { ClusterHealth, type HealthContext, isSilent } from '../health/index.ts';
import { KnownCatalogue, type LinkedCluster, type LinkTable, TunnelMember } from '../links/index.ts';
import type { Peers } from '../peers/index.ts';
import type { EventRecorder } from './events.ts';

/** A refused agent retries with every heartbeat. An Event lasts an hour, so at this rate there is always one to find. */
const repeatRefusalMs = 30 * 60_000;
const refusalReasons = new Set(['TokenRejected', 'NameTaken', 'AlreadyJoined', 'VersionMismatch']);

export interface EntryContext extends HealthContext, Runtime {
  peers: Peers;
  recordEvent: EventRecorder;
  publishCatalogue(entry: ClusterEntry): void;
}

export class ClusterEntry implements LinkedCluster, MemberCache {
  readonly name: string;
  /** Names the cluster's files in the store. Like `firstUid`, it outlasts an edit that drops the annotation. */
  readonly id: string;
  readonly firstUid: string;
  /** Ends when the cluster leaves the registry. */
  readonly life: Scope;
  readonly links: LinkTable;
  readonly health: ClusterHealth;
  readonly catalogue: KnownCatalogue;
  /** Reads the cluster from any replica. */
  readonly member: TunnelMember;
  readonly #context: EntryContext;
  /** When each refusal was last reported, by its message. */
  #reportedAt: Map<string, number> | undefined;

  constructor(object: MemberCluster, context: EntryContext) {
    const { host } = context;
    const { name, uid } = object.metadata;
    this.name = name;
    this.id = clusterIdOf(object);
    this.firstUid = firstUidOf(object);
    this.#context = context;
    this.life = new Scope(context.signal);
    // With the UID in it, nothing that a replica still says of a deleted cluster is taken for its namesake.
    this.links = host.addTable(`${name} ${uid}`, this.life.signal);
    this.health = new ClusterHealth(object, this.links, context, this.life.signal);
    this.catalogue = new KnownCatalogue(() => context.publishCatalogue(this));
    this.member = new TunnelMember(this.health, this.catalogue, host, this);
    this.#keepRefusalCurrent();
  }

  get object(): MemberCluster {
    return this.health.object;
  }

  listCached(request: ListRequest, signal: AbortSignal): AsyncIterable<CachedListEvent> {
    return this.#askHolder('recall', request, signal);
  }

  listPast(request: ListRequest, atMs: number, signal: AbortSignal): AsyncIterable<CachedListEvent> {
    return this.#askHolder('past', { request, atMs }, signal);
  }

  listChanges(request: ChangesRequest, period: Period, signal: AbortSignal): AsyncIterable<ChangesEvent> {
    return this.#askHolder('changes', { request, period }, signal);
  }

  reportRefusal(error: FedError): void {
    const { clock, log, recordEvent, signal } = this.#context;
    const { code: reason, message } = error;
    // A refusal that is recorded while other agents work would be taken for the cause of the next outage. An agent of
    // the wrong version is the exception, as it retries too rarely to be refused again in time.
    if (isSilent(this.health.status) || reason === 'VersionMismatch') this.links.setRefusal(error);
    this.#reportedAt ??= new Map();
    if (clock.now() - (this.#reportedAt.get(message) ?? -Infinity) < repeatRefusalMs) return;
    this.#reportedAt.set(message, clock.now());
    log.warn({ cluster: this.name, reason }, message);
    recordEvent(this.object, { type: 'Warning', reason, message, at: new Date().toISOString() }).catch(
      (failure: unknown) => {
        if (!signal.aborted) log.error(FedError.from(failure).message);
      },
    );
  }

  /** Shows the refusal only if the cluster is silent, and no earlier refusal explains that. */
  reportUnprovenRefusal(error: FedError): void {
    const { status } = this.health;
    if (isSilent(status) && !refusalReasons.has(status.reason)) this.reportRefusal(error);
  }

  /** Asks the owner, and if that does not answer, the other replicas that may have the cluster's files. */
  async *#askHolder<Event>(
    service: string,
    input: unknown,
    signal: AbortSignal,
  ): AsyncGenerator<Event | { type: 'restart' }> {
    const { peers } = this.#context;
    const call = { service, cluster: this.name, input };
    for (const replica of peers.answering(this.name)) {
      try {
        return yield* peers.call(replica, call, signal) as AsyncIterable<Event, void>;
      } catch (error) {
        if (hasCode(error, 'VersionMismatch'))
          throw new FedError('NotRemembered', `hub replica ${replica.name} keeps no history; upgrade it`);
        if (!hasCode(error, 'Unknown') || peers.membership.isSelf(replica)) throw error;
        yield { type: 'restart' };
      }
    }
  }

  /** A refusal is the reason that is shown while the cluster is silent, so it must be forgotten once it is over. */
  #keepRefusalCurrent(): void {
    const { health, links } = this;
    let { state: before } = health.status;
    const check = (): void => {
      const { state, reason, message } = health.status;
      const own = links.signals?.refusal;
      // An agent that was still being refused would have tried again by then.
      const isOld = this.#context.clock.now() - (own?.at ?? 0) > 2 * mismatchRetryMs;
      const isOver = state !== before && (servesData(state) || (servesData(before) && isOld));
      before = state;
      if (isOver) links.setRefusal(undefined);
      // An agent of the wrong version retries rarely, so its refusal must outlive the replica that made it.
      else if (reason === 'VersionMismatch' && !own) links.setRefusal(new FedError(reason, message));
    };
    check();
    health.changes.listen(check, this.life.signal);
  }
}
