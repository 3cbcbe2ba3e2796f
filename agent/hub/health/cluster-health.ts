import {
  headlineOf,
  type Health,
  type HealthState,
  isCloned,
  type LiveStatus,
  type MemberCluster,
  type MemberClusterStatus,
  servesData,
  type StateChange,
} from '../../../shared/api/member-cluster.ts';
import { intervalMsOf } from '../../../shared/api/settings.ts';
import {
  isUnconfirmed,
  isWithdrawn,
  lastConfirmed,
  withdrawStatus,
} from '../../../shared/api/unconfirmed-status.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { type Clock, Notifier } from '../../../shared/base/runtime.ts';
import { withRemedy } from '../../../shared/diagnose/remedy.ts';
import { type Timers, timersFor } from '../../../shared/tunnel/timers.ts';
import type { LinkHost, LinkTable, Route, TunnelledCluster } from '../links/index.ts';
import type { Membership } from '../peers/index.ts';
import { CloneDetector } from './clone-detector.ts';
import { evaluateHealth, isInGrace, isSettled, nextChangeAt, starvationOf } from './evaluate.ts';
import type { GracePeriod } from './grace.ts';
import { History } from './history.ts';
import { statusOf } from './status.ts';

const neverConnected: Health = {
  state: 'Pending',
  reason: 'NeverConnected',
  message: 'no agent has connected yet',
};
const noHub = { reason: 'NoHub', message: 'no hub was judging it' } as const;

/** What a replica that evaluates a cluster tells the others. */
export interface PublishedHealth {
  isOwned: boolean;
  status: MemberClusterStatus;
  isConfirmed: boolean;
  unstored: StateChange[];
  /** The IDs of the agents that are known to read one etcd. */
  trusted: string[];
}

export interface HealthContext {
  clock: Clock;
  host: LinkHost;
  grace: GracePeriod;
  membership: Membership;
  /** The evaluation to adopt: the owner's, if that is another replica and it can be heard. */
  fromOwner(cluster: ClusterHealth): PublishedHealth | undefined;
  publish(cluster: ClusterHealth): void;
}

/**
 * A cluster's health, which is current on every replica. The owner evaluates it, and the others adopt what the owner
 * publishes. A replica that does not hear the owner evaluates it too, as it has all the signals that it can get.
 */
export class ClusterHealth implements TunnelledCluster {
  object: MemberCluster;
  /** It has no history. */
  status: MemberClusterStatus;
  isOwned = false;
  /** Whether the signals support the state. Otherwise it stands only because they prove nothing else. */
  isConfirmed = false;
  readonly links: LinkTable;
  /** Notified when the object, the status, a tunnel or the outcome of a probe has changed. */
  readonly changes = new Notifier();
  readonly history = new History(() => this.object.status?.history ?? []);
  readonly #context: HealthContext;
  readonly #clones: CloneDetector;
  #health = neverConnected;
  /** The owner's evaluation that the status is from. It is undefined while this replica evaluates. */
  #adopted: PublishedHealth | undefined;
  /** When time alone may next change the evaluation. */
  #timer: { dueAt: number; cancel(): void } | undefined;
  #isRemoved = false;
  #outage: FedError | undefined;
  /** The inputs from which the status was last built. Most signals leave them as they are. */
  #inputs = '';

  constructor(object: MemberCluster, links: LinkTable, context: HealthContext, signal: AbortSignal) {
    const { status } = object;
    this.object = object;
    this.links = links;
    this.#context = context;
    this.#clones = new CloneDetector({ links, host: context.host }, () => this.#onNews());
    this.status = statusOf(neverConnected, undefined, { links });
    if (status?.state) {
      // Nothing vouches for a stored status beyond the last renewal of a replica that could have changed it.
      const { history = [], ...withdrawn } = withdrawStatus(
        status,
        noHub,
        context.membership.attendedUntilMs,
      );
      this.history.unstored = history;
      this.#inherit(withdrawn);
    }
    links.changes.listen(() => this.#onNews(), signal);
    signal.addEventListener('abort', () => this.#stopEvaluating());
  }

  get name(): string {
    return this.object.metadata.name;
  }

  /** The status with the last confirmed state in place of an `Unknown` that says nothing about the cluster itself. */
  get confirmedStatus(): MemberClusterStatus {
    const { status } = this;
    return isWithdrawn(status) ? lastConfirmed({ ...status, history: this.history.changes }) : status;
  }

  /** Whether the good news in the status is withdrawn, since no replica has been able to confirm it. */
  get isWithdrawn(): boolean {
    const { newest } = this.history;
    return !this.isConfirmed && newest?.state === 'Unknown' && isUnconfirmed(newest);
  }

  /** The state to act on. It is `Unknown` if the cluster may have recovered without the hub's knowledge. */
  get provenState(): HealthState {
    const { clock, grace } = this.#context;
    const isProven = this.isConfirmed && !isInGrace(grace.current, clock.now(), this.timers);
    return isProven ? this.status.state : 'Unknown';
  }

  /** The routes that reads may use. A new agent may run in a clone, so it waits while a trusted one can serve. */
  get servingRoutes(): Route[] {
    const { routes } = this.links;
    if (routes.length < 2) return routes;
    const trusted = routes.filter(({ agent }) => this.#clones.isTrusted(agent));
    return trusted.some(({ isFailing, tunnel }) => !isFailing && !tunnel.isDraining) ? trusted : routes;
  }

  /** The agents' own interval counts, since they keep the old one until a changed setting reaches them. */
  get timers(): Timers {
    const [slowest] = this.links.agents.sort((a, b) => b.timers.intervalMs - a.timers.intervalMs);
    return slowest?.timers ?? timersFor(intervalMsOf(this.object.spec?.interval));
  }

  /** The status at this moment, with the figures that change too often to be stored. */
  get liveStatus(): LiveStatus {
    const now = this.#context.clock.now();
    // After a stall of this process, a request may be served before the timers that are due.
    if (this.#adopted || now >= (this.#timer?.dueAt ?? Infinity)) this.evaluate();
    const { routes, heartbeatAt } = this.links;
    const roundTrips = routes.flatMap(({ tunnel }) => tunnel.roundTripMs ?? []);
    return {
      ...this.status,
      heartbeatAgeMs: Number.isFinite(heartbeatAt) ? Math.max(Math.round(now - heartbeatAt), 0) : undefined,
      roundTripMs: roundTrips.length > 0 ? Math.min(...roundTrips) : undefined,
      nodes: [...new Set(routes.map(({ agent }) => agent))].map(({ claims }) => claims.node).sort(),
    };
  }

  /** Why the cluster serves no data, if that is known. */
  get outage(): FedError | undefined {
    if (this.#isRemoved) return new FedError('UnknownCluster', 'it has left the fleet');
    const { state, reason, message } = this.status;
    if (servesData(state)) return undefined;
    // The hub's doubts stop no read that has a tunnel. After a change of replicas or a stall, one is likely to come soon.
    const mayRead = this.links.hasTunnel || reason === 'NotHeardYet' || reason === 'HubOverloaded';
    if (state === 'Unknown' && !isCloned(this.status) && mayRead) return undefined;
    const code = headlineOf({ state, reason });
    if (this.#outage?.code !== code || this.#outage.message !== message)
      this.#outage = new FedError(code, message);
    return this.#outage;
  }

  /** What this replica publishes. */
  get published(): PublishedHealth | undefined {
    if (this.#adopted || !this.#context.membership.hasJoined) return undefined;
    const { isOwned, status, isConfirmed, history } = this;
    return { isOwned, status, isConfirmed, unstored: history.unstored, trusted: this.#clones.trusted };
  }

  /** Says which of hub and agent is short of CPU, if either is. A timeout then says nothing about the cluster. */
  get overload(): Health | undefined {
    const { clock, grace } = this.#context;
    const agents = this.links.agents.map(({ signals }) => signals);
    return grace.overload ?? starvationOf({ agents, now: clock.now(), timers: this.timers });
  }

  /** Says why the hub may not hear agents that are well, if the cluster has no tunnel and that may be the cause. */
  get unheardCause(): Health | undefined {
    const { clock, grace } = this.#context;
    const { current } = grace;
    return !this.links.hasTunnel && isInGrace(current, clock.now(), this.timers) ? current.cause : undefined;
  }

  /** Returns our own trouble in place of a read's timeout, if that is the likelier cause. */
  explainTimeout(error: FedError): FedError {
    const cause = this.overload ?? this.unheardCause;
    return cause ? new FedError('Unknown', `${error.message}: ${cause.message}`) : error;
  }

  update(object: MemberCluster): void {
    const known = this.history.newest?.at ?? '';
    const { status } = (this.object = object);
    // Another replica may have known more than this one does, as while this one was paused.
    if (!this.#adopted && !this.isConfirmed && status?.state && (status.history?.at(-1)?.at ?? '') > known)
      this.#inherit({ ...status, history: undefined });
    // It may also have withdrawn a status that this one can confirm.
    this.#inputs = '';
    this.#onNews();
  }

  remove(): void {
    this.#isRemoved = true;
    this.#clones.reset();
    this.links.close(new FedError('KeyRejected', 'the cluster has left the fleet'));
    this.changes.notify();
  }

  /** Brings the status up to date. Call it when the owner, or what the owner has published, may have changed. */
  evaluate(): void {
    if (this.#isRemoved) return;
    const published = this.isOwned ? undefined : this.#context.fromOwner(this);
    if (published && published === this.#adopted) return;
    if (published && !this.#adopted) this.#context.publish(this);
    this.#adopted = published;
    // Until this replica has joined, it knows too little to evaluate, and nobody can ask it.
    if (!published) return this.#context.membership.hasJoined ? this.#evaluateSignals() : undefined;
    this.#stopEvaluating();
    this.#clones.reset(published.trusted);
    this.history.unstored = published.unstored;
    this.isConfirmed = published.isConfirmed;
    this.#inherit(published.status);
    this.changes.notify();
  }

  #onNews(): void {
    this.evaluate();
    this.changes.notify();
  }

  #evaluateSignals(): void {
    const { clock, grace, membership } = this.#context;
    const { links, timers } = this;
    const now = clock.now();
    const { agents, workedAt } = links;
    const previous = this.#health;
    const signals = agents.map((agent) => agent.signals);
    const evidence = { agents: signals, previous, now, workedAt, grace: grace.current, timers };
    const health = this.#clones.evaluate(agents, timers, evidence.grace.until) ?? evaluateHealth(evidence);
    const isDoubt = health.state === 'Unknown' && !isCloned(health);
    this.isConfirmed = (health !== previous && !isDoubt) || health.state === 'Pending';
    if (health !== previous)
      this.#health = { ...health, message: withRemedy(health.state, health.reason, health.message) };
    links.onRoutine = isSettled(health, evidence) ? undefined : () => this.evaluate();
    this.#evaluateAt(Math.min(nextChangeAt(evidence), this.#clones.dueAt));

    const owner = membership.ranking(this.name)[0]?.name;
    const hasHeartbeat = now - links.heartbeatAt < timers.detectionMs;
    // The doubt began when the cluster could last be read, which a replica that only adopted its state may not know.
    const isDated = isDoubt && servesData(previous.state) && Number.isFinite(workedAt);
    const sinceMs = Date.now() - (isDated ? now - workedAt : 0);
    const facts = { links, owner, hasHeartbeat, isConfirmed: this.isConfirmed, sinceMs };
    const status = statusOf(this.#health, this.status, facts);
    const inputs = [digestOf(status), this.isConfirmed, this.isOwned, ...this.#clones.trusted].join();
    if (inputs === this.#inputs) return;
    this.#inputs = inputs;
    if (this.isConfirmed || isDoubt) this.history.record(status, sinceMs);
    this.status = status;
    this.#context.publish(this);
    this.changes.notify();
  }

  /** A timer that is due earlier is left alone, so that most evaluations cost no new one. */
  #evaluateAt(dueAt: number): void {
    const { clock } = this.#context;
    if (this.#timer && this.#timer.dueAt <= dueAt && clock.now() < this.#timer.dueAt) return;
    this.#timer?.cancel();
    const evaluate = (): void => {
      this.#timer = undefined;
      this.evaluate();
    };
    this.#timer =
      dueAt < Infinity ? { dueAt, cancel: clock.after(dueAt - clock.now(), evaluate) } : undefined;
  }

  #stopEvaluating(): void {
    this.#timer?.cancel();
    this.#timer = this.links.onRoutine = undefined;
  }

  /** Starts from another replica's status, which stands until the signals prove something else. */
  #inherit(status: MemberClusterStatus): void {
    const { state, reason, message } = status;
    this.#health = state === 'Pending' ? neverConnected : { state, reason, message };
    this.#inputs = '';
    if (isCloned(status)) this.#clones.inherit(this.#health);
    this.status = status;
  }
}

function digestOf(status: MemberClusterStatus): string {
  const { state, reason, message, kubernetesVersion, agentVersion, owner, conditions } = status;
  return [
    state,
    reason,
    message,
    kubernetesVersion,
    agentVersion,
    owner,
    ...conditions.map((one) => one.status),
  ].join();
}
