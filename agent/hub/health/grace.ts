import type { Health } from '../../../shared/api/member-cluster.ts';
import { outcomeLogger, type Runtime, sleep } from '../../../shared/base/runtime.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { type Gossip, type Peers, steadyMs } from '../peers/index.ts';
import type { Grace } from './evaluate.ts';

/** A cause that lasts is noticed this often, also while no cluster is evaluated. */
const checkEveryMs = 500;

const unknown = (reason: string, message: string): Health => ({ state: 'Unknown', reason, message });
const notHeard = unknown(
  'NotHeardYet',
  'a hub replica has just started or stopped, and has not heard it since',
);

/**
 * The time in which this replica may have missed signals, so that silence and failures prove nothing about a cluster.
 * There is one for the whole fleet. Each cause moves its end on, to the time by which every agent will have tried again.
 */
export class GracePeriod {
  readonly #peers: Peers;
  readonly #gossip: Gossip;
  readonly #windowMs: () => number;
  readonly #runtime: Runtime;
  #cause = notHeard;
  #causedAt: number;

  /** `windowMs` is the time over which the agents of a replica spread their reconnections. */
  constructor(peers: Peers, gossip: Gossip, windowMs: () => number, runtime: Runtime) {
    this.#peers = peers;
    this.#gossip = gossip;
    this.#windowMs = windowMs;
    this.#runtime = runtime;
    this.#causedAt = runtime.clock.now();
    void this.#run();
  }

  get current(): Grace {
    this.#update();
    return { until: this.#causedAt + this.#windowMs(), cause: this.#cause };
  }

  /** Why the hub is too slow to be trusted at this moment, if it is. */
  get overload(): Health | undefined {
    const { links, membership } = this.#peers;
    const slow = this.#gossip.load().isOverloaded
      ? membership.self
      : links.find(({ isCurrent, load }) => isCurrent && load.isOverloaded)?.replica;
    return (
      slow && unknown('HubOverloaded', `hub replica ${slow.name} is overloaded, and may not hear it in time`)
    );
  }

  #update(): void {
    const cause = this.overload ?? this.#blindSpot();
    const { disturbedAt } = this.#gossip;
    if (cause) [this.#cause, this.#causedAt] = [cause, this.#runtime.clock.now()];
    else if (disturbedAt > this.#causedAt) [this.#cause, this.#causedAt] = [notHeard, disturbedAt];
  }

  /** Why agents may be talking to a replica that this one does not hear. */
  #blindSpot(): Health | undefined {
    const { links, membership } = this.#peers;
    if (!membership.hasJoined) return notHeard;
    const silent = links.filter(({ isCurrent }) => !isCurrent);
    const cutOff = silent.find(({ replica, unreachableSince = Infinity }) =>
      membership.hasRenewedSince(replica, unreachableSince),
    )?.replica.name;
    if (cutOff)
      return unknown(
        'ReplicaUnheard',
        `its agents may be talking to hub replica ${cutOff}, which is out of reach`,
      );
    // A replica that has lost its network must find that out before it has missed its agents for the detection time.
    const isRenewing = this.#runtime.clock.now() - membership.renewedAt <= steadyMs;
    if (!isRenewing) {
      const message = `hub replica ${membership.self.name} cannot renew its Lease, so it may not know of every replica`;
      return unknown('ReplicaUnheard', message);
    }
    // Until a silent replica renews its Lease it may be dead, in which case its agents are on their way.
    const name = silent[0]?.replica.name;
    if (name === undefined) return undefined;
    return unknown('NotHeardYet', `hub replica ${name} does not answer, and no other has heard it yet`);
  }

  async #run(): Promise<void> {
    const { clock, log, signal } = this.#runtime;
    const logOutcome = outcomeLogger(log, 'keeping up');
    const overloaded = new FedError(
      'HubOverloaded',
      'this replica is short of CPU, or is admitting many agents',
    );
    while (!signal.aborted) {
      await sleep(clock, checkEveryMs, signal);
      this.#update();
      logOutcome(this.#gossip.load().isOverloaded ? overloaded : undefined);
    }
  }
}
