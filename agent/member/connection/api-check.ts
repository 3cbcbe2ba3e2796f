import type { FedError } from '../../../shared/base/errors.ts';
import { outcomeLogger } from '../../../shared/base/runtime.ts';
import { sleep } from '../../../shared/base/time.ts';
import { faultOf, type Report } from '../../../shared/tunnel/messages.ts';
import type { AgentContext } from './context.ts';
import { NewConnectionTest } from './new-connection-test.ts';

/** A heartbeat waits this long for its check, and otherwise carries the previous result. */
const waitMs = 500;

/** The agent's own view of its API server, which lets the hub tell a dead tunnel from a dead cluster. */
export class ApiCheck {
  readonly newConnections = new NewConnectionTest("the member's API server", () => this.readVersion());
  kubernetesVersion: string | undefined;
  readonly #context: AgentContext;
  readonly #logOutcome: (error?: FedError) => void;
  #latest: { at: number; error: FedError | undefined } | undefined;
  #running: Promise<void> | undefined;

  constructor(context: AgentContext) {
    this.#context = context;
    this.#logOutcome = outcomeLogger(context.log, 'reading the API server');
  }

  get latest(): Report['check'] {
    if (!this.#latest) return undefined;
    const { at, error } = this.#latest;
    return { ageMs: Math.ceil(this.#context.clock.now() - at), fault: error && faultOf(error) };
  }

  /** Starts a check unless one is running, and waits briefly for it. */
  async refresh(): Promise<void> {
    this.#running ??= this.#check().finally(() => (this.#running = undefined));
    await Promise.race([this.#running, sleep(this.#context.clock, waitMs, this.#context.signal)]);
  }

  async readVersion(): Promise<void> {
    const { api, timers } = this.#context;
    this.kubernetesVersion = await api.versionOnNewConnection(timers.newConnectionTimeoutMs);
  }

  async #check(): Promise<void> {
    const { api, timers, clock, signal } = this.#context;
    const startedAt = clock.now();
    const error = await api.check(api.checks, timers.checkTimeoutMs);
    // A success proves only that the server lived at the start, and a failure that it had not answered by the end.
    this.#latest = { at: error ? clock.now() : startedAt, error };
    this.newConnections.openConnectionWorks(!error);
    if (!signal.aborted) this.#logOutcome(error);
  }
}
