import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { backoffMs } from '../../../shared/base/retry.ts';
import { Notifier, outcomeLogger, Scope, sleep } from '../../../shared/base/runtime.ts';
import { agentPaths } from '../../../shared/tunnel/messages.ts';
import { dialBackoff, mismatchBackoffMs } from '../../../shared/tunnel/timers.ts';
import type { Tunnel, TunnelOptions } from '../../../shared/tunnel/tunnel.ts';
import { Attempts } from './attempts.ts';
import type { AgentContext } from './context.ts';
import { dial, testDial } from './dial.ts';
import type { Heartbeat } from './heartbeat.ts';
import { RetryLater } from './hub-client.ts';
import { NewConnectionTest } from './new-connection-test.ts';
import { testTcp } from './tcp-test.ts';

/** A hub may ask many agents to dial at the same moment, so they spread their dials over this long. */
const redialSpreadMs = 1000;

type TunnelHandlers = Required<Pick<TunnelOptions, 'onProbe' | 'onStream'>>;

/** Keeps one tunnel open, and never stops trying. */
export class TunnelDialer {
  readonly newConnections = new NewConnectionTest("the tunnel's route", (depth) => {
    const context = this.#context;
    if (depth === 'tcp') return testTcp(context, context.route().tunnelUrl);
    return this.#attempts.run((signal, onSecure) =>
      testDial({ ...context, signal }, { timeoutMs: context.timers.newConnectionTimeoutMs, onSecure }),
    );
  });
  /** Why there is no tunnel. */
  error: FedError | undefined;
  /** Notified when a tunnel opens, drains or closes. */
  readonly changes = new Notifier();
  readonly #context: AgentContext;
  readonly #handlers: TunnelHandlers;
  readonly #attempts: Attempts;
  /** More than one is open only while the hub drains the older one. */
  readonly #open = new Set<Tunnel>();
  #wait = new Scope();
  #leaving = false;

  constructor(context: AgentContext, handlers: TunnelHandlers) {
    this.#handlers = handlers;
    this.#context = context;
    this.#attempts = new Attempts(context.deadlines, context.signal);
  }

  get isUp(): boolean {
    return this.#open.size > 0;
  }

  get isBusy(): boolean {
    return [...this.#open].some(({ streamCount }) => streamCount > 0);
  }

  /** Asks the hub to use other agents, and stops dialing. Open tunnels stay open until the signal aborts. */
  drain(): void {
    this.#leaving = true;
    for (const tunnel of this.#open) tunnel.drain();
  }

  retryNow(): void {
    this.#wait.abort();
  }

  /** Before a join only the heartbeat learns of a version mismatch, so its error counts too. */
  async run(heartbeat: Pick<Heartbeat, 'error' | 'reconnectMs' | 'retryNow'>): Promise<void> {
    const { clock, log, signal, stats, timers } = this.#context;
    const logOutcome = outcomeLogger(log, 'the tunnel');
    let opened = 0;
    let joinsBy: number | undefined;
    // The hub rejects a new agent's key until a heartbeat has joined, and every replica has seen that.
    const mayBeJoining = (): boolean =>
      opened === 0 &&
      hasCode(this.error, 'KeyRejected') &&
      clock.now() < (joinsBy ??= clock.now() + timers.intervalMs + timers.dialTimeoutMs);
    for (let failures = 0; !signal.aborted && !this.#leaving; failures++) {
      this.#resetWait();
      try {
        const tunnel = await this.#dial(() => !heartbeat.error);
        if (opened++ > 0) stats.reconnects++;
        const openedAt = clock.now();
        logOutcome((this.error = undefined));
        this.#track(tunnel);
        heartbeat.retryNow();
        await this.changes.until(() => tunnel.closed.aborted || tunnel.draining.aborted, signal);
        if (!tunnel.closed.aborted) {
          await sleep(clock, Math.random() * redialSpreadMs, signal);
          failures = -1;
          continue;
        }
        this.error = FedError.from(tunnel.closed.reason);
        this.#resetWait();
        // A tunnel that closes as soon as it opens must not reset the backoff.
        if (clock.now() - openedAt > timers.intervalMs) failures = 0;
      } catch (error) {
        this.error = FedError.from(error);
        this.#context.rereadRoute();
      }
      if (signal.aborted) return;
      if (!mayBeJoining()) logOutcome(this.error);
      if (this.error instanceof RetryLater) {
        await sleep(clock, this.error.afterMs + Math.random() * redialSpreadMs, signal);
        continue;
      }
      // A first redial that fails on every connection may mean that the whole fleet has lost the hub.
      const spreadMs = failures === 1 ? Math.random() * heartbeat.reconnectMs : 0;
      const waitMs = [this.error, heartbeat.error].some((error) => hasCode(error, 'VersionMismatch'))
        ? mismatchBackoffMs(timers)
        : Math.max(backoffMs(dialBackoff(timers), failures), spreadMs);
      const waitingSince = clock.now();
      await sleep(clock, waitMs, this.#wait.signal);
      // If heartbeats fail too, the hub is down. Leave the retries to them: the first that succeeds ends this wait.
      const awayMs = waitingSince + heartbeat.reconnectMs - clock.now();
      if (failures > 0 && heartbeat.error && awayMs > 0) await sleep(clock, awayMs, this.#wait.signal);
    }
  }

  /** Only the first attempt to finish its TLS handshake asks for a tunnel, since a second would displace the first. */
  #dial(hasHeartbeat: () => boolean): Promise<Tunnel> {
    const context = this.#context;
    return this.#attempts.run(
      (signal, onSecure) =>
        dial({ ...context, signal }, agentPaths.tunnel, {
          timeoutMs: context.timers.dialTimeoutMs,
          bytes: context.stats.bytes,
          ping: () => context.report(),
          onSecure,
          ...this.#handlers,
        }),
      hasHeartbeat,
    );
  }

  #resetWait(): void {
    this.#wait.abort();
    this.#wait = new Scope(this.#context.signal);
  }

  #track(tunnel: Tunnel): void {
    const { signal } = this.#context;
    const changed = (): void => {
      if (tunnel.closed.aborted) {
        this.#open.delete(tunnel);
        signal.removeEventListener('abort', stop);
      } else this.#open.add(tunnel);
      this.newConnections.openConnectionWorks(this.isUp);
      this.changes.notify();
    };
    const stop = (): void => tunnel.close(new FedError('Cancelled', 'the agent is stopping'));
    tunnel.closed.addEventListener('abort', changed);
    tunnel.draining.addEventListener('abort', changed);
    signal.addEventListener('abort', stop);
    if (signal.aborted || this.#leaving) stop();
    changed();
  }
}
