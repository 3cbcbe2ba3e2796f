import { randomUUID } from 'node:crypto';
import type { Clock } from '../../../shared/base/clock.ts';
import { FedError } from '../../../shared/base/errors.ts';
import {
  type Claims,
  type Fault,
  faultOf,
  type Findings,
  type LeasesReport,
  parseMessage,
  type ProbeAnswer,
  probeAnswerSchema,
  type Report,
} from '../../../shared/tunnel/messages.ts';
import { type Timers, timersFor } from '../../../shared/tunnel/timers.ts';
import type { Tunnel } from '../../../shared/tunnel/tunnel.ts';

/** Enough to tell a rhythm, and flapping. */
const cutsKept = 10;

/** The hub's end of one running agent: its heartbeats, its newest tunnel, and the probes through that. */
export class AgentLink {
  readonly claims: Claims;
  readonly timers: Timers;
  readonly pendingDiagnosis = new PendingRequest<Findings>();
  readonly pendingLeaseRead = new PendingRequest<LeasesReport>();
  /** Its latest tunnels that have closed, oldest first. */
  cuts: readonly Cut[] = [];
  roundTripMs: number | undefined;
  kubernetesVersion: string | undefined;
  readonly #clock: Clock;
  readonly #onChange: () => void;
  readonly #signals: Signals;
  #tunnel: Tunnel | undefined;
  #tunnelCount = 0;
  /** The probe under way, and the wait after it. There is none once the link has ended. */
  #round: { cancelWait?: () => void } | undefined = {};

  constructor(claims: Claims, clock: Clock, onChange: () => void) {
    this.claims = claims;
    this.timers = timersFor(claims.intervalMs);
    this.#clock = clock;
    this.#onChange = onChange;
    this.#signals = { firstHeardAt: clock.now(), heardAt: clock.now() };
    // Not at once, as whoever makes the link is about to give it a tunnel or a report.
    queueMicrotask(() => {
      if (this.#tunnelCount === 0) void this.#startRound();
    });
  }

  get signals(): Signals {
    return { ...this.#signals, heardAt: Math.max(this.#signals.heardAt, this.#tunnel?.heardAt ?? 0) };
  }

  /** Changes when the cluster's status, or the choice of a tunnel, may. */
  get summary(): string {
    const { probe } = this.#signals;
    const outcome = probe?.ok === false ? `failed ${probe.answered}` : probe?.ok;
    return `${this.claims.agent} ${this.#tunnelCount} ${this.tunnel?.draining.aborted} ${outcome} ${this.kubernetesVersion}`;
  }

  get heartbeatAt(): number | undefined {
    return this.#signals.heartbeatAt;
  }

  /** Whether this agent alone makes its cluster `Ready`. A signal that leaves it so needs no new verdict. */
  get isHealthy(): boolean {
    const { probe, blocked, heartbeatAt = -Infinity } = this.#signals;
    return probe?.ok === true && !blocked && this.#clock.now() - heartbeatAt < this.timers.heartbeatLostMs;
  }

  /** Whether its API server answers it, as far as either path shows. */
  get readsApiServer(): boolean {
    const { probe, check } = this.#signals;
    if (probe?.ok) return true;
    return check !== undefined && !check.fault && this.#clock.now() - check.at < this.timers.detectionMs;
  }

  get hasWorkingTunnel(): boolean {
    return this.tunnel !== undefined && this.#signals.probe?.ok !== false;
  }

  /** If it is open. */
  get tunnel(): Tunnel | undefined {
    return this.#tunnel?.closed.aborted ? undefined : this.#tunnel;
  }

  heartbeat(report: Report): void {
    const wasHealthy = this.isHealthy;
    this.#signals.heartbeatAt = this.#signals.heardAt = this.#clock.now();
    this.report(report, wasHealthy);
  }

  report({ check, blocked, dial, kubernetesVersion }: Report, wasHealthy = this.isHealthy): void {
    const isSameVersion = kubernetesVersion === this.kubernetesVersion;
    const at = this.#clock.now() - (check?.ageMs ?? 0);
    if (check && at > (this.#signals.check?.at ?? -Infinity))
      this.#signals.check = { at, fault: check.fault };
    this.#signals.blocked = blocked;
    this.#signals.dial = dial;
    this.kubernetesVersion = kubernetesVersion;
    if (!(wasHealthy && this.isHealthy && isSameVersion)) this.#onChange();
  }

  attach(tunnel: Tunnel): void {
    const old = this.#tunnel;
    this.#tunnel = tunnel;
    this.#tunnelCount++;
    this.#signals.dial = undefined;
    if (old?.draining.aborted) void old.retire();
    else old?.close(new FedError('Cancelled', 'the agent has opened a newer tunnel'));
    const openedAt = this.#clock.now();
    tunnel.draining.addEventListener('abort', this.#onChange);
    tunnel.closed.addEventListener('abort', () => {
      if (!tunnel.draining.aborted)
        this.cuts = [...this.cuts, { openedAt, closedAt: this.#clock.now() }].slice(-cutsKept);
      if (this.#tunnel !== tunnel) return;
      void this.#startRound();
      this.#onChange();
    });
    void this.#startRound();
    this.#onChange();
  }

  /** Sends the agent to another replica. What is under way may finish. */
  retire(): void {
    this.#stopProbing();
    void this.tunnel?.retire();
  }

  close(reason: FedError): void {
    this.#stopProbing();
    this.#tunnel?.close(reason);
  }

  /** Ends the round before it, so that a tunnel that opens or closes is probed at once. */
  async #startRound(): Promise<void> {
    if (!this.#round) return;
    this.#round.cancelWait?.();
    const round = (this.#round = {});
    const startedAt = this.#clock.now();
    const outcome = await this.#probe().catch((error: unknown) => FedError.from(error));
    if (this.#round !== round) return;
    const wasHealthy = this.isHealthy;
    if (outcome instanceof FedError) this.#fail(faultOf(outcome), false);
    else {
      this.roundTripMs = Math.max(this.#clock.now() - startedAt - outcome.readMs, 0);
      if (outcome.fault) this.#fail(outcome.fault, true);
      else this.#signals.probe = { ok: true, at: this.#clock.now() };
    }
    const { probe } = this.#signals;
    const everyMs =
      probe?.ok === false && probe.failures === 1 ? this.timers.reprobeMs : this.timers.intervalMs;
    const waitMs = Math.max(startedAt + everyMs - this.#clock.now(), 0);
    this.#round.cancelWait = this.#clock.after(waitMs, () => void this.#startRound());
    if (!(wasHealthy && this.isHealthy)) this.#onChange();
  }

  #stopProbing(): void {
    this.#round?.cancelWait?.();
    this.#round = undefined;
  }

  #fail(fault: Fault, answered: boolean): void {
    const before = this.#signals.probe?.ok === false ? this.#signals.probe : undefined;
    const firstFailedAt = before?.firstFailedAt ?? this.#clock.now();
    this.#signals.probe = {
      ok: false,
      failures: (before?.failures ?? 0) + 1,
      firstFailedAt,
      fault,
      answered,
    };
    if (!answered) this.roundTripMs = undefined;
  }

  async #probe(): Promise<ProbeAnswer> {
    const { tunnel } = this;
    if (!tunnel) throw new FedError('ConnectionLost', 'no tunnel is open');
    return parseMessage(probeAnswerSchema, await tunnel.probe(this.timers.probeTimeoutMs));
  }
}

/** The life of a tunnel that has closed. */
export interface Cut {
  openedAt: number;
  closedAt: number;
}

export type Probe =
  | { ok: true; at: number }
  | {
      ok: false;
      /** In a row. */
      failures: number;
      firstFailedAt: number;
      fault: Fault;
      /** The agent answered through the tunnel that its read had failed. */
      answered: boolean;
    };

/** What the hub knows of one agent. Times are on the hub's monotonic clock. */
export interface Signals {
  firstHeardAt: number;
  /** On any path. */
  heardAt: number;
  heartbeatAt?: number;
  probe?: Probe;
  /** The agent's own latest read of its API server. */
  check?: { at: number; fault?: Fault };
  blocked?: Fault;
  dial?: Fault;
}

interface Request<Answer> {
  id: string;
  onCollected(): void;
  resolve(answer: Answer): void;
}

/** The way to an agent that has no tunnel: a request waits here for a heartbeat, and a later one brings the answer. */
export class PendingRequest<Answer extends { id: string }> {
  #request: Request<Answer> | undefined;

  /** Resolves with the agent's answer. The request is withdrawn when the signal aborts, and then it never does. */
  ask(onCollected: () => void, signal: AbortSignal): Promise<Answer> {
    return new Promise((resolve) => {
      if (signal.aborted) return;
      const request = (this.#request = { id: randomUUID(), onCollected, resolve });
      signal.addEventListener('abort', () => {
        if (this.#request === request) this.#request = undefined;
      });
    });
  }

  /** Takes what a heartbeat brought, and gives the request for its reply. */
  exchange(answer: Answer | undefined): string | undefined {
    const request = this.#request;
    if (!request) return undefined;
    if (answer?.id === request.id) {
      this.#request = undefined;
      request.resolve(answer);
      return undefined;
    }
    request.onCollected();
    // The reply may be lost, so the request stays. Its deadline must not move each time.
    request.onCollected = () => {};
    return request.id;
  }
}
