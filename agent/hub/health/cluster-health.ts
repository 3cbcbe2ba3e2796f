import {
  headlineOf,
  type Health,
  isCloned,
  type LiveStatus,
  type MemberCluster,
  type MemberClusterStatus,
  servesData,
} from '../../../shared/api/member-cluster.ts';
import { intervalMsOf } from '../../../shared/api/settings.ts';
import { isWithdrawn, lastConfirmed } from '../../../shared/api/unconfirmed-status.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { type Clock, Notifier, type Runtime } from '../../../shared/base/runtime.ts';
import { withRemedy } from '../../../shared/diagnose/remedy.ts';
import { timeNow } from '../../../shared/kube/objects.ts';
import { mismatchRetryMs, type Timers, timersFor } from '../../../shared/tunnel/timers.ts';
import type { AgentLink, LinkTable, TunnelledCluster } from '../links/index.ts';
import { CloneDetector } from './clone-detector.ts';
import { conditionsOf, evaluateHealth, isSilent, lostDuringGraceAt } from './evaluate.ts';
import { History, withdrawalOf } from './history.ts';

const neverConnected: Health = {
  state: 'Pending',
  reason: 'NeverConnected',
  message: 'no agent has connected yet',
};
const noHub = { state: 'Unknown', reason: 'NoHub', message: 'no hub was judging it' } as const;

/** This exceeds the time between two steps of a rolling update, so that one hold lasts until the next begins. */
const rolloutStepMs = 35_000;

/** The owner evaluates a cluster's health from its links. Every other replica shows what the owner last stored. */
export class ClusterHealth implements TunnelledCluster {
  object: MemberCluster;
  /** The status that decides whether reads are served. */
  status: MemberClusterStatus;
  readonly links: LinkTable;
  /** Notified when the object, the status, a tunnel or the outcome of a probe has changed. */
  readonly changes = new Notifier();
  readonly history = new History(() => this.object.status?.history ?? []);
  readonly #clock: Clock;
  readonly #clones: CloneDetector;
  readonly #unreachableReplica: () => string | undefined;
  #owner: string | undefined;
  #graceFrom = 0;
  #reroutedAt = -Infinity;
  #health = neverConnected;
  /** When the state was inherited, or when the signals stopped supporting it. */
  #unconfirmedSince: number | undefined = 0;
  /** Why an agent with a valid token or key was last refused. */
  #refusal: FedError | undefined;
  #refusedAt = 0;
  #isRemoved = false;
  #outage: FedError | undefined;
  /** The inputs from which the status was last built. Most signals leave them as they are. */
  #inputs = '';

  constructor(
    object: MemberCluster,
    links: LinkTable,
    unreachableReplica: () => string | undefined,
    { clock, signal }: Pick<Runtime, 'clock' | 'signal'>,
  ) {
    this.object = object;
    this.links = links;
    this.#clock = clock;
    this.#clones = new CloneDetector(clock, () => this.evaluate());
    this.#unreachableReplica = unreachableReplica;
    this.status = this.#statusOf(neverConnected, undefined);
    links.changes.listen(() => this.evaluate(), signal);
    this.update(object);
  }

  get name(): string {
    return this.object.metadata.name;
  }

  get isOwned(): boolean {
    return this.#owner !== undefined;
  }

  /** Whether this replica's own signals support the state. An inherited state is not confirmed. */
  get isConfirmed(): boolean {
    return this.#unconfirmedSince === undefined;
  }

  /** Whether the state may be acted on. Silence proves nothing while the agents may be with an unreachable replica. */
  get isProven(): boolean {
    return this.isConfirmed && (this.status.state !== 'Offline' || this.#unreachableReplica() === undefined);
  }

  /** The links that reads may use. A new agent may run in a clone, so it waits while a trusted one can serve. */
  get servingLinks(): AgentLink[] {
    const { all } = this.links;
    const trusted = all.filter((link) => this.#clones.isTrusted(link));
    return trusted.some((link) => link.hasWorkingTunnel && !link.tunnel?.draining.aborted) ? trusted : all;
  }

  /** The agents' own interval counts, since they keep the old one until a changed setting reaches them. */
  get timers(): Timers {
    const intervals = this.links.all.map(({ timers }) => timers.intervalMs);
    return timersFor(
      intervals.length > 0 ? Math.max(...intervals) : intervalMsOf(this.object.spec?.interval),
    );
  }

  /** The status that is stored and shown. A healthy state that stays unconfirmed for too long is withdrawn from it. */
  get reportedStatus(): MemberClusterStatus {
    return { ...this.status, ...this.#withdrawal() };
  }

  get isWithdrawn(): boolean {
    return this.#withdrawal() !== undefined;
  }

  /** The reported status, with the figures that change too often to be stored. */
  get liveStatus(): LiveStatus {
    const open = this.links.all.filter(({ tunnel }) => tunnel);
    const roundTrips = open.flatMap(({ roundTripMs }) => roundTripMs ?? []);
    const { heartbeatAgeMs } = this.links;
    return {
      ...this.reportedStatus,
      heartbeatAgeMs: Number.isFinite(heartbeatAgeMs) ? Math.round(heartbeatAgeMs) : undefined,
      roundTripMs: roundTrips.length > 0 ? Number(Math.min(...roundTrips).toFixed(1)) : undefined,
      nodes: open.map(({ claims }) => claims.node).sort(),
    };
  }

  /** Why the cluster serves no data, if that is known. */
  get outage(): FedError | undefined {
    if (this.#isRemoved) return new FedError('UnknownCluster', 'it has left the fleet');
    const { state, reason, message } = this.status;
    if (servesData(state)) return undefined;
    const code = headlineOf({ state, reason });
    if (this.#outage?.code !== code || this.#outage.message !== message)
      this.#outage = new FedError(code, message);
    return this.#outage;
  }

  update(object: MemberCluster): void {
    this.object = object;
    const { status } = object;
    // The previous owner's last write may arrive after we have taken over, and is newer than what we inherited.
    if (status?.state && !(this.isOwned && (this.isConfirmed || status.owner === this.#owner))) {
      this.status = { ...lastConfirmed(status), history: undefined };
      if (this.isOwned) this.#inherit();
    }
    // Another process may have withdrawn a status that this replica can confirm.
    if (this.isOwned && this.isConfirmed) this.history.record(this.status, Date.now());
    this.changes.notify();
  }

  /** Starts from the previous owner's state, which stands until this replica has evidence of its own. */
  take(owner: string): void {
    this.#owner = owner;
    this.#unconfirmedSince = this.#clock.now();
    this.extendGrace();
    this.#inherit();
  }

  release(): void {
    this.#owner = this.#refusal = undefined;
    this.history.forgetOwn();
    this.links.retire();
    this.#clones.reset();
    this.update(this.object);
  }

  remove(): void {
    this.#isRemoved = true;
    this.#clones.reset();
    this.links.close(new FedError('KeyRejected', 'the cluster has left the fleet'));
    this.changes.notify();
  }

  /** Makes the refusal the reason that is shown while the cluster is `Pending` or `Offline`. */
  recordRefusal(error: FedError): void {
    this.#refusal = error;
    this.#refusedAt = this.#clock.now();
    this.evaluate();
  }

  /** The hub may have missed signals, so silence proves nothing for `returnMs` and then one detection time. */
  extendGrace(returnMs = 0): void {
    this.#graceFrom = Math.max(this.#graceFrom, this.#clock.now() + returnMs);
  }

  /**
   * Holds off `Degraded` after a change of the replicas, when a whole fleet's new connections may delay this cluster's.
   * Reconnecting takes `returnMs`, but the new owners stay busy for longer, as they copy and list last-known data.
   */
  expectRerouting(returnMs: number): void {
    this.#reroutedAt = this.#clock.now() + Math.max(returnMs, Math.min(4 * returnMs, rolloutStepMs));
  }

  /** Records that no hub has evaluated the cluster since this wall time. The gap lasts until a state is confirmed. */
  recordGap(sinceMs: number): void {
    // A cluster that had never connected cannot have connected while there was no hub.
    if (this.#health.state === 'Pending') return;
    this.#inputs = '';
    this.#unconfirmedSince ??= this.#clock.now();
    this.history.record(noHub, sinceMs);
  }

  /** Signals are evaluated as they arrive, so a healthy cluster needs this periodic check only once they stop. */
  evaluateIfDue(): void {
    const isSettled = this.status.state === 'Ready' && this.isConfirmed && !this.#refusal;
    if (!isSettled || !this.links.areAllHealthy || this.#clones.isDue) this.evaluate();
  }

  evaluate(): void {
    if (this.#isRemoved || !this.isOwned) return;
    const now = this.#clock.now();
    const links = this.links.all;
    const evidence = {
      agents: links.map(({ signals }) => signals),
      previous: this.#health,
      now,
      graceFrom: this.#graceFrom,
      reroutedAt: this.#reroutedAt,
      timers: this.timers,
      unreachableReplica: this.#unreachableReplica(),
    };
    const health = this.#clones.evaluate(links, evidence.timers, this.#graceFrom) ?? evaluateHealth(evidence);
    // An agent that was still being refused would have tried again by then.
    const isRefusalOver = health.state !== this.#health.state || now - this.#refusedAt > 2 * mismatchRetryMs;
    if (isRefusalOver && servesData(health.state)) this.#refusal = undefined;
    // This comes before the confirmation, so that the history records a withdrawal that is about to end.
    const withdrawal = this.#withdrawal();
    if (health !== this.#health || health.state === 'Pending') this.#unconfirmedSince = undefined;
    else if (servesData(health.state)) this.#unconfirmedSince ??= lostDuringGraceAt(evidence);
    if (health !== this.#health)
      this.#health = { ...health, message: withRemedy(health.state, health.reason, health.message) };
    this.#rebuildStatus(withdrawal);
    this.links.removeSilent();
  }

  #rebuildStatus(withdrawal: Partial<MemberClusterStatus> | undefined): void {
    const { state, reason, message } = this.#health;
    const inputs = [
      state,
      reason,
      message,
      this.isConfirmed,
      withdrawal !== undefined,
      this.#refusal?.message,
      this.links.hasRecentHeartbeat,
      ...this.links.all.map(({ summary }) => summary),
    ].join();
    if (inputs === this.#inputs) return;
    this.#inputs = inputs;
    // The end of a withdrawal counts as a change of state.
    const before = this.isConfirmed ? { ...this.status, ...withdrawal } : this.status;
    this.status = this.#statusOf(this.#health, before);
    if (this.isConfirmed) this.history.record(this.status, Date.now());
    this.changes.notify();
  }

  /** The fields to report in place of those of `status`. Reads ignore them, and still wait for a tunnel. */
  #withdrawal(): Partial<MemberClusterStatus> | undefined {
    if (!this.isOwned || this.#unconfirmedSince === undefined) return undefined;
    // A state that is already withdrawn in the stored status returns only once it is confirmed.
    const trustMs = isWithdrawn(this.object.status) ? -Infinity : this.timers.detectionMs;
    const sinceMs = Date.now() - (this.#clock.now() - this.#unconfirmedSince);
    return withdrawalOf(this.status, this.history, sinceMs, trustMs);
  }

  #inherit(): void {
    const { reason, message } = this.status;
    // An agent of the wrong version retries too rarely for a new owner to learn of it in time.
    if (reason === 'VersionMismatch') this.#refusal ??= new FedError(reason, message);
    this.#health = this.status.state === 'Pending' ? neverConnected : this.status;
    if (isCloned(this.#health)) this.#clones.inherit(this.#health);
    this.#inputs = '';
    this.evaluate();
  }

  #statusOf(health: Health, before: MemberClusterStatus | undefined): MemberClusterStatus {
    const { state } = health;
    const refusal = isSilent(health) ? this.#refusal : undefined;
    const shown = {
      state,
      reason: refusal?.code ?? health.reason,
      message: refusal?.message ?? health.message,
    };
    const links = this.links.all;
    const newest = links.at(-1);
    const paths = {
      heartbeat: this.links.hasRecentHeartbeat,
      tunnel: links.some(({ signals: { probe } }) => probe?.ok === true || probe?.answered === true),
    };
    const now = timeNow();
    return {
      ...shown,
      since: before && headlineOf(before) === headlineOf(shown) ? before.since : now,
      kubernetesVersion: newest?.kubernetesVersion ?? before?.kubernetesVersion,
      owner: this.#owner,
      agentVersion: newest?.claims.version ?? before?.agentVersion,
      // A new owner has no signals yet from the paths that the inherited conditions describe.
      conditions:
        before?.state === state && !this.isConfirmed
          ? before.conditions
          : conditionsOf(shown, paths, before?.conditions ?? [], now),
    };
  }
}
