import { headlineOf, servesData } from '../../../shared/api/member-cluster.ts';
import type { Placement, Share } from '../../../shared/api/placement.ts';
import { FedError, hasCode } from '../../../shared/fed-error.ts';
import { groupKindOf, isWorkload, keyOf } from '../../../shared/placement/workloads.ts';
import { type Copy, renderCopy } from './copy.ts';
import type { CopyWatch, Kind } from './copy-watch.ts';
import type { Site } from './site.ts';
import { applyCopy, deleteCopy, type Target } from './write-copy.ts';

/** A failed write is tried again after this, doubled each time up to the maximum. */
const firstRetryMs = 500;
const maxRetryMs = 30_000;
/** Bounds a fight with something in the member that keeps changing a field of ours. */
const repairEveryMs = 1000;

export interface Step {
  /** `Kind/name`. */
  key: string;
  watch: CopyWatch;
  run(target: Target): Promise<void>;
}

/** What a member holds, beside what it should. */
export interface Sight {
  /** `settling`: the answer is about to come. `stale`: the member cannot be seen. */
  state: 'done' | 'settling' | 'stuck' | 'stale';
  message?: string;
  readyReplicas: number;
  /** The workloads that are applied and ready. */
  ready: Set<string>;
  /** The ready replicas of each workload that is applied. */
  readyCounts: Map<string, number>;
  /** An applied object whose pods are not ready. */
  lagging?: string;
  steps: Step[];
}

const blank = (state: Sight['state'], message?: string): Sight => ({
  state,
  message,
  readyReplicas: 0,
  ready: new Set(),
  readyCounts: new Map(),
  steps: [],
});

/** One Placement in one member. Looking costs no request, and writes run apart, so a slow member delays no other. */
export class Outpost {
  readonly site: Site;
  readonly #uid: string;
  readonly #namespace: string;
  #watches = new Map<string, CopyWatch>();
  /** The fingerprint that each object had after this revision was applied. Any other may be drift. */
  readonly #applied = new Map<string, string>();
  #revision = 0;
  #isBusy = false;
  #failure: { count: number; message: string } | undefined;
  #notBefore = 0;
  #cancelWake: (() => void) | undefined;

  constructor(site: Site, uid: string, namespace: string) {
    this.site = site;
    this.#namespace = namespace;
    this.#uid = uid;
  }

  get newestRevision(): number {
    const copies = [...this.#watches.values()].flatMap((watch) => watch.ownedBy(this.#uid, this.#namespace));
    return Math.max(0, ...copies.map(({ revision }) => revision));
  }

  /** Without a share, the member should hold nothing. */
  look(placement: Placement, revision: number, kinds: Kind[], share: Share | undefined): Sight {
    const namespace = this.#namespace;
    if (revision !== this.#revision) {
      this.#applied.clear();
      [this.#revision, this.#failure, this.#notBefore] = [revision, undefined, 0];
    }
    this.#use(new Map(kinds.map((kind) => [groupKindOf(kind), this.site.watch(namespace, kind, this.#uid)])));
    const { status, object } = this.site.entry.cluster;
    if (!servesData(status.state)) return blank('stale', `it is ${headlineOf(status)}, so changes wait`);
    if (!object.spec?.editNamespaces?.includes(namespace))
      return blank('stuck', `it lacks ${namespace} in its --edit-namespaces`);
    for (const { state, kind } of this.#watches.values()) {
      if (state.type === 'loading') return blank('settling', 'reading its copies');
      if (state.type !== 'lost') continue;
      if (state.error.code !== 'Forbidden') return blank('stale', `changes wait: ${state.error.message}`);
      // Above the ceiling, so it was never written, and must not hold up a spec that is rid of it.
      if (share && placement.spec.manifests.some((manifest) => groupKindOf(manifest) === groupKindOf(kind)))
        return blank('stuck', state.error.message);
    }
    const sight = share ? this.#compare(placement, share) : this.#prune(blank('done'), this.#surplus([]));
    if (sight.steps.length === 0 && !this.#isBusy) {
      if (this.#failure) [this.#failure, this.#notBefore] = [undefined, 0];
      return sight;
    }
    const [step] = sight.steps;
    // As `settling`, a fight that never ends would keep an old Ready in the status.
    if (step && !this.#isBusy && !this.#failure && this.site.clock.now() < this.#notBefore)
      return { ...sight, state: 'stuck', message: `${step.key} was changed there right after its repair` };
    const message = this.#failure?.message ?? (share ? 'applying' : 'removing');
    return { ...sight, state: this.#failure ? 'stuck' : 'settling', message };
  }

  /** Call it only once the revision of the last look is stored. */
  act(steps: Step[], isCurrent: () => boolean): void {
    if (steps.length === 0 || this.#isBusy) return;
    const { clock, inTurn, wake } = this.site;
    this.#cancelWake?.();
    if (clock.now() < this.#notBefore) {
      this.#cancelWake = clock.after(this.#notBefore - clock.now(), () => wake(this.#uid));
      return;
    }
    this.#isBusy = true;
    const revision = this.#revision;
    void inTurn(() => this.#run(steps, revision, () => revision === this.#revision && isCurrent())).finally(
      () => {
        this.#isBusy = false;
        wake(this.#uid);
      },
    );
  }

  close(): void {
    this.#cancelWake?.();
    this.#use(new Map());
  }

  #compare(placement: Placement, share: Share): Sight {
    const { manifests, replicas: { mode } = {} } = placement.spec;
    const sight = blank('done');
    // What a pod needs comes before the pod.
    for (const manifest of manifests.toSorted((a, b) => Number(isWorkload(a)) - Number(isWorkload(b)))) {
      const key = keyOf(manifest);
      const id = `${groupKindOf(manifest)}/${manifest.metadata.name}`;
      const watch = this.#watches.get(groupKindOf(manifest));
      if (!watch) continue;
      if (watch.state.type === 'unserved') return blank('stuck', watch.state.message);
      const found = watch.get({ namespace: this.#namespace, name: manifest.metadata.name });
      const copy = found?.owner === this.#uid ? found : undefined;
      if (isWorkload(manifest)) sight.readyReplicas += copy?.readyReplicas ?? 0;
      if (copy?.isTerminating)
        Object.assign(sight, { state: 'stuck', message: `${key} is being deleted there` });
      else if (copy && copy.fingerprint === this.#applied.get(id)) {
        if (!copy.isReady) sight.lagging ??= key;
        if (!isWorkload(manifest)) continue;
        sight.readyCounts.set(key, copy.readyReplicas);
        if (copy.isReady) sight.ready.add(key);
      } else {
        const isSplit = mode === 'Divided' && isWorkload(manifest);
        const replicas = isSplit ? (share.holding?.[key] ?? share.workloads[key]) : undefined;
        const run = async (target: Target): Promise<void> => {
          if (this.#applied.has(id)) this.#notBefore = this.site.clock.now() + repairEveryMs;
          const applied = await applyCopy(target, renderCopy(manifest, placement, target.revision, replicas));
          if (target.revision === this.#revision) this.#applied.set(id, applied.fingerprint);
        };
        sight.steps.push({ key, watch, run });
      }
    }
    if (sight.steps.length > 0 || sight.state !== 'done') return sight;
    const surplus = this.#surplus(manifests);
    const replaced = surplus.find(({ watch }) => isWorkload(watch.kind));
    if (!replaced || sight.ready.size === Object.keys(share.workloads).length)
      return this.#prune(sight, surplus);
    const message = `${replaced.watch.kind.kind}/${replaced.copy.name} stays until the other workloads are ready`;
    return { ...sight, state: 'stuck', message };
  }

  #surplus(manifests: Placement['spec']['manifests']): { watch: CopyWatch; copy: Copy }[] {
    const wanted = new Set(manifests.map((manifest) => `${groupKindOf(manifest)}/${manifest.metadata.name}`));
    return [...this.#watches]
      .filter(([kind, { state }]) => kind !== 'PersistentVolumeClaim.' && state.type === 'live')
      .flatMap(([kind, watch]) =>
        watch
          .ownedBy(this.#uid, this.#namespace)
          .filter(({ name, isTerminating }) => !isTerminating && !wanted.has(`${kind}/${name}`))
          .map((copy) => ({ watch, copy })),
      );
  }

  #prune(sight: Sight, surplus: { watch: CopyWatch; copy: Copy }[]): Sight {
    const steps = surplus.map(({ watch, copy }) => ({
      key: `${watch.kind.kind}/${copy.name}`,
      watch,
      run: (target: Target) => deleteCopy(target, copy),
    }));
    return { ...sight, steps };
  }

  async #run(steps: Step[], revision: number, isCurrent: () => boolean): Promise<void> {
    const { site } = this;
    const checkCurrent = (): void => {
      if (!isCurrent()) throw new FedError('Cancelled', 'the Placement has moved on');
    };
    let message: string | undefined;
    for (const step of steps) {
      try {
        await step.run({
          site,
          watch: step.watch,
          uid: this.#uid,
          namespace: this.#namespace,
          revision,
          checkCurrent,
        });
      } catch (error) {
        if (!isCurrent()) return;
        message ??= `${step.key}: ${FedError.from(error).message}`;
        // One object that is refused does not hold up the rest, but a member that is silent would be for each.
        if (!hasCode(error, 'Conflict', 'BadRequest', 'Forbidden')) break;
      }
    }
    const count = (this.#failure?.count ?? 0) + 1;
    this.#failure = message === undefined ? undefined : { count, message };
    if (this.#failure)
      this.#notBefore = site.clock.now() + Math.min(firstRetryMs * 2 ** (count - 1), maxRetryMs);
  }

  #use(watches: Map<string, CopyWatch>): void {
    for (const [kind, watch] of this.#watches) if (watches.get(kind) !== watch) watch.leave(this.#uid);
    this.#watches = watches;
  }
}
