import { sleep } from '../../shared/base/clock.ts';
import { FedError, hasCode, networkCodes } from '../../shared/base/errors.ts';
import { outcomeLogger } from '../../shared/base/runtime.ts';
import { Scope } from '../../shared/base/scope.ts';
import { failedWith } from '../../shared/diagnose/check.ts';
import {
  agentPaths,
  heartbeatReplySchema,
  type LeaseMarks,
  parseMessage,
} from '../../shared/tunnel/messages.ts';
import { returnSpreadMs } from '../../shared/tunnel/timers.ts';
import type { AgentContext } from './agent-context.ts';
import type { ApiCheck } from './api-check.ts';
import { mismatchBackoffMs } from './backoff.ts';
import { examine } from './diagnose/examine.ts';
import { readLeaseMarks } from './election/leases.ts';
import { Errand } from './errand.ts';
import { HubClient } from './hub-client.ts';
import { NewConnectionTest } from './new-connection-test.ts';

/** Sends heartbeats outside the tunnel, and joins when the hub does not know the key. */
export class Heartbeat {
  readonly newConnections = new NewConnectionTest('the hub', async () => {
    const { hubUrl, tunnelUrl } = this.#context.route();
    // The test dial goes the same way then, and each test costs the hub a TLS handshake.
    if (hubUrl.href === tunnelUrl.href) return;
    using hub = this.#connect();
    await this.#send(hub, this.#context.timers.newConnectionTimeoutMs);
  });
  /** The least time between tests of new connections that the hub asks for. */
  testEveryMs = 0;
  /** Why the last one failed. */
  error: FedError | undefined;
  readonly #context: AgentContext;
  readonly #onHubBack: () => void;
  readonly #diagnosis = new Errand(
    async () => ({ checks: await examine(this.#context, this.#context.signal) }),
    (error) => ({ checks: [failedWith({ id: 'api-read', hop: 'agent' }, error)] }),
    () => this.#pause.abort(),
  );
  readonly #leases = new Errand<{ marks?: LeaseMarks }>(
    async () => ({ marks: await readLeaseMarks(this.#context.own, this.#context.signal) }),
    () => ({}),
    () => this.#pause.abort(),
  );
  /** Until the next heartbeat. An errand's answer ends it, since the hub waits for that. */
  #pause = new Scope();

  /** `onHubBack` is called when the hub accepts us again, or for the first time. */
  constructor(context: AgentContext, onHubBack: () => void) {
    this.#context = context;
    this.#onHubBack = onHubBack;
  }

  /** The tunnel has opened, so the hub is back, and would take a long wait for a lost heartbeat. */
  hurry(): void {
    if (this.error) this.#pause.abort();
  }

  async run(check: ApiCheck): Promise<void> {
    const { clock, log, signal, timers } = this.#context;
    const logOutcome = outcomeLogger(log, 'the heartbeat');
    while (!signal.aborted) {
      using hub = this.#connect();
      while (!signal.aborted && hub.route === this.#context.route()) {
        const startedAt = clock.now();
        using pause = (this.#pause = new Scope(signal));
        await check.refresh();
        const failedBefore = this.error !== undefined;
        const error = await this.#beat(hub).then(
          () => undefined,
          (cause: unknown) => FedError.from(cause),
        );
        if (signal.aborted) return;
        logOutcome((this.error = error));
        this.#context.stats.heartbeats[error ? 'failure' : 'success']++;
        this.newConnections.openConnectionWorks(!error);
        if (error) this.#context.rereadRoute();
        else if (failedBefore) this.#onHubBack();
        const everyMs = hasCode(error, 'VersionMismatch')
          ? mismatchBackoffMs(timers, Math.random())
          : timers.intervalMs;
        // With both routes down the hub or our owner may be away, and a large fleet that returns at once would choke it.
        const isHubAway =
          hasCode(error, ...networkCodes, 'Timeout', 'UnexpectedAnswer', 'HubDown') &&
          this.#context.report().dial;
        // The time that it took to fail counts, or those that a busy hub has timed out would be the last by far.
        const tookMs = clock.now() - startedAt;
        const spreadMs = isHubAway ? Math.random() * (returnSpreadMs(this.testEveryMs) - tookMs) : 0;
        await sleep(clock, Math.max(everyMs - tookMs, spreadMs), pause.signal);
      }
    }
  }

  #connect(): HubClient {
    return new HubClient(this.#context.route(), this.#context.identity, this.#context);
  }

  async #send(hub: HubClient, timeoutMs: number): Promise<void> {
    const findings = this.#diagnosis.answer;
    const leases = this.#leases.answer;
    const reply = await hub.post(
      agentPaths.heartbeat,
      () => ({ ...this.#context.report(), findings, leases }),
      timeoutMs,
    );
    const { diagnose, readLeases, testEveryMs = 0 } = parseMessage(heartbeatReplySchema, reply);
    this.testEveryMs = testEveryMs;
    void this.#diagnosis.hear(diagnose, findings);
    void this.#leases.hear(readLeases, leases);
  }

  async #beat(hub: HubClient): Promise<void> {
    const { identity, log, timers } = this.#context;
    try {
      await this.#send(hub, timers.dialTimeoutMs);
    } catch (error) {
      const token = hasCode(error, 'KeyRejected') && (await this.#context.readJoinToken());
      if (!token) throw error;
      await hub.post(agentPaths.join, () => ({ token, publicKey: identity.publicKey }), timers.dialTimeoutMs);
      log.info('joined the fleet');
      this.#onHubBack();
      await this.#send(hub, timers.dialTimeoutMs);
    }
  }
}
