import { intervalMsOf } from '../../../shared/api/interval.ts';
import {
  headlineOf,
  isCloned,
  type LiveStatus,
  type MemberCluster,
  type MemberClusterStatus,
  servesData,
} from '../../../shared/api/member-cluster.ts';
import { isWithdrawn, lastVerdict } from '../../../shared/api/unconfirmed-status.ts';
import type { Clock } from '../../../shared/base/clock.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { Notifier } from '../../../shared/base/notifier.ts';
import { timeNow } from '../../../shared/kube/objects.ts';
import type { Claims } from '../../../shared/tunnel/messages.ts';
import { mismatchRetryMs, type Timers, timersFor } from '../../../shared/tunnel/timers.ts';
import type { AgentLink } from '../links/agent-link.ts';
import { LinkTable } from '../links/link-table.ts';
import { CloneDetector } from './clone-detector.ts';
import { conditionsOf, evaluateHealth, type Health, heldBackSince } from './evaluate.ts';
import { Confirmation, History } from './history.ts';
import { nextStep } from './next-step.ts';

const neverConnected: Health = {
  state: 'Pending',
  reason: 'NeverConnected',
  message: 'no agent has connected yet',
};

/** Ample for the time between two steps of a rolling update, so that one hold lasts until the next. */
const rolloutStepMs = 35_000;

/** One member as this hub sees it: its agents, and the verdict on them. */
export class ClusterHealth {
  object: MemberCluster;
  /** Notified when its object, its status, a tunnel or the outcome of its probes has changed. */
  readonly changes = new Notifier();
  readonly history = new History(() => this.object.status?.history ?? []);
  readonly #clock: Clock;
  readonly #agents: LinkTable;
  readonly #clones: CloneDetector;
  readonly #provenance: Confirmation;
  readonly #unheardReplica: () => string | undefined;
  #owner: string | undefined;
  #listeningSince = 0;
  #reroutedAt = -Infinity;
  #verdict = neverConnected;
  /** Why an agent with a true token or key was last turned away. */
  #refusal: FedError | undefined;
  #refusedAt = 0;
  #status: MemberClusterStatus;
  #removed = false;
  #outage: FedError | undefined;
  /** All that the status was last made from. Most signals only repeat it. */
  #basis = '';

  constructor(object: MemberCluster, clock: Clock, unheardReplica: () => string | undefined) {
    this.object = object;
    this.#clock = clock;
    this.#agents = new LinkTable(clock, () => this.judge());
    this.#clones = new CloneDetector(clock, () => this.judge());
    this.#provenance = new Confirmation(clock, this.history);
    this.#unheardReplica = unheardReplica;
    this.#status = this.#statusOf(neverConnected, undefined);
    this.update(object);
  }

  /** Whether this replica judges it. If not, it has no agents, and its status is the last stored verdict. */
  get isOwned(): boolean {
    return this.#owner !== undefined;
  }

  get isOwnVerdict(): boolean {
    return this.#provenance.isOwn;
  }

  /** Whether its state may be acted on. Silence proves nothing while its agents may be with a replica out of reach. */
  get isProven(): boolean {
    return this.isOwnVerdict && (this.#status.state !== 'Offline' || this.#unheardReplica() === undefined);
  }

  get name(): string {
    return this.object.metadata.name;
  }

  get links(): AgentLink[] {
    return this.#agents.all;
  }

  /** Those that reads may take. A new agent may be in a copy, so it waits while a confirmed one can serve. */
  get servingLinks(): AgentLink[] {
    const { links } = this;
    const confirmed = links.filter((link) => this.#clones.isConfirmed(link));
    return confirmed.some((link) => link.hasWorkingTunnel && !link.tunnel?.draining.aborted)
      ? confirmed
      : links;
  }

  get hasTunnel(): boolean {
    return this.links.some(({ tunnel }) => tunnel);
  }

  /** An agent's own interval counts, as it runs on with the old one until a changed setting reaches it. */
  get timers(): Timers {
    const intervals = this.links.map(({ timers }) => timers.intervalMs);
    return timersFor(
      intervals.length > 0 ? Math.max(...intervals) : intervalMsOf(this.object.spec?.interval),
    );
  }

  get status(): MemberClusterStatus {
    return this.#status;
  }

  /** What is stored and shown: `status`, without the good news that nothing confirms. */
  get reportedStatus(): MemberClusterStatus {
    return { ...this.#status, ...this.#doubt() };
  }

  get isInDoubt(): boolean {
    return this.#doubt() !== undefined;
  }

  get liveStatus(): LiveStatus {
    const open = this.links.filter(({ tunnel }) => tunnel);
    const roundTrips = open.flatMap(({ roundTripMs }) => roundTripMs ?? []);
    const { heartbeatAgeMs } = this.#agents;
    return {
      ...this.reportedStatus,
      heartbeatAgeMs: Number.isFinite(heartbeatAgeMs) ? Math.round(heartbeatAgeMs) : undefined,
      roundTripMs: roundTrips.length > 0 ? Number(Math.min(...roundTrips).toFixed(1)) : undefined,
      nodes: open.map(({ claims }) => claims.node).sort(),
    };
  }

  /** Why it serves no data, if that is known. */
  get outage(): FedError | undefined {
    if (this.#removed) return new FedError('UnknownCluster', 'it has left the fleet');
    const { state, reason, message } = this.#status;
    if (servesData(state)) return undefined;
    const code = headlineOf({ state, reason });
    if (this.#outage?.code !== code || this.#outage.message !== message)
      this.#outage = new FedError(code, message);
    return this.#outage;
  }

  update(object: MemberCluster): void {
    this.object = object;
    const { status } = object;
    // The last owner's last write may arrive after we have taken over, and is better than the one before.
    if (status?.state && !(this.isOwned && (this.isOwnVerdict || status.owner === this.#owner))) {
      this.#status = { ...lastVerdict(status), history: undefined };
      if (this.isOwned) this.#inherit();
    }
    // Another process may have withdrawn a status that this replica can confirm.
    if (this.isOwned && this.isOwnVerdict) this.history.record(this.#status, Date.now());
    this.changes.notify();
  }

  /** Starts from the last owner's verdict, which stands until this replica has evidence of its own. */
  take(owner: string): void {
    this.#owner = owner;
    this.#provenance.inherit();
    this.resumeListening();
    this.#inherit();
  }

  /** Sends its agents to the next owner. */
  release(): void {
    this.#owner = this.#refusal = undefined;
    this.history.forgetOwn();
    this.#agents.retire();
    this.#clones.reset();
    this.update(this.object);
    this.changes.notify();
  }

  link(claims: Claims): AgentLink {
    if (!this.isOwned) throw new FedError('Unknown', `${this.name} has moved to another replica`);
    return this.#agents.of(claims);
  }

  refuse(error: FedError): void {
    this.#refusal = error;
    this.#refusedAt = this.#clock.now();
    this.judge();
  }

  /** The hub itself was deaf, so silence proves nothing until its agents have had `returnMs` to come back. */
  resumeListening(returnMs = 0): void {
    this.#listeningSince = Math.max(this.#listeningSince, this.#clock.now() + returnMs);
  }

  /**
   * The replicas have changed, so a whole fleet's new connections may keep its own waiting. Copies and new lists keep
   * the hub busy for longer than the `returnMs` of a plain return.
   */
  expectRerouting(returnMs: number): void {
    this.#reroutedAt = this.#clock.now() + Math.max(returnMs, Math.min(4 * returnMs, rolloutStepMs));
  }

  /** No hub has judged it since this wall time, so the history has a gap until the next verdict. */
  recordGap(sinceMs: number): void {
    // A cluster that has never connected cannot have done so with no hub.
    if (this.#verdict.state === 'Pending') return;
    this.#basis = '';
    this.#provenance.recordGap(sinceMs);
  }

  /** Drops every agent. Those that still hold the right key connect again. */
  disconnect(reason: FedError): void {
    this.#agents.close(reason);
  }

  remove(): void {
    this.#removed = true;
    this.#clones.reset();
    this.disconnect(new FedError('KeyRejected', 'the cluster has left the fleet'));
    this.changes.notify();
  }

  /** For the timer. News is judged when it arrives, so a cluster that is well needs it only when signals stop. */
  judgeSilence(): void {
    const isSettled = this.#status.state === 'Ready' && this.isOwnVerdict && !this.#refusal;
    if (!isSettled || !this.#agents.areWell || this.#clones.isDue) this.judge();
  }

  judge(): void {
    if (this.#removed || !this.isOwned) return;
    const now = this.#clock.now();
    const evidence = {
      agents: this.links.map(({ signals }) => signals),
      previous: this.#verdict,
      now,
      listeningSince: this.#listeningSince,
      reroutedAt: this.#reroutedAt,
      timers: this.timers,
      unheardReplica: this.#unheardReplica(),
    };
    const verdict =
      this.#clones.judge(this.links, evidence.timers, this.#listeningSince) ?? evaluateHealth(evidence);
    // An agent that is still refused would have been back by then.
    const isRefusalOver =
      verdict.state !== this.#verdict.state || now - this.#refusedAt > 2 * mismatchRetryMs;
    if (isRefusalOver && servesData(verdict.state)) this.#refusal = undefined;
    // Before the verdict, so that the history has the doubt that this ends.
    const doubt = this.#doubt();
    if (verdict !== this.#verdict || verdict.state === 'Pending') this.#provenance.confirm();
    else if (servesData(verdict.state)) {
      const lostAt = heldBackSince(evidence);
      if (lostAt !== undefined) this.#provenance.disown(lostAt);
    }
    if (verdict !== this.#verdict) this.#verdict = { ...verdict, message: withNextStep(verdict) };
    const { state, reason, message } = this.#verdict;
    const links = this.links.map(({ summary }) => summary);
    const basis = [
      state,
      reason,
      message,
      this.isOwnVerdict,
      doubt !== undefined,
      this.#refusal?.message,
      this.#agents.isBeating,
      ...links,
    ].join();
    if (basis !== this.#basis) {
      this.#basis = basis;
      // A verdict that ends a doubt is a change of state.
      const before = this.isOwnVerdict ? { ...this.#status, ...doubt } : this.#status;
      this.#status = this.#statusOf(this.#verdict, before);
      if (this.isOwnVerdict) this.history.record(this.#status, Date.now());
      this.changes.notify();
    }
    this.#agents.forgetSilent();
  }

  /** Reads still wait for its tunnel meanwhile. */
  #doubt(): Partial<MemberClusterStatus> | undefined {
    if (!this.isOwned || this.isOwnVerdict) return undefined;
    // Good news that was withdrawn comes back only with proof.
    const trustMs = isWithdrawn(this.object.status) ? -Infinity : this.timers.detectionMs;
    return this.#provenance.doubt(this.#status, trustMs);
  }

  #inherit(): void {
    const { reason, message } = this.#status;
    // Such an agent asks too rarely to tell a new owner in time.
    if (reason === 'VersionMismatch') this.#refusal ??= new FedError(reason, message);
    this.#verdict = this.#status.state === 'Pending' ? neverConnected : this.#status;
    if (isCloned(this.#verdict)) this.#clones.inherit(this.#verdict);
    this.#basis = '';
    this.judge();
  }

  #statusOf(verdict: Health, before: MemberClusterStatus | undefined): MemberClusterStatus {
    const { state } = verdict;
    const refusal = state === 'Pending' || state === 'Offline' ? this.#refusal : undefined;
    const shown = {
      state,
      reason: refusal?.code ?? verdict.reason,
      message: refusal?.message ?? verdict.message,
    };
    const newest = this.links.at(-1);
    const paths = {
      heartbeat: this.#agents.isBeating,
      tunnel: this.links.some(({ signals: { probe } }) => probe?.ok === true || probe?.answered === true),
    };
    const now = timeNow();
    return {
      ...shown,
      since: before && headlineOf(before) === headlineOf(shown) ? before.since : now,
      kubernetesVersion: newest?.kubernetesVersion ?? before?.kubernetesVersion,
      owner: this.#owner,
      agentVersion: newest?.claims.version ?? before?.agentVersion,
      // A new owner has yet to hear the paths that an inherited verdict was about.
      conditions:
        before?.state === state && !this.isOwnVerdict
          ? before.conditions
          : conditionsOf(shown, paths, before?.conditions ?? [], now),
    };
  }
}

function withNextStep(verdict: Health): string {
  const step = nextStep(verdict);
  return step ? `${verdict.message}; ${step}` : verdict.message;
}
