import { randomBytes } from 'node:crypto';
import { FedError } from '../../../shared/base/errors.ts';
import { type Clock, whenQuiet } from '../../../shared/base/runtime.ts';
import { markBytes } from '../../../shared/member/resource-version.ts';
import {
  type Claims,
  type Fault,
  faultOf,
  parseMessage,
  probeAnswerSchema,
  type Report,
} from '../../../shared/tunnel/messages.ts';
import { type Timers, timersFor } from '../../../shared/tunnel/timers.ts';
import type { Tunnel } from '../../../shared/tunnel/tunnel.ts';
import type { LinkSignals, TunnelSignals } from './signals.ts';

/** This many are enough for a diagnosis to recognise periodic cuts and flapping. */
export const cutsKept = 10;
/** While a probe waits behind data on a slow link, that data is recorded this often. */
const progressMs = 1000;

export const noTunnel: Fault = { code: 'ConnectionLost', message: 'no tunnel is open' };

/** Revisions and tunnels are numbered across the process, so a link that is made anew repeats no number. */
let serial = 0;

/** This replica's end of one running agent: the tunnel and the heartbeats that have landed here, if either has. */
export class AgentLink {
  readonly timers: Timers;
  readonly signals: LinkSignals;
  tunnel: Tunnel | undefined;
  /** Whether the link is over, as it is once its agent has no tunnel here and has been silent for the detection time. */
  isClosed = false;
  readonly #clock: Clock;
  readonly #onChange: (link: AgentLink) => void;
  #cancelTimer: (() => void) | undefined;
  #mustMoveHeartbeat = false;

  constructor(claims: Claims, clock: Clock, onChange: (link: AgentLink) => void) {
    const now = clock.now();
    this.timers = timersFor(claims.intervalMs);
    this.signals = { claims, revision: ++serial, firstHeardAt: now, heardAt: now, cuts: [] };
    this.#clock = clock;
    this.#onChange = onChange;
    this.#closeWhenSilent();
  }

  /** Returns whether the agent may keep the connection that the heartbeat came on. */
  heartbeat(report: Report): boolean {
    const { signals } = this;
    const now = this.#clock.now();
    const wasLost = now - (signals.heartbeatAt ?? -Infinity) >= this.timers.heartbeatLostMs;
    signals.heartbeatAt = now;
    this.report(report, wasLost);
    const mayStay = !this.#mustMoveHeartbeat;
    this.#mustMoveHeartbeat = false;
    return mayStay;
  }

  report({ check, blocked, dial, delayMs, kubernetesVersion }: Report, isNews = false): void {
    const { signals } = this;
    const now = (signals.heardAt = this.#clock.now());
    const before = gistOf(signals);
    const at = now - (check?.ageMs ?? 0);
    if (check && at > (signals.check?.at ?? -Infinity)) signals.check = { at, fault: check.fault };
    signals.report = { at: now, blocked, dial, delayMs, kubernetesVersion };
    this.#changed(isNews || gistOf(signals) !== before);
  }

  attach(tunnel: Tunnel): void {
    const { signals, tunnel: old } = this;
    const openedAt = (signals.heardAt = this.#clock.now());
    const state: TunnelSignals = { id: ++serial, mark: newMark(), openedAt, isDraining: false };
    this.tunnel = tunnel;
    signals.tunnel = state;
    signals.failure = undefined;
    if (old?.draining.aborted) old.retire();
    else old?.close(new FedError('Cancelled', 'the agent has opened a newer tunnel'));
    tunnel.draining.addEventListener('abort', () => {
      state.isDraining = true;
      this.#changed(true);
    });
    tunnel.closed.addEventListener('abort', () => {
      const cut = { openedAt, closedAt: this.#clock.now() };
      if (!state.isDraining) signals.cuts = [...signals.cuts, cut].slice(-cutsKept);
      if (this.tunnel !== tunnel || this.isClosed) return;
      signals.heardAt = Math.max(signals.heardAt, tunnel.receivedAt);
      this.tunnel = signals.tunnel = undefined;
      if (!state.isDraining) this.#fail(noTunnel, false);
      this.#closeWhenSilent();
      this.#changed(true);
    });
    void this.#probe(tunnel, state);
    this.#changed(true);
  }

  /** Asks the agent to connect anew, which may take it to another replica. Its tunnel here works until it has. */
  evict(): void {
    this.#mustMoveHeartbeat = true;
    if (this.tunnel?.draining.aborted === false) this.tunnel.drain();
  }

  close(reason: FedError): void {
    this.isClosed = true;
    this.#cancelTimer?.();
    this.tunnel?.close(reason);
    this.tunnel = undefined;
    this.#onChange(this);
  }

  #changed(isNews: boolean): void {
    if (isNews) this.signals.revision = ++serial;
    if (!this.isClosed) this.#onChange(this);
  }

  #closeWhenSilent(): void {
    this.#cancelTimer?.();
    this.#cancelTimer = whenQuiet(
      this.#clock,
      this.timers.detectionMs,
      () => this.signals.heardAt,
      () => this.close(new FedError('Timeout', 'the agent has gone silent')),
    );
  }

  #after(ms: number, call: () => void): void {
    this.#cancelTimer?.();
    this.#cancelTimer = this.#clock.after(ms, call);
  }

  /** Probes the tunnel, and schedules the next probe unless the tunnel has been closed or replaced meanwhile. */
  async #probe(tunnel: Tunnel, state: TunnelSignals): Promise<void> {
    const { signals, timers } = this;
    const startedAt = this.#clock.now();
    // Data that is read just after a stall of this process may be old, so it counts only between timers that are on time.
    let tick = { at: startedAt, isOnTime: false };
    const noteProgress = (): void => {
      const { busyAt } = tunnel;
      const at = this.#clock.now();
      signals.heardAt = Math.max(signals.heardAt, tunnel.receivedAt);
      if (state.workedAt !== undefined && tick.isOnTime && busyAt >= tick.at) state.workedAt = busyAt;
      tick = { at, isOnTime: at - tick.at < 2 * progressMs };
      this.#after(progressMs, noteProgress);
      this.#changed(false);
    };
    this.#after(progressMs, noteProgress);
    const outcome = await tunnel
      .probe(timers.probeTimeoutMs)
      .then((answer) => parseMessage(probeAnswerSchema, answer))
      .catch((error: unknown) => FedError.from(error));
    if (this.tunnel !== tunnel) return;
    const now = this.#clock.now();
    const worked = state.workedAt !== undefined;
    const answered = !(outcome instanceof FedError);
    const fault = answered ? outcome.fault : faultOf(outcome);
    signals.heardAt = Math.max(signals.heardAt, tunnel.receivedAt);
    state.roundTripMs = answered
      ? Number(Math.max(now - startedAt - outcome.readMs, 0).toFixed(1))
      : undefined;
    // The answer may have waited in a buffer, so it is dated to the earliest time at which the read can have ended.
    const readAt = Math.min(startedAt + (answered ? outcome.readMs : 0), now);
    state.workedAt = fault ? undefined : Math.max(state.workedAt ?? readAt, readAt);
    if (fault) {
      state.mark = newMark();
      this.#fail(fault, answered);
    } else {
      signals.failure = undefined;
      signals.probedAt = state.workedAt;
    }
    const everyMs = signals.failure?.count === 1 ? timers.reprobeMs : timers.intervalMs;
    this.#after(startedAt + everyMs - now, () => void this.#probe(tunnel, state));
    this.#changed(fault !== undefined || !worked);
  }

  #fail(fault: Fault, answered: boolean): void {
    const { firstAt = this.#clock.now(), count = 0 } = this.signals.failure ?? {};
    this.signals.failure = { firstAt, count: count + 1, fault, answered };
  }
}

function newMark(): string {
  return randomBytes(markBytes).toString('base64url');
}

/** The parts of the agent's reports whose change is news. */
function gistOf({ report, check }: LinkSignals): string {
  const { blocked, dial, delayMs, kubernetesVersion } = report ?? {};
  return `${check?.fault?.code} ${blocked?.code} ${dial?.code} ${delayMs === undefined} ${kubernetesVersion}`;
}
