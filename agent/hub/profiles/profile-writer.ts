import pLimit from 'p-limit';
import { type ClusterProfile, isOurProfile } from '../../../shared/api/cluster-profile.ts';
import { FedError, hasCode } from '../../../shared/fed-error.ts';
import type { ApiClient } from '../../../shared/kube/api-client.ts';
import { timeNow } from '../../../shared/kube/timestamps.ts';
import { outcomeLogger, type Runtime } from '../../../shared/runtime.ts';
import type { Fleet } from '../membership/fleet.ts';
import type { Roster } from '../replicas/roster.ts';
import { type MemberFacts, planProfile } from './plan-profile.ts';

/** Half of what statuses may take, as those matter more when a whole fleet changes at once. */
const concurrentWrites = 4;
/** The object, then its status. Whatever more is due waits for the next round. */
const writesInTurn = 2;
/** A failed write is tried again after this, doubled each time up to the maximum. */
const firstRetryMs = 1000;
const maxRetryMs = 60_000;

export interface ProfileParts {
  api: ApiClient;
  fleet: Fleet;
  roster: Roster;
}

interface Attempt {
  /** What it was made from. The same would give the same result. */
  basis: string;
  failures: number;
  retryAt: number;
}

/** Writes the profiles of the names that this replica owns. */
export class ProfileWriter {
  /** By name, as the watch shows them. */
  readonly stored = new Map<string, ClusterProfile>();
  readonly #attempts = new Map<string, Attempt>();
  readonly #limit = pLimit(concurrentWrites);
  readonly #parts: ProfileParts;
  readonly #runtime: Runtime;
  readonly #logOutcome: (error?: FedError) => void;

  constructor(parts: ProfileParts, runtime: Runtime) {
    this.#parts = parts;
    this.#runtime = runtime;
    this.#logOutcome = outcomeLogger(runtime.log, 'publishing ClusterProfiles');
  }

  /** Makes no request while nothing has changed, and never fails. */
  async round(): Promise<void> {
    const names = new Set([...this.#parts.fleet.entries.keys(), ...this.stored.keys()]);
    for (const name of this.#attempts.keys()) if (!names.has(name)) this.#attempts.delete(name);
    const due = [...names].filter((name) => this.#mayWrite(name) && this.#isDue(name));
    await this.#limit.map(due, (name) => this.#settle(name));
  }

  #mayWrite(name: string): boolean {
    const { roster } = this.#parts;
    return roster.isConfirmed && roster.owns(name) && !this.#runtime.signal.aborted;
  }

  #isDue(name: string): boolean {
    const last = this.#attempts.get(name);
    return last?.basis !== this.#basisOf(name) || this.#runtime.clock.now() >= last.retryAt;
  }

  #basisOf(name: string): string {
    const { uid, state, kubernetesVersion } = this.#factsOf(name) ?? {};
    return [uid, state, kubernetesVersion, this.stored.get(name)?.metadata.resourceVersion].join();
  }

  #factsOf(name: string): MemberFacts | undefined {
    const cluster = this.#parts.fleet.entries.get(name)?.cluster;
    if (!cluster) return undefined;
    const { state: verdict, kubernetesVersion } = cluster.status;
    // An unconfirmed `TunnelDown` counts too, as it would call the API server healthy.
    const state =
      cluster.isInDoubt && verdict !== 'APIServerDown' && verdict !== 'Offline' ? 'Unknown' : verdict;
    return { uid: cluster.object.metadata.uid ?? '', state, kubernetesVersion };
  }

  async #settle(name: string): Promise<void> {
    const { clock, signal } = this.#runtime;
    if (!this.#mayWrite(name)) return;
    const basis = this.#basisOf(name);
    try {
      await this.#write(name);
      // Only a profile that the watch shows is settled: one that came and went unseen would leave the basis as it is.
      const retryAt = this.stored.has(name) ? Infinity : clock.now() + maxRetryMs;
      this.#attempts.set(name, { basis, failures: 0, retryAt });
    } catch (error) {
      const failures = this.#attempts.get(name)?.failures ?? 0;
      const retryAt = clock.now() + Math.min(firstRetryMs * 2 ** failures, maxRetryMs);
      this.#attempts.set(name, { basis, failures: failures + 1, retryAt });
      // Somebody else wrote first, which the watch is about to show.
      const isOvertaken = failures === 0 && hasCode(error, 'Conflict', 'NotFound');
      if (!isOvertaken && !signal.aborted) this.#logOutcome(FedError.from(error));
    }
  }

  async #write(name: string): Promise<void> {
    const { log, signal } = this.#runtime;
    const member = this.#factsOf(name);
    let profile = this.stored.get(name);
    if (member && profile && !isOurProfile(profile))
      log.warn({ cluster: name }, "another cluster manager's ClusterProfile has its name, so it gets none");
    for (let turn = 0; turn < writesInTurn; turn++) {
      const request = planProfile(name, member, profile, timeNow());
      if (!request) return;
      profile = await this.#parts.api.json<ClusterProfile>({ ...request, signal });
      this.#logOutcome();
      if (request.method === 'DELETE') return;
    }
  }
}
