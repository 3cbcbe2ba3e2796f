import type { HealthState } from '../../../../shared/api/member-cluster.ts';
import { type Placement, placementsPath } from '../../../../shared/api/placement.ts';
import { sleep } from '../../../../shared/base/clock.ts';
import { FedError, hasCode } from '../../../../shared/base/errors.ts';
import { outcomeLogger, type Runtime } from '../../../../shared/base/runtime.ts';
import { abortable, Scope } from '../../../../shared/base/scope.ts';
import { follow } from '../../../../shared/kube/informer.ts';
import { isDown } from '../../../../shared/placement/schedule.ts';
import { type ClusterEntry, provenState } from '../../clusters/entry.ts';
import { AdmissionCheck } from './admission.ts';
import { FailoverTimer } from './failover.ts';
import { MemberClient } from './member-client.ts';
import { clustersOf, type Context, Reconciler } from './reconciler.ts';
import type { Placed } from './undo-warnings.ts';
import { WorkQueue } from './work-queue.ts';

/** Bounds the writes that the control plane sees when a thousand Placements change at once. */
const concurrentPasses = 8;
/** Between looks at the failover timers and the leaving clusters. */
const tickMs = 500;
/** The policy is read this often, whatever the number of Placements. A change of one has it read at once. */
const safeguardsEveryMs = 2000;
/** A control plane or replica that takes longer to answer counts as away. */
const patienceMs = 3000;
const retryMs = 1000;

/** Every replica follows all Placements, and reconciles those that it owns. Passes run on changes, never on a timer. */
export class PlacementController {
  readonly #context: Context;
  readonly #reconcilers = new Map<string, Reconciler>();
  readonly #queue = new WorkQueue(concurrentPasses, (uid) => this.#pass(uid));
  readonly #logOutcome: (error?: FedError) => void;
  #isLoaded = false;

  constructor(parts: Pick<Context, 'api' | 'fleet' | 'membership' | 'records'>, runtime: Runtime) {
    const safeguards = new AdmissionCheck(parts.api, runtime.clock);
    const failover = new FailoverTimer(runtime.clock);
    this.#context = { ...parts, ...runtime, safeguards, failover, sites: new Map() };
    this.#logOutcome = outcomeLogger(runtime.log, 'checking the control plane for Placements');
  }

  /** Call it once the fleet is loaded. Ends with the runtime's signal. */
  async run(): Promise<void> {
    const { fleet, membership, safeguards, failover, clock, signal } = this.#context;
    fleet.changes.listen(() => this.#followFleet(), signal);
    safeguards.changes.listen(() => this.#wakeAll(), signal);
    membership.changes.listen(() => {
      failover.restart();
      this.#wakeAll();
    }, signal);
    this.#followFleet();
    // Not awaited: without the CRD it never loads, and clusters must still be able to leave.
    this.#load().catch((error: unknown) => signal.aborted || this.#logOutcome(FedError.from(error)));
    for (; !signal.aborted; await sleep(clock, tickMs, signal)) await this.#tick();
  }

  /** Whichever replica owns them. */
  inNamespace(namespace: string, { object }: ClusterEntry): Placed | undefined {
    const site = this.#context.sites.get(object.metadata.uid ?? '');
    const all = [...this.#reconcilers.values()].map(({ placement }) => placement);
    return site && { site, placements: all.filter(({ metadata }) => metadata.namespace === namespace) };
  }

  async #load(): Promise<void> {
    const changed = (placement: Placement): void => {
      const { uid = '' } = placement.metadata;
      const known = this.#reconcilers.get(uid);
      if (!known) this.#reconcilers.set(uid, new Reconciler(placement, this.#context));
      else known.notice(placement);
      this.#queue.add(uid);
    };
    const deleted = ({ metadata: { uid = '' } }: Placement): void => {
      this.#reconcilers.get(uid)?.close();
      this.#reconcilers.delete(uid);
    };
    await follow(this.#context.api, placementsPath, { changed, deleted }, this.#context);
    this.#isLoaded = true;
  }

  async #pass(uid: string): Promise<void> {
    const { clock, log, signal } = this.#context;
    const reconciler = this.#reconcilers.get(uid);
    if (!reconciler || signal.aborted) return;
    try {
      await reconciler.pass();
    } catch (error) {
      if (signal.aborted) return;
      const { namespace, name } = reconciler.placement.metadata;
      if (!hasCode(error, 'Conflict', 'NotFound'))
        log.warn({ activity: 'placing' }, `Placement ${namespace}/${name}: ${FedError.from(error).message}`);
      void sleep(clock, retryMs, signal).then(() => this.#queue.add(uid));
    }
    if (!this.#reconcilers.has(uid)) reconciler.close();
  }

  #wakeAll(): void {
    for (const uid of this.#reconcilers.keys()) this.#queue.add(uid);
  }

  #followFleet(): void {
    const { fleet, sites, clock } = this.#context;
    for (const [uid, { entry, life }] of sites) {
      if (fleet.withLeaving.get(entry.name) === entry) continue;
      life.abort();
      sites.delete(uid);
    }
    for (const entry of fleet.withLeaving.values()) {
      const { object, health } = entry;
      const { uid = '' } = object.metadata;
      if (sites.has(uid)) continue;
      const site = new MemberClient(entry, (placement) => this.#queue.add(placement), this.#context);
      sites.set(uid, site);
      let { state } = health.status;
      health.changes.listen(() => {
        if (state !== health.status.state) this.#wakeAll();
        ({ state } = health.status);
      }, site.life.signal);
    }
    for (const reconciler of this.#reconcilers.values()) reconciler.changedAt = clock.now();
    this.#wakeAll();
  }

  async #tick(): Promise<void> {
    const { fleet, membership, failover, safeguards, clock, signal } = this.#context;
    using scope = new Scope(signal).setDeadline(clock, patienceMs, () => 'no answer');
    try {
      await this.#releaseLeavers(scope.signal);
      if (this.#reconcilers.size === 0) return;
      const [states] = await Promise.all([
        Promise.all([...fleet.entries.values()].map((entry) => verdictOn(entry, scope.signal))),
        abortable(safeguards.readAfter(clock.now() - safeguardsEveryMs), scope.signal),
      ]);
      const { pause } = failover;
      failover.sample(new Map(states), membership.holdsLease);
      if (pause !== failover.pause) this.#wakeAll();
      for (const [uid, reconciler] of this.#reconcilers)
        if (reconciler.isOwned && reconciler.isFailoverDue) this.#queue.add(uid);
      this.#logOutcome();
    } catch (error) {
      failover.restart();
      if (!signal.aborted) this.#logOutcome(FedError.from(error));
    }
  }

  async #releaseLeavers(signal: AbortSignal): Promise<void> {
    const { api, fleet } = this.#context;
    if (fleet.withLeaving.size === fleet.entries.size) return;
    const leaving = [...fleet.withLeaving.values()].filter(({ name }) => !fleet.entries.has(name));
    if (!this.#isLoaded && (await api.find(`${placementsPath}?limit=1`, signal))) return;
    const statuses = [...this.#reconcilers.values()].map(({ placement }) => placement.status);
    const used = new Set(statuses.flatMap(clustersOf).map(({ uid }) => uid));
    for (const { name, object } of leaving) if (!used.has(object.metadata.uid ?? '')) fleet.release(name);
  }
}

/** A stored verdict of down counts only if the cluster's owner stands by it now. */
async function verdictOn(entry: ClusterEntry, signal: AbortSignal): Promise<[string, HealthState]> {
  const { object, status } = entry.health;
  const state = isDown(status.state) ? await provenState(entry, signal) : status.state;
  return [object.metadata.uid ?? '', state];
}
