import { FedError, hasCode, networkCodes } from '../../../shared/base/errors.ts';
import { outcomeLogger, Scope, sleep } from '../../../shared/base/runtime.ts';
import { failedWith } from '../../../shared/diagnose/checks.ts';
import {
  agentPaths,
  faultOf,
  heartbeatReplySchema,
  type LeaseMarks,
  parseMessage,
  type Report,
} from '../../../shared/tunnel/messages.ts';
import { mismatchBackoffMs, returnSpreadMs } from '../../../shared/tunnel/timers.ts';
import { readLeaseMarks } from '../election/leases.ts';
import { readJoinToken } from '../local/settings.ts';
import type { AgentContext } from './context.ts';
import { HubClient } from './hub-client.ts';
import { NewConnectionTest } from './new-connection-test.ts';
import { Rotation } from './rotation.ts';
import { testTcp } from './tcp-test.ts';

/** Sends heartbeats outside the tunnel, and joins when the hub does not know the key. */
export class Heartbeat {
  readonly newConnections = new NewConnectionTest('the hub', async (depth) => {
    const { hubUrl, tunnelUrl } = this.#context.route();
    // The tunnel's test already covers a shared route.
    if (hubUrl.href === tunnelUrl.href) return;
    if (depth === 'tcp') return await testTcp(this.#context, hubUrl);
    using hub = new HubClient(this.#context);
    await this.#send(hub, this.#context.timers.newConnectionTimeoutMs);
  });
  /** The hub asks for at least this time between tests of new connections. */
  testEveryMs = 0;
  /** After an outage of the hub, the agent returns at a random time within this. */
  reconnectMs = 0;
  error: FedError | undefined;
  readonly #context: AgentContext;
  readonly #onHubBack: () => void;
  readonly #rotation: Rotation;
  readonly #diagnosis = new HeartbeatJob(
    async () => ({ checks: await this.#context.diagnose(this.#context.signal) }),
    (error) => ({ checks: [failedWith({ id: 'api-read', hop: 'agent' }, error)] }),
    () => this.#pause.abort(),
  );
  readonly #leases = new HeartbeatJob<{ marks?: LeaseMarks }>(
    async () => ({ marks: await readLeaseMarks(this.#context.own, this.#context.signal) }),
    () => ({}),
    () => this.#pause.abort(),
  );
  /** The wait for the next heartbeat. A job's answer ends it early, since the hub is waiting for that. */
  #pause = new Scope();
  #hasReportedOverload = false;

  /** `onHubBack` is called when the hub accepts us again, or for the first time. */
  constructor(context: AgentContext, onHubBack: () => void) {
    this.#context = context;
    this.#onHubBack = onHubBack;
    this.#rotation = new Rotation(context);
  }

  /** Call it when a tunnel opens. The hub is back then, and would count a long backoff as a lost heartbeat. */
  retryNow(): void {
    if (this.error) this.#pause.abort();
  }

  /** Tells the hub while the agent still can, since its next stall may outlast the hub's patience. */
  reportOverload(): void {
    if (!this.#hasReportedOverload && !this.error) this.#pause.abort();
  }

  async run(check: ApiCheck): Promise<void> {
    const { clock, log, signal, timers } = this.#context;
    // A new token may be refused for another cause than the last, and only the message tells them apart.
    const logOutcome = outcomeLogger(log, 'the heartbeat', ({ code, message }) =>
      code === 'TokenRejected' ? message : code,
    );
    while (!signal.aborted) {
      using hub = new HubClient(this.#context, () => !this.#context.report().dial);
      while (!signal.aborted && hub.route === this.#context.route()) {
        const startedAt = clock.now();
        using pause = (this.#pause = new Scope(signal));
        const checked = check.refresh();
        // An overloaded agent may be stopped again at any moment, so it waits for nothing.
        if (this.#context.report().delayMs === undefined) await checked;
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
        const everyMs = hasCode(error, 'VersionMismatch') ? mismatchBackoffMs(timers) : timers.intervalMs;
        // If both routes fail, the hub may be down. A large fleet that came back at once would overload it.
        const isHubDown =
          hasCode(error, ...networkCodes, 'Timeout', 'UnexpectedAnswer', 'HubDown') &&
          this.#context.report().dial;
        // The failed attempt counts toward the wait, or agents that a busy hub timed out would return far later.
        const tookMs = clock.now() - startedAt;
        const spreadMs = isHubDown ? Math.random() * (this.reconnectMs - tookMs) : 0;
        await sleep(clock, Math.max(everyMs - tookMs, spreadMs), pause.signal);
      }
    }
  }

  async #send(hub: HubClient, timeoutMs: number): Promise<void> {
    const findings = this.#diagnosis.answer;
    const leases = this.#leases.answer;
    const body = (): object => {
      const report = this.#context.report();
      this.#hasReportedOverload = report.delayMs !== undefined;
      return { ...report, findings, leases };
    };
    const reply = await hub.post(agentPaths.heartbeat, body, timeoutMs);
    const {
      diagnose,
      readLeases,
      testEveryMs = 0,
      reconnectMs,
      ...announced
    } = parseMessage(heartbeatReplySchema, reply ?? {});
    if (reply !== undefined) {
      this.testEveryMs = testEveryMs;
      this.reconnectMs = reconnectMs ?? returnSpreadMs(testEveryMs);
      void this.#rotation.onReply(announced);
    }
    void this.#diagnosis.onReply(diagnose, findings);
    void this.#leases.onReply(readLeases, leases);
  }

  async #beat(hub: HubClient): Promise<void> {
    const { identity, keyring, log, own, timers } = this.#context;
    const { key } = keyring;
    try {
      await this.#send(hub, timers.dialTimeoutMs);
    } catch (error) {
      if (!hasCode(error, 'KeyRejected')) throw error;
      // Another pod may have replaced the key.
      await keyring.read();
      if (keyring.key !== key) return await this.#send(hub, timers.dialTimeoutMs);
      const token = await readJoinToken(own);
      if (!token) throw error;
      await hub.post(agentPaths.join, () => ({ token, publicKey: identity.publicKey }), timers.dialTimeoutMs);
      log.info('joined the fleet');
      this.#onHubBack();
      await this.#send(hub, timers.dialTimeoutMs).catch((refusal: unknown) => {
        // An ingress may have chosen a replica that has yet to see the new key.
        if (!hasCode(refusal, 'KeyRejected')) throw refusal;
      });
    }
  }
}

/** Work that the hub asked for in a heartbeat's reply. The hub repeats its request until it has the answer. */
export class HeartbeatJob<Answer extends object> {
  /** The next heartbeat carries this. */
  answer: (Answer & { id: string }) | undefined;
  readonly #work: () => Promise<Answer>;
  readonly #answerOnFailure: (error: unknown) => Answer;
  readonly #onDone: () => void;
  #id: string | undefined;
  #isRunning = false;

  constructor(work: () => Promise<Answer>, answerOnFailure: (error: unknown) => Answer, onDone: () => void) {
    this.#work = work;
    this.#answerOnFailure = answerOnFailure;
    this.#onDone = onDone;
  }

  /** `id` names the reply's request, if it has one. `sent` is the answer that the heartbeat carried. */
  async onReply(id: string | undefined, sent: Answer | undefined): Promise<void> {
    if (sent === this.answer) this.answer = undefined;
    if (id === undefined || id === this.#id || this.#isRunning) return;
    this.#id = id;
    this.#isRunning = true;
    // Nobody awaits this, so an error would crash the agent.
    this.answer = { id, ...(await this.#work().catch(this.#answerOnFailure)) };
    this.#isRunning = false;
    this.#onDone();
  }
}

/** A heartbeat waits this long for its check, and otherwise carries the previous result. */
const checkWaitMs = 500;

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
    await Promise.race([this.#running, sleep(this.#context.clock, checkWaitMs, this.#context.signal)]);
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
