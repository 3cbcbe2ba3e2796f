/**
 * A Job, or a Pod that ends, runs at most once per cluster and hash of its manifest. The run is stored in the
 * Placement's status first, and only the replica whose write stored it may then create the object. If that replica
 * stops in between, the outcome is unknown and nobody tries again. A dry run beforehand keeps that rare.
 */
import type { Manifest, Placement, Run } from '../../../../shared/api/placement.ts';
import { FedError, hasCode } from '../../../../shared/base/errors.ts';
import type { Readiness } from '../../../../shared/kube/live-object.ts';
import { readyAnnotation } from '../../../../shared/kube/readiness.ts';
import { manifestHash } from '../../../../shared/placement/render.ts';
import { hasKind, keyOf, runsOnce } from '../../../../shared/placement/workloads.ts';
import type { AppliedObject } from './caches.ts';
import { applyCopy, createCopy, deleteCopy, type WriteTarget } from './writes.ts';

export type RunOutcome = Run['clusters'][string];

export interface RunReport extends Pick<Run, 'object' | 'hash'> {
  outcome: RunOutcome;
}

interface RunView {
  /** Absent until the run has started. */
  readiness?: Readiness;
  /** Present if it was started and is gone, and nobody saw how it ended. */
  fault?: string;
  write?: (target: WriteTarget) => Promise<void>;
  reports: RunReport[];
  /** The hash to `permit` once the status with these reports is stored. */
  start?: string;
}

interface RunQuery {
  object: string;
  hash: string;
  recorded: RunOutcome | undefined;
  copy: AppliedObject | undefined;
  /** Whether the objects that its pods may need are applied. */
  mayStart: boolean;
  render: () => Manifest;
}

/**
 * Tracks one Placement's runs in one member, by the hash of their manifests. A run is `checked` after its dry run,
 * `permitted` once the status records it, and `creating` while the one request that creates it is in flight.
 */
export class RunTracker {
  readonly #phases = new Map<string, 'checked' | 'permitted' | 'creating'>();
  readonly #ends = new Map<string, RunOutcome>();

  /** Takes the copies that were deleted since the last call, and forgets the runs of earlier manifests. */
  update(hashes: Set<string>, deleted: AppliedObject[]): void {
    for (const { hash = '', outcome } of deleted) {
      this.#phases.delete(hash);
      if (outcome) this.#ends.set(hash, outcome);
    }
    for (const hash of this.#ends.keys()) if (!hashes.has(hash)) this.#ends.delete(hash);
    for (const [hash, phase] of this.#phases)
      if (phase === 'checked' && !hashes.has(hash)) this.#phases.delete(hash);
  }

  permit(hash: string): void {
    this.#phases.set(hash, 'permitted');
  }

  view({ object, hash, recorded, copy, mayStart, render }: RunQuery): RunView {
    const reports = copy?.hash
      ? [{ object, hash: copy.hash, outcome: copy.outcome ?? 'Started' } as const]
      : [];
    if (copy?.hash === hash) {
      this.#phases.delete(hash);
      return { reports, readiness: copy.outcome === 'Succeeded' ? readinessAfter.Succeeded : copy.readiness };
    }
    const apply = async (target: WriteTarget, dryRun = false): Promise<void> => {
      const renderOver = (found: AppliedObject | undefined): Manifest => {
        // An apply that was meant for an existing object must not create a new one, as that run would be unrecorded.
        if (copy && (found?.uid !== copy.uid || (found?.hash && found.outcome)))
          throw new FedError('Unavailable', 'its earlier run has just ended');
        return render();
      };
      await applyCopy(target, render().metadata.name, renderOver, { dryRun });
    };
    // A new manifest never cuts an earlier run short, and the member decides whether it can be changed in place.
    // A copy from release 0.1.0 has no hash. The member accepts the manifest only if that copy was made from it.
    if (copy && (!copy.hash || !copy.outcome))
      return { reports, write: copy.isTerminating ? undefined : apply };

    const phase = this.#phases.get(hash);
    if (recorded && phase !== 'permitted' && phase !== 'creating') {
      const outcome = this.#ends.get(hash) ?? recorded;
      const fault = outcome === 'Started' ? `${object}: ${readinessAfter.Started.message}` : undefined;
      return { reports: [...reports, { object, hash, outcome }], readiness: readinessAfter[outcome], fault };
    }
    if (!mayStart || copy?.isTerminating) return { reports };
    if (copy) return { reports, write: (target) => deleteCopy(target, copy).then(() => {}) };
    if (recorded) return { reports, write: (target) => this.#create(target, hash, render()) };
    if (phase) return { reports: [{ object, hash, outcome: 'Started' }], start: hash };
    return {
      reports,
      write: async (target) => {
        await apply(target, true);
        // A repeated dry run may end after the run was permitted, and must not take that back.
        if (!this.#phases.has(hash)) this.#phases.set(hash, 'checked');
      },
    };
  }

  async #create(target: WriteTarget, hash: string, object: Manifest): Promise<void> {
    target.checkCurrent();
    // These checks come first, since any later failure may mean that the object was created.
    if (target.cache.state.type !== 'live') throw new FedError('Unavailable', 'its copies cannot be seen');
    if (this.#phases.get(hash) !== 'permitted') return;
    this.#phases.set(hash, 'creating');
    try {
      await createCopy(target, object);
      this.#phases.delete(hash);
    } catch (error) {
      // Only a refusal proves that nothing was created.
      if (hasCode(error, 'BadRequest', 'Forbidden', 'NotFound', 'Throttled')) this.permit(hash);
      else this.#phases.delete(hash);
      throw error;
    }
  }
}

const readinessAfter: Record<RunOutcome, Readiness> = {
  Succeeded: { state: 'ready', reason: 'Succeeded', message: 'it has succeeded' },
  Failed: {
    state: 'failed',
    reason: 'Failed',
    message: 'its run failed; change its manifest to run it again',
  },
  Started: {
    state: 'unknown',
    reason: 'OutcomeUnknown',
    message: `it is gone and its end was not seen, so it is not run again; change its manifest for a new run, or accept it with the annotation ${readyAnnotation}: applied`,
  },
};

/** Bounds the status. A manifest that returns after more changes than this runs again. */
const maxPastRuns = 100;
const maxPastRecords = 5000;

/** Forgets how runs ended in clusters that have left: the next cluster of that name must not inherit a success. */
export function storedRuns(placement: Placement, hasLeft: (cluster: string) => boolean): Run[] {
  return (placement.status?.runs ?? legacyRuns(placement)).map((run) => {
    const left = Object.keys(run.clusters).filter(hasLeft);
    return { ...run, clusters: { ...run.clusters, ...startedIn(left) } };
  });
}

/** A status from release 0.1.0 records no runs, so whatever it shows as applied counts as started. */
function legacyRuns({ spec, status = {} }: Placement): Run[] {
  const applied = (status.clusters ?? []).filter((cluster) => cluster.applied).map(({ name }) => name);
  return spec.manifests
    .filter((manifest) => applied.length > 0 && runsOnce(manifest) && hasKind(status.kinds ?? [], manifest))
    .map((manifest) => ({
      object: keyOf(manifest),
      hash: manifestHash(manifest),
      clusters: startedIn(applied),
    }));
}

const startedIn = (clusters: string[]): Run['clusters'] =>
  Object.fromEntries(clusters.map((name) => [name, 'Started']));

/** `reports` are by the cluster's name, and `current` holds the hashes of the spec's manifests. The newest run is last. */
export function mergeRuns(stored: Run[], reports: Map<string, RunReport[]>, current: Set<string>): Run[] {
  const runs = new Map(stored.map((run) => [run.hash, { ...run, clusters: { ...run.clusters } }]));
  for (const [cluster, ofCluster] of reports) {
    for (const { object, hash, outcome } of ofCluster) {
      const run = runs.get(hash) ?? { object, hash, clusters: {} };
      runs.set(hash, run);
      run.clusters[cluster] = outcome;
    }
  }
  let [count, records] = [0, 0];
  const isKept = ({ hash, clusters }: Run): boolean =>
    current.has(hash) ||
    (++count <= maxPastRuns && (records += Object.keys(clusters).length) <= maxPastRecords);
  return [...runs.values()].reverse().filter(isKept).reverse();
}
