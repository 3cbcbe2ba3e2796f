import { randomUUID } from 'node:crypto';
import { agent } from '../../../shared/api/names.ts';
import { sleep } from '../../../shared/base/clock.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import type { Notifier } from '../../../shared/base/notifier.ts';
import { outcomeLogger, type Runtime } from '../../../shared/base/runtime.ts';
import { Scope } from '../../../shared/base/scope.ts';
import { ApiClient } from '../../../shared/kube/client.ts';
import type { KubeList, KubeObject } from '../../../shared/kube/objects.ts';
import { accessConnection } from '../local/access-account.ts';
import { Leases } from './leases.ts';
import { electionTimers, type Holder, type LeaseSlot, nextMove, type Situation } from './policy.ts';

/** After a failure, and up to twice as long, so that an API server that returns is not met by every node at once. */
const retryMs = 1000;
/** A standby doubles that up to this, since thousands may be asking a server that is in trouble already. */
const maxStandbyRetryMs = 8000;
/** Between a standby's looks at the first pods while the Leases fail. Every node may be looking. */
const lookEveryMs = 60_000;

/** This pod's part in choosing the active ones. No failure makes an active pod a standby. */
export class Election {
  readonly id = randomUUID();
  phase: Situation['phase'] = 'starting';
  /** Notified when the phase, a place or this pod's tunnel changes. */
  readonly changes: Notifier;
  readonly #leases: Leases;
  readonly #node: string;
  readonly #runtime: Runtime;
  readonly #firstNodes: () => Promise<string[]>;
  readonly #logOutcome: (error?: FedError) => void;
  /** Undefined while it has a tunnel. */
  #dialingSince: number | undefined = 0;
  #shunUntil = -Infinity;
  #lookedAt = -Infinity;

  constructor(api: ApiClient, node: string, runtime: Runtime, firstNodes: () => Promise<string[]>) {
    this.#firstNodes = firstNodes;
    this.#leases = new Leases(api, runtime.clock);
    this.changes = this.#leases.changes;
    this.#node = node;
    this.#runtime = runtime;
    this.#logOutcome = outcomeLogger(runtime.log, 'keeping the Leases');
  }

  get places(): LeaseSlot[] {
    return this.#leases.places;
  }

  setTunnel(isUp: boolean): void {
    this.#dialingSince = isUp ? undefined : (this.#dialingSince ?? this.#runtime.clock.now());
    this.changes.notify();
  }

  /** Gives up its place, and goes on following the others. */
  leave(): void {
    this.phase = 'leaving';
    this.changes.notify();
  }

  async run(): Promise<void> {
    const { clock, log, signal } = this.#runtime;
    const logOutcome = outcomeLogger(log, 'choosing the active pods without Leases');
    const logChoice = (error: unknown): void => logOutcome(FedError.from(error));
    let pauseMs = retryMs;
    while (!signal.aborted) {
      const startedAt = clock.now();
      try {
        await this.#follow();
      } catch (error) {
        if (signal.aborted || hasCode(error, 'Conflict')) continue;
        this.#logOutcome(FedError.from(error));
        await this.#chooseWithoutLeases().catch(logChoice);
      }
      const backsOff = this.phase === 'standby' && clock.now() - startedAt < electionTimers.termMs;
      pauseMs = backsOff ? Math.min(2 * pauseMs, maxStandbyRetryMs) : retryMs;
      await sleep(clock, pauseMs * (1 + Math.random()), signal);
    }
  }

  /** A cluster that takes no writes is one that somebody wants to read, but not through a tunnel from every node. */
  async #chooseWithoutLeases(): Promise<void> {
    const now = this.#runtime.clock.now();
    const isDue = this.phase === 'standby' && now - this.#lookedAt >= lookEveryMs;
    if (this.phase !== 'starting' && !isDue) return;
    this.#lookedAt = now;
    const nodes = await this.#firstNodes();
    // With no DaemonSet, the agents are the few that somebody started by hand.
    const isChosen = nodes.includes(this.#node) || (nodes.length === 0 && this.phase === 'starting');
    this.#enter(isChosen ? 'active' : 'standby');
  }

  /** One list, and the moves for as long as the watch after it lasts. */
  async #follow(): Promise<void> {
    const { signal } = this.#runtime;
    using scope = new Scope(signal);
    const version = await this.#leases.list(signal);
    let failure: FedError | undefined;
    void this.#leases
      .watch(version, scope.signal)
      .catch((error: unknown) => (failure = FedError.from(error)))
      .finally(() => scope.abort());
    const random = Math.random();
    while (!scope.signal.aborted) await this.#move(random, scope.signal);
    if (failure) throw failure;
  }

  async #move(random: number, watching: AbortSignal): Promise<void> {
    const { clock, signal } = this.#runtime;
    const { places, phase } = this;
    const now = clock.now();
    const self: Holder = { id: this.id, node: this.#node, tunnel: this.#tunnelAt(now) };
    const move = nextMove({ places, self, phase, now, shunUntil: this.#shunUntil, random });
    if ('place' in move) {
      await this.#leases.write(move.place, move.type === 'write' ? self : undefined, signal);
      this.#logOutcome();
      return this.#enter('active');
    }
    if (move.type === 'wait' && phase === 'active' && self.tunnel !== 'up')
      this.#shunUntil = now + electionTimers.shunMs;
    using wait = new Scope(watching);
    this.changes.listen(() => wait.abort(), wait.signal);
    this.#enter(move.type === 'hold' ? 'active' : 'standby');
    await sleep(clock, Math.min(move.until - now, electionTimers.termMs), wait.signal);
    // The watch has held, and no claim is due.
    if (!watching.aborted && phase === 'standby' && move.until - now > electionTimers.spreadMs)
      this.#logOutcome();
  }

  #tunnelAt(now: number): Holder['tunnel'] {
    if (this.#dialingSince === undefined) return 'up';
    const failing = this.phase === 'active' && now - this.#dialingSince >= electionTimers.offerAfterMs;
    return failing ? 'unreachable' : 'dialing';
  }

  #enter(phase: 'active' | 'standby'): void {
    if (this.phase === phase || this.phase === 'leaving') return;
    this.phase = phase;
    if (this.#dialingSince !== undefined) this.#dialingSince = this.#runtime.clock.now();
    this.#runtime.log.info({ role: phase }, phase === 'active' ? 'this pod is active' : 'this pod stands by');
    this.changes.notify();
  }
}

/** Twice the places, since some of these pods may not be running. */
const firstPodCount = 4;
/** As for the agent's own objects, since the election waits for it. */
const firstPodsTimeoutMs = 5000;

/** The nodes of the DaemonSet's first few pods by name: a choice on which all pods agree without a write. */
export async function firstNodes(own: ApiClient, { clock, signal }: Runtime): Promise<string[]> {
  const api = new ApiClient(accessConnection(own, clock), firstPodsTimeoutMs);
  try {
    const { items } = await api.json<KubeList<KubeObject & { spec: { nodeName: string } }>>({
      path: `/api/v1/namespaces/${agent.namespace}/pods`,
      query: {
        labelSelector: 'app.kubernetes.io/name=fed-agent',
        fieldSelector: 'spec.nodeName!=',
        limit: firstPodCount,
      },
      signal,
    });
    return items.map(({ spec }) => spec.nodeName);
  } finally {
    await api.close();
  }
}
