import type { Clock } from '../../../shared/base/runtime.ts';
import type { Claims, Fault } from '../../../shared/tunnel/messages.ts';
import { type Timers, timersFor } from '../../../shared/tunnel/timers.ts';
import type { PeerLink } from '../peers/index.ts';
import { cutsKept, noTunnel } from './agent-link.ts';
import type { Cut, LinkSignals, TunnelSignals } from './signals.ts';

/** One stall of a starved agent says nothing of how long the next will be, so each report excuses this much silence. */
const excusedMs = 20_000;
/** A time that has passed through a feed is this exact. */
const sameCutMs = 100;

export type Probe =
  | { ok: true; at: number; workedAt: number }
  | { ok: false; failures: number; firstFailedAt: number; fault: Fault; answered: boolean };

/** What all the replicas together know of one agent. The fields are those of `LinkSignals`. */
export interface Signals {
  firstHeardAt: number;
  heardAt: number;
  heartbeatAt?: number;
  /** It is undefined until the first probe of a new tunnel has ended. */
  probe?: Probe;
  check?: { at: number; fault?: Fault };
  /** Why the agent's latest test of new connections failed. */
  blocked?: Fault;
  dial?: Fault;
  /** If the agent says that it is short of CPU, its silence counts only from this time. */
  starvedUntil?: number;
}

/** The replica that has a link: another one, or else this one. */
export type Holder = PeerLink | undefined;

/** A way to an agent: one of its tunnels, on whichever replica holds it. */
export interface Route {
  readonly agent: AgentView;
  readonly holder: Holder;
  /** The tunnel's latest signals. */
  tunnel: TunnelSignals;
  isFailing: boolean;
}

/**
 * One running agent, as every replica sees it. Its tunnel and its heartbeats may be on different replicas, and may
 * move, so this joins their records. What a replica has told us stays known when that replica is lost.
 */
export class AgentView {
  readonly claims: Claims;
  readonly timers: Timers;
  /** Its open tunnels, newest first. It has several only while one of them drains. */
  routes: Route[] = [];
  heardAt = -Infinity;
  heartbeatAt: number | undefined;
  report: LinkSignals['report'];
  readonly #clock: Clock;
  readonly #links = new Map<Holder, { signals: LinkSignals; revision: number; route?: Route }>();
  #firstHeardAt = Infinity;
  #probedAt = -Infinity;
  #check: LinkSignals['check'];
  /** Since when it has had no working tunnel, over however many tunnels and replicas. */
  #failingSince: number | undefined;
  /** The cuts of the links that are gone. */
  #earlierCuts: readonly Cut[] = [];

  constructor(claims: Claims, clock: Clock) {
    this.claims = claims;
    this.timers = timersFor(claims.intervalMs);
    this.#clock = clock;
  }

  get signals(): Signals {
    const { at = 0, blocked, dial, delayMs } = this.report ?? {};
    return {
      firstHeardAt: this.#firstHeardAt,
      heardAt: this.heardAt,
      heartbeatAt: this.heartbeatAt,
      probe: this.#probe(),
      check: this.#check,
      blocked,
      dial,
      starvedUntil: delayMs && at + excusedMs,
    };
  }

  /** Its latest tunnels that were cut, oldest first. */
  get cuts(): Cut[] {
    const cuts = [...this.#earlierCuts, ...[...this.#links.values()].flatMap(({ signals }) => signals.cuts)];
    // A replica whose feed begins again tells of the same cuts once more, at nearly the same times.
    return cuts
      .sort((a, b) => a.closedAt - b.closedAt)
      .filter((cut, index) => cut.openedAt > (cuts[index - 1]?.openedAt ?? -Infinity) + sameCutMs)
      .slice(-cutsKept);
  }

  /** Whether no replica has a link to it, and its silence has had time to count. */
  get isGone(): boolean {
    if (this.#links.size > 0) return false;
    const { heardAt, starvedUntil = heardAt } = this.signals;
    return this.#clock.now() - Math.max(heardAt, starvedUntil) >= this.timers.detectionMs;
  }

  /** Whether its API server answers it, as far as either path shows. */
  get readsApiServer(): boolean {
    const { probe, check } = this.signals;
    if (probe?.ok) return true;
    return check !== undefined && !check.fault && this.#clock.now() - check.at < this.timers.detectionMs;
  }

  get hasWorkingTunnel(): boolean {
    return this.routes.some(({ isFailing }) => !isFailing);
  }

  /** Takes one replica's record of the agent, or the end of it. Returns whether that is news. */
  update(holder: Holder, signals: LinkSignals | undefined): boolean {
    const before = this.#links.get(holder);
    if (signals) {
      const { tunnel, revision } = signals;
      const isFailing = signals.failure !== undefined;
      // A route stays the same object for as long as its tunnel can be reached, since reads remember those that failed.
      const kept = before?.route?.tunnel.id === tunnel?.id ? before?.route : undefined;
      const route = tunnel && Object.assign(kept ?? { agent: this, holder }, { tunnel, isFailing });
      this.#links.set(holder, { signals, revision, route });
      this.#absorb(signals);
    } else if (before) {
      if (before.signals.cuts.length > 0) this.#earlierCuts = this.cuts;
      this.#links.delete(holder);
    }
    if (before?.revision === signals?.revision) return false;
    this.#arrange();
    return true;
  }

  #absorb({ firstHeardAt, heardAt, heartbeatAt, probedAt = -Infinity, report, check }: LinkSignals): void {
    this.#firstHeardAt = Math.min(this.#firstHeardAt, firstHeardAt);
    this.heardAt = Math.max(this.heardAt, heardAt);
    this.#probedAt = Math.max(this.#probedAt, probedAt);
    if (heartbeatAt !== undefined) this.heartbeatAt = Math.max(this.heartbeatAt ?? heartbeatAt, heartbeatAt);
    if (report && report.at >= (this.report?.at ?? -Infinity)) this.report = report;
    if (check && check.at >= (this.#check?.at ?? -Infinity)) this.#check = check;
  }

  #arrange(): void {
    // An agent dials again only when it has lost its tunnel or was asked to, so any other older tunnel is dead.
    this.routes = [...this.#links.values()]
      .flatMap(({ route }) => route ?? [])
      .sort((a, b) => b.tunnel.openedAt - a.tunnel.openedAt)
      .filter(({ tunnel }, index) => index === 0 || tunnel.isDraining);
    if (this.#workedAt() !== undefined) this.#failingSince = undefined;
    else if (this.routes.length === 0 || this.#failure())
      this.#failingSince ??= this.#failure()?.firstAt ?? this.#clock.now();
  }

  #workedAt(): number | undefined {
    return this.routes.find(({ tunnel }) => tunnel.workedAt !== undefined)?.tunnel.workedAt;
  }

  /** The newest run of failures since a probe last succeeded. */
  #failure(): LinkSignals['failure'] {
    return [...this.#links.values()]
      .flatMap(({ signals: { failure }, route }) => {
        const isOpen = route !== undefined && this.routes.includes(route);
        return failure && (isOpen || failure.firstAt > this.#probedAt) ? failure : [];
      })
      .sort((a, b) => b.firstAt - a.firstAt)[0];
  }

  #probe(): Probe | undefined {
    const workedAt = this.#workedAt();
    if (workedAt !== undefined) return { ok: true, at: this.#probedAt, workedAt };
    const firstFailedAt = this.#failingSince;
    if (firstFailedAt === undefined) return undefined;
    const { count = 1, fault = noTunnel, answered = false } = this.#failure() ?? {};
    if (this.routes.length > 0) return { ok: false, failures: count, firstFailedAt, fault, answered };
    // With no tunnel there is nothing to probe, so the time of a second probe confirms the failure.
    const failures = this.#clock.now() - firstFailedAt >= this.timers.reprobeMs ? 2 : count;
    return { ok: false, failures, firstFailedAt, fault: noTunnel, answered: false };
  }
}
