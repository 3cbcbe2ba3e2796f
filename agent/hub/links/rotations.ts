/**
 * The hub's end of the exchange in `shared/tunnel/rotation.ts`. All that it knows is in the Secrets, so an agent's
 * rounds may land on different replicas. While no rotation is under way it writes nothing and asks nothing.
 */
import type { Enrolment } from '../../../shared/api/enrolment.ts';
import { lacksTrust, owesKey, trustedRoots, wordsOf } from '../../../shared/api/rotation.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { outcomeLogger, type Runtime } from '../../../shared/base/runtime.ts';
import { type Claims, parseMessage } from '../../../shared/tunnel/messages.ts';
import {
  type KeyringOrder,
  type KeyringReport,
  keyringReportSchema,
} from '../../../shared/tunnel/rotation.ts';
import type { Authenticated, Enrolments } from './enrolments.ts';
import type { LinkHost } from './link-host.ts';
import type { LinkTable } from './link-table.ts';
import { keyRejected, verifyToken } from './token.ts';

/** Each agent that is asked opens two connections and causes a write, so a replica asks only this many a second. */
export const askedPerSecond = 25;
/** An agent needs a few seconds to open a tunnel with the new key. One that has not by now does not hold that key. */
export const oldKeyGraceMs = 30_000;

/** Every later release can be asked for its Leases. */
const isOldAgent = (claims: Claims): boolean => !claims.readsLeases;

export class Rotations {
  readonly #enrolments: Enrolments;
  readonly #host: LinkHost;
  readonly #runtime: Runtime;
  readonly #logOutcome: (error?: FedError) => void;
  #asked = { second: 0, count: 0 };

  constructor(enrolments: Enrolments, host: LinkHost, runtime: Runtime) {
    this.#enrolments = enrolments;
    this.#host = host;
    this.#runtime = runtime;
    this.#logOutcome = outcomeLogger(runtime.log, 'recording an agent that cannot rotate');
    enrolments.keyReplacements.listen((links) => this.#replaceTunnels(links), runtime.signal);
  }

  get trustId(): string | undefined {
    return this.#enrolments.authority?.trustId;
  }

  /**
   * Takes a heartbeat. If its agent should catch up, it returns a text that changes whenever there is more to do. One
   * with a token needs no turn: those come every few minutes, so agents that keep failing can hold up no other for long.
   */
  announce(
    { cluster, claims }: Pick<Authenticated, 'cluster' | 'claims'>,
    hasToken = false,
  ): string | undefined {
    const { trustId } = this;
    const enrolment = this.#enrolments.of(claims.sub);
    const isBehind = lagsBehind(enrolment, trustId);
    if (isOldAgent(claims)) {
      // Such an agent trusts only its ConfigMap, whatever an agent before it has acknowledged.
      if ((isBehind || trustId !== undefined) && enrolment.needsJoin !== 'OldAgent') this.#recordOld(claims);
      return undefined;
    }
    if (!isBehind) return undefined;
    const loaded = loadedBy(enrolment, trustId);
    const waitsForOthers =
      loaded.includes(claims.agent) &&
      cluster.links.agents.some((view) => !loaded.includes(view.claims.agent));
    if (waitsForOthers && !owesKey(enrolment)) return undefined;
    // A cluster that needs a visit backs off by itself, and must not use up the turns of the others.
    return hasToken || enrolment.needsJoin || this.#takeTurn() ? (enrolment.keyRequested ?? '') : undefined;
  }

  async exchange({ cluster, claims, publicKey }: Authenticated, body: unknown): Promise<KeyringOrder> {
    const report = parseMessage(keyringReportSchema, body);
    const { nextKey } = report;
    const proven = nextKey && (await verifyToken(nextKey.proof, () => nextKey.publicKey)).claims;
    if (proven && proven.sub !== claims.sub) throw keyRejected();
    const agents = [claims, ...cluster.links.agents.map((view) => view.claims)];
    const enrolment = await this.#enrolments.amend(claims.sub, (stored) =>
      recordReport(stored, { report, publicKey, agent: claims.agent, agents, trustId: this.trustId }),
    );
    const { authority } = this.#enrolments;
    return {
      trust: authority?.trustId
        ? { id: authority.trustId, roots: trustedRoots(authority), retired: wordsOf(authority.retired) }
        : undefined,
      keyRequested: owesKey(enrolment) && !agents.some(isOldAgent) ? enrolment.keyRequested : undefined,
      acceptsNextKey: nextKey && nextKey.publicKey === enrolment.nextPublicKey,
    };
  }

  #takeTurn(): boolean {
    const second = Math.floor(this.#runtime.clock.now() / 1000);
    if (this.#asked.second !== second) this.#asked = { second, count: 0 };
    return this.#asked.count++ < askedPerSecond;
  }

  #recordOld({ sub }: Claims): void {
    if (!this.#takeTurn()) return;
    this.#enrolments
      .amend(sub, (stored) => ({ ...stored, needsJoin: 'OldAgent', trustId: undefined }))
      .then(
        () => this.#logOutcome(),
        (error: unknown) => this.#logOutcome(FedError.from(error)),
      );
  }

  /** Tunnels that the old key opened are drained and not cut, so that reads and shells go on. */
  #replaceTunnels(links: LinkTable): void {
    for (const { claims } of links.agents) {
      const link = links.find(claims.agent);
      const tunnel = link?.tunnel;
      if (!link || !tunnel) continue;
      link.evict();
      const cancel = this.#runtime.clock.after(oldKeyGraceMs, () => {
        if (link.tunnel === tunnel && this.#host.needed.has(link))
          tunnel.close(new FedError('KeyRejected', 'the key was replaced'));
      });
      tunnel.closed.addEventListener('abort', cancel);
    }
  }
}

function lagsBehind(enrolment: Enrolment, trustId: string | undefined): boolean {
  return lacksTrust(enrolment, trustId) || owesKey(enrolment);
}

/** The agents that have loaded these roots, while the cluster's others have not. */
function loadedBy(enrolment: Enrolment, trustId: string | undefined): string[] {
  const [loadedId, ...agents] = wordsOf(enrolment.loadedBy);
  return loadedId === trustId ? agents : [];
}

interface Evidence {
  report: KeyringReport;
  /** The key that signed the report, and the ID of the agent that sent it. */
  publicKey: string;
  agent: string;
  /** The cluster's active agents. */
  agents: Claims[];
  trustId: string | undefined;
}

/** Returns the enrolment as it should be after an agent's report. */
function recordReport(stored: Enrolment, evidence: Evidence): Enrolment {
  const { report, agents, trustId } = evidence;
  const enrolment = { ...stored, ...recordKey(stored, evidence), ...recordTrust(stored, evidence) };
  if (agents.some(isOldAgent)) return enrolment;
  const needsJoin = report.isForbidden ? 'MissingRights' : enrolment.needsJoin;
  return { ...enrolment, needsJoin: lagsBehind(enrolment, trustId) ? needsJoin : undefined };
}

function recordKey(stored: Enrolment, { report: { nextKey }, publicKey }: Evidence): Enrolment {
  if (stored.publicKey !== undefined && publicKey === stored.nextPublicKey)
    return {
      publicKey,
      keyMadeFor: stored.nextKeyMadeFor,
      nextPublicKey: undefined,
      nextKeyMadeFor: undefined,
    };
  // The key may have been revoked or replaced since the request was authenticated.
  if (publicKey !== stored.publicKey) throw keyRejected();
  // Nobody replaces a key unasked, or whoever had copied one could lock its cluster out at any time.
  if (!nextKey || nextKey.publicKey === publicKey || !owesKey(stored)) return {};
  return { nextPublicKey: nextKey.publicKey, nextKeyMadeFor: nextKey.madeFor };
}

/** Each active agent has its roots in memory, so the cluster has caught up only once all of them have reported. */
function recordTrust(stored: Enrolment, { report, agent, agents, trustId }: Evidence): Enrolment {
  if (trustId === undefined) return {};
  const isLoaded = report.trustId === trustId;
  if (stored.trustId === trustId) return isLoaded ? {} : { trustId: undefined };
  const hasLoaded = (id: string): boolean =>
    id === agent ? isLoaded : loadedBy(stored, trustId).includes(id);
  const active = [...new Set(agents.map((claims) => claims.agent))].sort();
  const loaded = active.filter(hasLoaded);
  if (loaded.length === active.length) return { trustId, loadedBy: undefined };
  return { loadedBy: loaded.length > 0 ? [trustId, ...loaded].join(' ') : undefined };
}
