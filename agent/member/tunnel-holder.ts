import { once } from 'node:events';
import { FedError } from '../../shared/fed-error.ts';
import { outcomeLogger } from '../../shared/runtime.ts';
import { sleep } from '../../shared/time/clock.ts';
import { Scope } from '../../shared/time/scope.ts';
import { agentPaths } from '../../shared/tunnel/messages.ts';
import type { Tunnel, TunnelOptions } from '../../shared/tunnel/tunnel.ts';
import type { AgentContext } from './agent-context.ts';
import { backoffMs } from './backoff.ts';
import { dial } from './dial.ts';
import { NewConnectionTest } from './new-connection-test.ts';
import { serveStream } from './serve-stream.ts';

/** Keeps one tunnel open, and never stops trying. */
export class TunnelHolder {
  readonly newConnections = new NewConnectionTest("the tunnel's route", async () => {
    const tunnel = await this.#dial(agentPaths.testDial, this.#context.timers.newConnectionTimeoutMs, {});
    tunnel.close(new FedError('Cancelled', 'the test is over'));
  });
  /** Why there is no tunnel. */
  error: FedError | undefined;
  readonly #context: AgentContext;
  #wait = new Scope();

  constructor(context: AgentContext) {
    this.#context = context;
  }

  /** Skips the wait for the next dial. */
  hurry(): void {
    this.#wait.abort();
  }

  async run(): Promise<void> {
    const { clock, log, signal, timers } = this.#context;
    const logOutcome = outcomeLogger(log, 'the tunnel');
    for (let failures = 0; !signal.aborted; failures++) {
      this.#renewWait();
      try {
        const tunnel = await this.#dial(agentPaths.tunnel, timers.dialTimeoutMs, {
          ping: () => this.#context.report(),
          onStream: (request, stream) => void serveStream(this.#context, request, stream),
        });
        const openedAt = clock.now();
        logOutcome((this.error = undefined));
        this.error = await this.#hold(tunnel);
        this.#renewWait();
        // A tunnel that closes as soon as it opens must not reset the backoff.
        if (clock.now() - openedAt > timers.intervalMs) failures = 0;
      } catch (error) {
        this.error = FedError.from(error);
        this.#context.rereadRoute();
      }
      if (signal.aborted) return;
      logOutcome(this.error);
      await sleep(clock, backoffMs(failures, timers, Math.random()), this.#wait.signal);
    }
  }

  #renewWait(): void {
    this.#wait.abort();
    this.#wait = new Scope(this.#context.signal);
  }

  /** Resolves with why the tunnel closed. */
  async #hold(tunnel: Tunnel): Promise<FedError> {
    this.newConnections.openConnectionWorks(true);
    try {
      if (!tunnel.closed.aborted) await once(tunnel.closed, 'abort', { signal: this.#context.signal });
    } catch {
      tunnel.close(new FedError('Cancelled', 'the agent is stopping'));
    }
    this.newConnections.openConnectionWorks(false);
    return FedError.from(tunnel.closed.reason);
  }

  #dial(path: string, timeoutMs: number, handlers: Partial<TunnelOptions>): Promise<Tunnel> {
    const { identity, timers, clock, signal } = this.#context;
    return dial({
      route: this.#context.route(),
      path,
      identity,
      timeoutMs,
      signal,
      tunnel: { clock, timers, ...handlers },
    });
  }
}
