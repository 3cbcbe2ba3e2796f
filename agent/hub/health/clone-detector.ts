import type { Health } from '../../../shared/api/member-cluster.ts';
import { type Clock, Scope } from '../../../shared/base/runtime.ts';
import type { Timers } from '../../../shared/tunnel/timers.ts';
import type { AgentLink } from '../links/index.ts';
import { type Agreement, compareStores, storeReaderOf } from './compare-stores.ts';

/** An agent that cannot read Leases costs three lists for each comparison, so it is compared this much less often. */
const revisionSlowdown = 10;

/** What is known of one agent that can read its API server. It is forgotten when the agent no longer can. */
interface AgentState {
  /** The `trusted` agents read one etcd, and a `rival` is proven to read another. */
  role: 'unchecked' | 'trusted' | 'rival';
  compareAt: number;
  /** This scope lasts while the agent is being compared. */
  comparing?: Scope;
}

/**
 * Notices when the agents of one cluster belong to two: the original, and a copy restored from its backup. The first
 * agent to connect is trusted, and every other is compared with a trusted one on arrival and then periodically. Nothing
 * shows which side is the original, so the cluster stays cloned until one side has been alone for a while.
 */
export class CloneDetector {
  readonly #clock: Clock;
  readonly #onChange: () => void;
  readonly #agents = new Map<AgentLink, AgentState>();
  /** `splitAt` is when both sides were last seen, and `emptyAt` when neither was. */
  #clone: { health: Health; splitAt: number; emptyAt: number } | undefined;

  constructor(clock: Clock, onChange: () => void) {
    this.#clock = clock;
    this.#onChange = onChange;
  }

  /** Whether `evaluate` has work that no signal of an agent will announce. */
  get isDue(): boolean {
    if (this.#agents.size < 2) return false;
    const now = this.#clock.now();
    return [...this.#agents.values()].some(({ compareAt }) => compareAt <= now);
  }

  isTrusted(link: AgentLink): boolean {
    return this.#agents.get(link)?.role === 'trusted';
  }

  /** An earlier owner has found the clone. The cluster counts as cloned until this replica has seen one side alone. */
  inherit(health: Health): void {
    this.#clone = { health, splitAt: this.#clock.now(), emptyAt: -Infinity };
  }

  reset(): void {
    for (const link of this.#agents.keys()) this.#forget(link);
    this.#clone = undefined;
  }

  /** Starts the comparisons that are due, and returns the cluster's health if it is cloned. */
  evaluate(links: AgentLink[], timers: Timers, graceFrom: number): Health | undefined {
    this.#track(links.filter(({ readsApiServer }) => readsApiServer));
    this.#compareDue();
    const clone = this.#clone;
    if (!clone) return undefined;
    const now = this.#clock.now();
    const roles = [...this.#agents.values()].map(({ role }) => role);
    if (roles.includes('rival')) clone.splitAt = now;
    if (roles.length === 0) clone.emptyAt = now;
    const isOver = (at: number): boolean => now - Math.max(at, graceFrom) >= timers.cloneHoldMs;
    if (!isOver(clone.splitAt)) return clone.health;
    // With both sides gone it is an outage. Either may return first, so the clone is not forgotten.
    if (roles.length === 0) return undefined;
    if (!isOver(clone.emptyAt) || roles.includes('unchecked')) return clone.health;
    return (this.#clone = undefined);
  }

  #track(links: AgentLink[]): void {
    for (const link of this.#agents.keys()) if (!links.includes(link)) this.#forget(link);
    for (const link of links)
      if (!this.#agents.has(link)) this.#agents.set(link, { role: 'unchecked', compareAt: -Infinity });
    const [first] = this.#agents.keys();
    if (first && !links.some((link) => this.isTrusted(link))) this.#startFrom(first);
  }

  /** Trusts this agent alone, and has every other compared with it again. */
  #startFrom(reference: AgentLink): void {
    for (const [link, { comparing }] of this.#agents) {
      comparing?.abort();
      this.#agents.set(link, {
        role: link === reference ? 'trusted' : 'unchecked',
        compareAt: -Infinity,
      });
    }
  }

  #forget(link: AgentLink): void {
    // An agent that leaves before all have agreed may be of the other side.
    const isSettled = [...this.#agents.values()].every(({ role }) => role === 'trusted');
    if (this.#clone && !isSettled) this.#clone.splitAt = this.#clock.now();
    this.#agents.get(link)?.comparing?.abort();
    this.#agents.delete(link);
  }

  #compareDue(): void {
    if (!this.isDue) return;
    const now = this.#clock.now();
    const trusted = [...this.#agents.keys()].filter((link) => this.isTrusted(link));
    const [reference] = trusted.sort((a, b) => easeOfAsking(b) - easeOfAsking(a));
    if (!reference) return;
    for (const [link, agent] of this.#agents) {
      if (agent.compareAt > now) continue;
      if (link === reference) agent.compareAt = now + link.timers.compareEveryMs;
      else void this.#compare(link, agent, reference);
    }
  }

  async #compare(link: AgentLink, agent: AgentState, reference: AgentLink): Promise<void> {
    const clock = this.#clock;
    using scope = (agent.comparing = new Scope());
    agent.compareAt = Infinity;
    const [slow, fast] = link.hasWorkingTunnel ? [reference, link] : [link, reference];
    const comparison = await compareStores(
      [storeReaderOf(slow, clock, scope.signal), storeReaderOf(fast, clock, scope.signal)],
      clock,
      scope.signal,
    );
    if (scope.signal.aborted) return;
    agent.comparing = undefined;
    const { role } = agent;
    // A reference that has dropped out meanwhile says nothing about those that are left.
    if (!this.isTrusted(reference)) agent.compareAt = -Infinity;
    else if (comparison === 'different') this.#split(link, reference);
    else {
      const isAgreed = comparison === 'same' || (comparison === 'alike' && role !== 'rival');
      if (isAgreed) agent.role = 'trusted';
      agent.compareAt = clock.now() + pauseAfter(comparison, link.timers);
    }
    if (this.#agents.get(link)?.role !== role) this.#onChange();
  }

  #split(rival: AgentLink, reference: AgentLink): void {
    const now = this.#clock.now();
    // Any other agent that was trusted may have moved with it.
    if (this.isTrusted(rival)) this.#startFrom(reference);
    this.#agents.set(rival, { role: 'rival', compareAt: now + rival.timers.compareEveryMs });
    // A copy often has the original's node names.
    const nodes = [...new Set([reference.claims.node, rival.claims.node])].join(' and ');
    const message = `two clusters answer under this name: two of its agents, on ${nodes}, read different data, so one of them runs in a restored copy; stop the agents of the cluster that is not to serve`;
    const health = { state: 'Unknown', reason: 'ClonedCluster', message } as const;
    this.#clone = { health, splitAt: now, emptyAt: now };
  }
}

function easeOfAsking({ claims, hasWorkingTunnel }: AgentLink): number {
  return 2 * Number(hasWorkingTunnel) + Number(claims.readsLeases === true);
}

function pauseAfter(comparison: Agreement, { intervalMs, compareEveryMs }: Timers): number {
  if (comparison === 'unknown') return intervalMs;
  return comparison === 'alike' ? revisionSlowdown * compareEveryMs : compareEveryMs;
}
