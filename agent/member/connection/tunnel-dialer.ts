import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { backoffMs } from '../../../shared/base/retry.ts';
import { Notifier, outcomeLogger, Scope, sleep } from '../../../shared/base/runtime.ts';
import { agentPaths } from '../../../shared/tunnel/messages.ts';
import { dialBackoff, mismatchBackoffMs, returnSpreadMs } from '../../../shared/tunnel/timers.ts';
import type { Tunnel, TunnelOptions } from '../../../shared/tunnel/tunnel.ts';
import type { AgentContext } from './context.ts';
import { dial, testDial } from './dial.ts';
import type { Heartbeat } from './heartbeat.ts';
import { NewConnectionTest } from './new-connection-test.ts';

/** A draining hub asks its whole fleet to redial at once, so the new dials are spread over this long. */
const redialSpreadMs = 1000;

type TunnelHandlers = Required<Pick<TunnelOptions, 'onProbe' | 'onStream'>>;

/** Keeps one tunnel open, and never stops trying. */
export class TunnelDialer {
  readonly newConnections = new NewConnectionTest("the tunnel's route", () =>
    testDial(this.#context, { timeoutMs: this.#context.timers.newConnectionTimeoutMs }),
  );
  /** Why there is no tunnel. */
  error: FedError | undefined;
  /** Notified when a tunnel opens, drains or closes. */
  readonly changes = new Notifier();
  readonly #context: AgentContext;
  readonly #handlers: TunnelHandlers;
  /** More than one is open only while the hub drains the older one. */
  readonly #open = new Set<Tunnel>();
  #wait = new Scope();
  #leaving = false;

  constructor(context: AgentContext, handlers: TunnelHandlers) {
    this.#handlers = handlers;
    this.#context = context;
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
  async run(heartbeat: Pick<Heartbeat, 'error' | 'testEveryMs' | 'retryNow'>): Promise<void> {
    const { clock, log, signal, stats, timers } = this.#context;
    const logOutcome = outcomeLogger(log, 'the tunnel');
    let opened = 0;
    for (let failures = 0; !signal.aborted && !this.#leaving; failures++) {
      this.#resetWait();
      try {
        const tunnel = await dial(this.#context, agentPaths.tunnel, {
          timeoutMs: timers.dialTimeoutMs,
          bytes: stats.bytes,
          ping: () => this.#context.report(),
          ...this.#handlers,
        });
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
      logOutcome(this.error);
      const waitMs = [this.error, heartbeat.error].some((error) => hasCode(error, 'VersionMismatch'))
        ? mismatchBackoffMs(timers)
        : backoffMs(dialBackoff(timers), failures);
      const waitingSince = clock.now();
      await sleep(clock, waitMs, this.#wait.signal);
      // If heartbeats fail too, the hub is down. Leave the retries to them: the first that succeeds ends this wait.
      const awayMs = waitingSince + returnSpreadMs(heartbeat.testEveryMs) - clock.now();
      if (failures > 0 && heartbeat.error && awayMs > 0) await sleep(clock, awayMs, this.#wait.signal);
    }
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
