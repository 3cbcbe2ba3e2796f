import type { Health } from '../../../shared/api/member-cluster.ts';
import { type Clock, Scope } from '../../../shared/base/runtime.ts';
import type { Timers } from '../../../shared/tunnel/timers.ts';
import type { AgentView } from '../links/index.ts';
import { type AgentAccess, type Agreement, compareStores, storeReaderOf } from './compare-stores.ts';

/** An agent that cannot read Leases costs three lists for each comparison, so it is compared this much less often. */
const revisionSlowdown = 10;
/** The hold of a cloned cluster depends on when each side was last seen, so that is looked at this often. */
const holdCheckMs = 500;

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
  readonly #access: AgentAccess;
  readonly #clock: Clock;
  readonly #onChange: () => void;
  readonly #agents = new Map<AgentView, AgentState>();
  /** `splitAt` is when both sides were last seen, and `emptyAt` when neither was. */
  #clone: { health: Health; splitAt: number; emptyAt: number } | undefined;
  /** The IDs of the agents that another replica trusts. They count until this one evaluates the cluster. */
  #trustedElsewhere: readonly string[] = [];

  constructor(access: AgentAccess, onChange: () => void) {
    this.#access = access;
    this.#clock = access.host.clock;
    this.#onChange = onChange;
  }

  /** When `evaluate` next has work that no signal of an agent will announce. */
  get dueAt(): number {
    const times = this.#agents.size < 2 ? [] : [...this.#agents.values()].map(({ compareAt }) => compareAt);
    return Math.min(...times, this.#clone ? this.#clock.now() + holdCheckMs : Infinity);
  }

  /** The IDs of the trusted agents. */
  get trusted(): string[] {
    return [...this.#agents.keys()].filter((view) => this.isTrusted(view)).map(({ claims }) => claims.agent);
  }

  isTrusted(view: AgentView): boolean {
    return this.#agents.get(view)?.role === 'trusted' || this.#trustedElsewhere.includes(view.claims.agent);
  }

  /** Another replica has found the clone. The cluster counts as cloned until this replica has seen one side alone. */
  inherit(health: Health): void {
    this.#clone = { health, splitAt: this.#clock.now(), emptyAt: -Infinity };
  }

  reset(trusted: readonly string[] = []): void {
    for (const view of this.#agents.keys()) this.#forget(view);
    this.#clone = undefined;
    this.#trustedElsewhere = trusted;
  }

  /** Starts the comparisons that are due, and returns the cluster's health if it is cloned. */
  evaluate(views: AgentView[], timers: Timers, graceFrom: number): Health | undefined {
    this.#track(views.filter(({ readsApiServer }) => readsApiServer));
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

  #track(views: AgentView[]): void {
    for (const view of this.#agents.keys()) if (!views.includes(view)) this.#forget(view);
    for (const view of views) {
      if (this.#agents.has(view)) continue;
      // The comparisons of a share that has moved here are spread out, as they were at its last owner.
      const compareAt = this.#clock.now() + Math.random() * view.timers.compareEveryMs;
      const unchecked = { role: 'unchecked', compareAt: -Infinity } as const;
      this.#agents.set(view, this.isTrusted(view) ? { role: 'trusted', compareAt } : { ...unchecked });
    }
    this.#trustedElsewhere = [];
    const [first] = this.#agents.keys();
    if (first && !views.some((view) => this.isTrusted(view))) this.#startFrom(first);
  }

  /** Trusts this agent alone, and has every other compared with it again. */
  #startFrom(reference: AgentView): void {
    for (const [view, { comparing }] of this.#agents) {
      comparing?.abort();
      this.#agents.set(view, {
        role: view === reference ? 'trusted' : 'unchecked',
        compareAt: -Infinity,
      });
    }
  }

  #forget(view: AgentView): void {
    // An agent that leaves before all have agreed may be of the other side.
    const isSettled = [...this.#agents.values()].every(({ role }) => role === 'trusted');
    if (this.#clone && !isSettled) this.#clone.splitAt = this.#clock.now();
    this.#agents.get(view)?.comparing?.abort();
    this.#agents.delete(view);
  }

  #compareDue(): void {
    if (this.#agents.size < 2) return;
    const now = this.#clock.now();
    const trusted = [...this.#agents.keys()].filter((view) => this.isTrusted(view));
    const [reference] = trusted.sort((a, b) => easeOfAsking(b) - easeOfAsking(a));
    if (!reference) return;
    for (const [view, agent] of this.#agents) {
      if (agent.compareAt > now) continue;
      if (view === reference) agent.compareAt = now + view.timers.compareEveryMs;
      else void this.#compare(view, agent, reference);
    }
  }

  async #compare(view: AgentView, agent: AgentState, reference: AgentView): Promise<void> {
    const clock = this.#clock;
    using scope = (agent.comparing = new Scope());
    agent.compareAt = Infinity;
    const [slow, fast] = view.hasWorkingTunnel ? [reference, view] : [view, reference];
    const comparison = await compareStores(
      [storeReaderOf(slow, this.#access, scope.signal), storeReaderOf(fast, this.#access, scope.signal)],
      clock,
      scope.signal,
    );
    if (scope.signal.aborted) return;
    agent.comparing = undefined;
    // A reference that has dropped out meanwhile says nothing about those that are left.
    if (!this.isTrusted(reference)) agent.compareAt = -Infinity;
    else if (comparison === 'different') this.#split(view, reference);
    else {
      const isAgreed = comparison === 'same' || (comparison === 'alike' && agent.role !== 'rival');
      if (isAgreed) agent.role = 'trusted';
      agent.compareAt = clock.now() + pauseAfter(comparison, view.timers);
    }
    this.#onChange();
  }

  #split(rival: AgentView, reference: AgentView): void {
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

function easeOfAsking({ claims, hasWorkingTunnel }: AgentView): number {
  return 2 * Number(hasWorkingTunnel) + Number(claims.readsLeases === true);
}

function pauseAfter(comparison: Agreement, { intervalMs, compareEveryMs }: Timers): number {
  if (comparison === 'unknown') return intervalMs;
  return comparison === 'alike' ? revisionSlowdown * compareEveryMs : compareEveryMs;
}
