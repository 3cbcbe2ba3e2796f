import { randomUUID } from 'node:crypto';
import { FedError } from '../../../shared/base/errors.ts';
import { abortable, type Clock } from '../../../shared/base/runtime.ts';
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

/** This many are enough for a diagnosis to recognise periodic cuts and flapping. */
const cutsKept = 10;

export type Probe =
  | { ok: true; at: number }
  | {
      ok: false;
      failures: number;
      firstFailedAt: number;
      fault: Fault;
      /** Whether the tunnel worked, and the agent answered that its own read had failed. */
      answered: boolean;
    };

/** What the hub knows of one agent. Times are on the hub's monotonic clock. */
export interface Signals {
  firstHeardAt: number;
  /** When anything last arrived, by heartbeat or through the tunnel. */
  heardAt: number;
  heartbeatAt?: number;
  probe?: Probe;
  /** The agent's own latest read of its API server. */
  check?: { at: number; fault?: Fault };
  /** Why the agent's latest test of new connections failed. */
  blocked?: Fault;
  dial?: Fault;
}

export interface Cut {
  openedAt: number;
  closedAt: number;
}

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
    // The first probe is deferred, since the caller is about to give the link a tunnel or a report.
    queueMicrotask(() => {
      if (this.#tunnelCount === 0) void this.#startRound();
    });
  }

  get signals(): Signals {
    return { ...this.#signals, heardAt: Math.max(this.#signals.heardAt, this.#tunnel?.receivedAt ?? 0) };
  }

  /** A string that changes whenever the cluster's status or the choice of a tunnel may change. */
  get summary(): string {
    const { probe } = this.#signals;
    const outcome = probe?.ok === false ? `failed ${probe.answered}` : probe?.ok;
    return `${this.claims.agent} ${this.#tunnelCount} ${this.tunnel?.draining.aborted} ${outcome} ${this.kubernetesVersion}`;
  }

  get heartbeatAt(): number | undefined {
    return this.#signals.heartbeatAt;
  }

  /** Repeats the `Ready` rule of `evaluateHealth`, which is not called while this holds. Change the two together. */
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

  /** Probes, and schedules the next round. A call supersedes the current round, so a new tunnel is probed at once. */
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
    const failures = (before?.failures ?? 0) + 1;
    this.#signals.probe = { ok: false, failures, firstFailedAt, fault, answered };
    if (!answered) this.roundTripMs = undefined;
  }

  async #probe(): Promise<ProbeAnswer> {
    const { tunnel } = this;
    if (!tunnel) throw new FedError('ConnectionLost', 'no tunnel is open');
    return parseMessage(probeAnswerSchema, await tunnel.probe(this.timers.probeTimeoutMs));
  }
}

/** Asks an agent that has no tunnel: the reply to one heartbeat carries the request, and a later one the answer. */
class PendingRequest<Answer extends { id: string }> {
  #request: { id: string; onCollected?: () => void; resolve(answer: Answer): void } | undefined;

  /** `onCollected` is called when the request is first sent. The request is withdrawn when the signal aborts. */
  async ask(signal: AbortSignal, onCollected?: () => void): Promise<Answer> {
    signal.throwIfAborted();
    const answer = new Promise<Answer>((resolve) => {
      const request = (this.#request = { id: randomUUID(), onCollected, resolve });
      signal.addEventListener('abort', () => {
        if (this.#request === request) this.#request = undefined;
      });
    });
    return await abortable(answer, signal);
  }

  /** Takes the answer that a heartbeat brought, if any, and returns the request ID to put in its reply. */
  exchange(answer: Answer | undefined): string | undefined {
    const request = this.#request;
    if (!request) return undefined;
    if (answer?.id === request.id) {
      this.#request = undefined;
      request.resolve(answer);
      return undefined;
    }
    request.onCollected?.();
    // The reply may be lost, so the request stays. Its deadline must not move each time that it is sent.
    request.onCollected = undefined;
    return request.id;
  }
}
