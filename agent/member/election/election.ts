import { randomUUID } from 'node:crypto';
import { agent } from '../../../shared/api/names.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { backoffMs } from '../../../shared/base/retry.ts';
import {
  type Clock,
  type Notifier,
  outcomeLogger,
  type Runtime,
  Scope,
  sleep,
} from '../../../shared/base/runtime.ts';
import { ApiClient } from '../../../shared/kube/client.ts';
import { builtIn } from '../../../shared/kube/objects.ts';
import { accessConnection } from '../local/member-api.ts';
import { Leases } from './leases.ts';
import {
  electionBackoff,
  electionTimers,
  type Holder,
  type LeaseSlot,
  nextMove,
  type Situation,
} from './policy.ts';

/** The fallback picks twice as many pods as there are slots, since some of them may not be running. */
const firstPodCount = 4;
/** The election waits for the list of the first pods, so its timeout is short. */
const firstPodsTimeoutMs = 5000;

/** Runs this pod's part in the election, by the rules in policy.ts. No failure makes an active pod a standby. */
export class Election {
  readonly id = randomUUID();
  phase: Situation['phase'] = 'starting';
  /** Notified when the phase, a slot or this pod's tunnel changes. */
  readonly changes: Notifier;
  readonly #leases: Leases;
  readonly #node: string;
  readonly #runtime: Runtime;
  readonly #firstNodes: () => Promise<string[]>;
  readonly #logOutcome: (error?: FedError) => void;
  /** This is undefined while the pod has a tunnel. */
  #dialingSince: number | undefined = 0;
  #cooldownUntil = -Infinity;
  #fallbackAt = -Infinity;

  constructor(api: ApiClient, node: string, runtime: Runtime, firstNodes: () => Promise<string[]>) {
    this.#firstNodes = firstNodes;
    this.#leases = new Leases(api, runtime);
    this.changes = this.#leases.changes;
    this.#node = node;
    this.#runtime = runtime;
    this.#logOutcome = outcomeLogger(runtime.log, 'keeping the Leases');
  }

  get slots(): LeaseSlot[] {
    return this.#leases.slots;
  }

  setTunnel(isUp: boolean): void {
    this.#dialingSince = isUp ? undefined : (this.#dialingSince ?? this.#runtime.clock.now());
    this.changes.notify();
  }

  /** Gives up this pod's slot, and goes on watching the other pods. */
  leave(): void {
    this.phase = 'leaving';
    this.changes.notify();
  }

  async run(): Promise<void> {
    const { clock, log, signal } = this.#runtime;
    const logOutcome = outcomeLogger(log, 'choosing the active pods without Leases');
    for (let retries = 0; !signal.aborted;) {
      const startedAt = clock.now();
      try {
        await this.#follow();
      } catch (error) {
        if (signal.aborted || hasCode(error, 'Conflict')) continue;
        this.#logOutcome(FedError.from(error));
        await this.#chooseWithoutLeases().catch((cause: unknown) => logOutcome(FedError.from(cause)));
      }
      const backsOff = this.phase === 'standby' && clock.now() - startedAt < electionTimers.termMs;
      retries = backsOff ? retries + 1 : 0;
      await sleep(clock, backoffMs(electionBackoff, retries), signal);
    }
  }

  /**
   * The fallback for when the Leases fail. A cluster that accepts no writes must stay readable, but without a tunnel
   * from every node, so only the first few pods become active.
   */
  async #chooseWithoutLeases(): Promise<void> {
    const now = this.#runtime.clock.now();
    const isDue = this.phase === 'standby' && now - this.#fallbackAt >= electionTimers.fallbackEveryMs;
    if (this.phase !== 'starting' && !isDue) return;
    this.#fallbackAt = now;
    const nodes = await this.#firstNodes();
    // With no DaemonSet, the agents are the few that somebody started by hand.
    const isChosen = nodes.includes(this.#node) || (nodes.length === 0 && this.phase === 'starting');
    this.#enter(isChosen ? 'active' : 'standby');
  }

  /** Lists the Leases, and makes moves for as long as the watch after that list lasts. */
  async #follow(): Promise<void> {
    using scope = new Scope(this.#runtime.signal);
    await this.#leases.follow(scope);
    const random = Math.random();
    do await this.#move(random, scope.signal);
    while (!scope.signal.aborted);
    if (!hasCode(scope.signal.reason, 'Cancelled')) throw scope.signal.reason;
  }

  async #move(random: number, watching: AbortSignal): Promise<void> {
    const { clock } = this.#runtime;
    const { slots, phase } = this;
    const now = clock.now();
    const self: Holder = { id: this.id, node: this.#node, tunnel: this.#tunnelAt(now) };
    const move = nextMove({ slots, self, phase, now, cooldownUntil: this.#cooldownUntil, random });
    if ('slot' in move) {
      await this.#leases.write(move.slot, move.type === 'write' ? self : undefined);
      this.#logOutcome();
      return this.#enter('active');
    }
    if (move.type === 'wait' && phase === 'active' && self.tunnel !== 'up')
      this.#cooldownUntil = now + electionTimers.cooldownMs;
    using wait = new Scope(watching);
    this.changes.listen(() => wait.abort(), wait.signal);
    this.#enter(move.type === 'hold' ? 'active' : 'standby');
    await sleep(clock, Math.min(move.until - now, electionTimers.termMs), wait.signal);
    // A standby never writes, so a watch that stays open with no claim due is its proof that the Leases work.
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

/** Lists the nodes of the DaemonSet's first few pods by name. All pods agree on those without a write. */
export async function firstNodes(own: ApiClient, deadlines: Clock, signal: AbortSignal): Promise<string[]> {
  await using api = new ApiClient(accessConnection(own, deadlines), firstPodsTimeoutMs, deadlines);
  const { items } = await api.resource(builtIn.pods, agent.namespace).list({
    labelSelector: 'app.kubernetes.io/name=fed-agent',
    fieldSelector: 'spec.nodeName!=',
    limit: firstPodCount,
    signal,
  });
  return items.map(({ spec }) => spec?.nodeName ?? '');
}
