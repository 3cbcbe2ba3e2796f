import { type Runtime, Scope, sleep } from '../../../shared/base/runtime.ts';
import { type Gossip, longestDrainMs, type Peers } from '../peers/index.ts';
import type { LinkHost } from './link-host.ts';

/** Uneven load does no harm for a while, so it is shed by one link in this time. */
const shedEveryMs = 1000;
/** Load is shed only once the replicas have stood still for this long, so never in the middle of a rollout. */
const settleMs = 60_000;
/** A replica sheds while it has this much more than its even part of the tunnels. */
const surplus = { share: 0.2, tunnels: 10 };
/** A replica that leaves sends its agents away in steps of this length, and at least this many in each. */
const stepMs = 100;
const minPerStep = 5;
/** This leaves the last of a large share time to connect elsewhere before the replica must stop. */
const longestSpreadMs = longestDrainMs / 2;

/** Moves agents to other replicas: all of them when this one leaves, and slowly while it has too many. */
export class Shedder {
  readonly #host: LinkHost;
  readonly #peers: Peers;
  readonly #gossip: Gossip;
  readonly #runtime: Runtime;
  #isLeaving = false;
  #changedAt = 0;
  #pause = new Scope();

  constructor(host: LinkHost, peers: Peers, gossip: Gossip, runtime: Runtime) {
    this.#host = host;
    this.#peers = peers;
    this.#gossip = gossip;
    this.#runtime = runtime;
    peers.changes.listen(() => (this.#changedAt = runtime.clock.now()), runtime.signal);
    void this.#run();
  }

  get needed(): number {
    return this.#host.needed.size;
  }

  sendAway(): void {
    this.#isLeaving = true;
    this.#pause.abort();
  }

  async #run(): Promise<void> {
    const { clock, signal } = this.#runtime;
    const { links } = this.#host;
    for (let perStep = 0; !signal.aborted;) {
      const mustEmpty = this.#isLeaving || this.#gossip.isExcluded;
      perStep = mustEmpty ? Math.max(perStep, minPerStep, (links.size * stepMs) / longestSpreadMs) : 0;
      let left = Math.min(mustEmpty ? Math.ceil(perStep) : Number(this.#hasSurplus()), links.size);
      for (const link of links) {
        if (left-- === 0) break;
        // An agent may land here again, so each goes to the end of the line.
        links.delete(link);
        links.add(link);
        // An agent that cannot make new connections would only lose its heartbeats.
        if (mustEmpty || !link.signals.report?.blocked) link.evict();
      }
      using pause = (this.#pause = new Scope(signal));
      await sleep(clock, mustEmpty ? stepMs : shedEveryMs, pause.signal);
    }
  }

  #hasSurplus(): boolean {
    const { links } = this.#peers;
    const loads = [this.#gossip.load(), ...links.map(({ load }) => load)];
    const isCalm =
      links.every(({ isCurrent }) => isCurrent) && !loads.slice(1).some((load) => load.isOverloaded);
    if (!isCalm || this.#runtime.clock.now() - this.#changedAt < settleMs) return false;
    const even = loads.reduce((total, { tunnels }) => total + tunnels, 0) / loads.length;
    return this.needed > even * (1 + surplus.share) + surplus.tunnels;
  }
}
