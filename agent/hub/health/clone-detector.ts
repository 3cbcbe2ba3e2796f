import type { Clock } from '../../../shared/base/clock.ts';
import { Scope } from '../../../shared/base/scope.ts';
import type { Timers } from '../../../shared/tunnel/timers.ts';
import type { AgentLink } from '../links/agent-link.ts';
import { compareStores, type Comparison, storeReaderOf } from './compare-stores.ts';
import type { Health } from './evaluate.ts';

/** An agent that cannot read Leases costs three lists for each comparison, so it is compared this much less often. */
const revisionSlowdown = 10;

/** What is known of one agent that can read its API server. It is forgotten when the agent no longer can. */
interface Standing {
  /** The `trusted` agents read one etcd, and a `rival` is proven to read another. */
  role: 'unchecked' | 'trusted' | 'rival';
  compareAt: number;
  /** Lasts while it is being compared. */
  comparing?: Scope;
}

/**
 * Notices when the agents of one cluster belong to two: the original, and a copy that was restored from its backup.
 * The first agent to be heard is trusted, and each other is compared with a trusted one on arrival and then
 * periodically. It cannot tell which side is the original, so the cluster stays cloned until one side has been alone
 * for a while. A cluster with a single agent costs nothing.
 */
export class CloneDetector {
  readonly #clock: Clock;
  readonly #onChange: () => void;
  readonly #standings = new Map<AgentLink, Standing>();
  #clone: { verdict: Health; splitAt: number; emptyAt: number } | undefined;

  constructor(clock: Clock, onChange: () => void) {
    this.#clock = clock;
    this.#onChange = onChange;
  }

  /** Whether `evaluate` has work that no signal of an agent will announce. */
  get isDue(): boolean {
    if (this.#standings.size < 2) return false;
    const now = this.#clock.now();
    return [...this.#standings.values()].some(({ compareAt }) => compareAt <= now);
  }

  isTrusted(link: AgentLink): boolean {
    return this.#standings.get(link)?.role === 'trusted';
  }

  /** An earlier owner has found the clone. Its verdict stands until this replica has seen one side alone. */
  inherit(verdict: Health): void {
    this.#clone = { verdict, splitAt: this.#clock.now(), emptyAt: -Infinity };
  }

  reset(): void {
    for (const link of this.#standings.keys()) this.#forget(link);
    this.#clone = undefined;
  }

  /** Starts the comparisons that are due, and gives the verdict if the cluster is cloned. */
  evaluate(links: AgentLink[], timers: Timers, graceFrom: number): Health | undefined {
    this.#track(links.filter(({ readsApiServer }) => readsApiServer));
    this.#compareDue();
    const clone = this.#clone;
    if (!clone) return undefined;
    const now = this.#clock.now();
    const roles = [...this.#standings.values()].map(({ role }) => role);
    if (roles.includes('rival')) clone.splitAt = now;
    if (roles.length === 0) clone.emptyAt = now;
    const isOver = (at: number): boolean => now - Math.max(at, graceFrom) >= timers.cloneHoldMs;
    if (!isOver(clone.splitAt)) return clone.verdict;
    // With both sides gone it is an outage. Either may return first, so the clone is not forgotten.
    if (roles.length === 0) return undefined;
    if (!isOver(clone.emptyAt) || roles.includes('unchecked')) return clone.verdict;
    return (this.#clone = undefined);
  }

  #track(links: AgentLink[]): void {
    for (const link of this.#standings.keys()) if (!links.includes(link)) this.#forget(link);
    for (const link of links)
      if (!this.#standings.has(link)) this.#standings.set(link, { role: 'unchecked', compareAt: -Infinity });
    const [first] = this.#standings.keys();
    if (first && !links.some((link) => this.isTrusted(link))) this.#startFrom(first);
  }

  /** Confirms this agent alone, and has every other compared with it anew. */
  #startFrom(reference: AgentLink): void {
    for (const [link, { comparing }] of this.#standings) {
      comparing?.abort();
      this.#standings.set(link, {
        role: link === reference ? 'trusted' : 'unchecked',
        compareAt: -Infinity,
      });
    }
  }

  #forget(link: AgentLink): void {
    // An agent that leaves before all have agreed may be of the other side.
    const isSettled = [...this.#standings.values()].every(({ role }) => role === 'trusted');
    if (this.#clone && !isSettled) this.#clone.splitAt = this.#clock.now();
    this.#standings.get(link)?.comparing?.abort();
    this.#standings.delete(link);
  }

  #compareDue(): void {
    if (!this.isDue) return;
    const now = this.#clock.now();
    const trusted = [...this.#standings.keys()].filter((link) => this.isTrusted(link));
    const [reference] = trusted.sort((a, b) => easeOfAsking(b) - easeOfAsking(a));
    if (!reference) return;
    for (const [link, standing] of this.#standings) {
      if (standing.compareAt > now) continue;
      if (link === reference) standing.compareAt = now + link.timers.compareEveryMs;
      else void this.#compare(link, standing, reference);
    }
  }

  async #compare(link: AgentLink, standing: Standing, reference: AgentLink): Promise<void> {
    const clock = this.#clock;
    using scope = (standing.comparing = new Scope());
    standing.compareAt = Infinity;
    const [slow, fast] = link.hasWorkingTunnel ? [reference, link] : [link, reference];
    const comparison = await compareStores(
      [storeReaderOf(slow, clock, scope.signal), storeReaderOf(fast, clock, scope.signal)],
      clock,
      scope.signal,
    );
    if (scope.signal.aborted) return;
    standing.comparing = undefined;
    const { role } = standing;
    // A reference that has dropped out meanwhile says nothing about those that are left.
    if (!this.isTrusted(reference)) standing.compareAt = -Infinity;
    else if (comparison === 'different') this.#split(link, reference);
    else {
      const isAgreed = comparison === 'same' || (comparison === 'alike' && role !== 'rival');
      if (isAgreed) standing.role = 'trusted';
      standing.compareAt = clock.now() + pauseAfter(comparison, link.timers);
    }
    if (this.#standings.get(link)?.role !== role) this.#onChange();
  }

  #split(rival: AgentLink, reference: AgentLink): void {
    const now = this.#clock.now();
    // Any other agent that was trusted may have moved with it.
    if (this.isTrusted(rival)) this.#startFrom(reference);
    this.#standings.set(rival, { role: 'rival', compareAt: now + rival.timers.compareEveryMs });
    // A copy often has the original's node names.
    const nodes = [...new Set([reference.claims.node, rival.claims.node])].join(' and ');
    const message = `two clusters answer under this name: two of its agents, on ${nodes}, read different data, so one of them runs in a restored copy; stop the agents of the cluster that is not to serve`;
    const verdict = { state: 'Unknown', reason: 'ClonedCluster', message } as const;
    this.#clone = { verdict, splitAt: now, emptyAt: now };
  }
}

function easeOfAsking({ claims, hasWorkingTunnel }: AgentLink): number {
  return 2 * Number(hasWorkingTunnel) + Number(claims.readsLeases === true);
}

function pauseAfter(comparison: Comparison, { intervalMs, compareEveryMs }: Timers): number {
  if (comparison === 'unknown') return intervalMs;
  return comparison === 'alike' ? revisionSlowdown * compareEveryMs : compareEveryMs;
}
