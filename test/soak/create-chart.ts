import { setTimeout as sleep } from 'node:timers/promises';
import type { Placement } from '../../shared/api/placement.ts';
import { appsPath, createPlacement, job, jobsPath, workload } from '../e2e/support/placements.ts';
import { byImage, type PodRule } from '../harness/drive-pods.ts';
import { placementPath } from '../harness/paths.ts';
import type { Fleet } from '../harness/start-fleet.ts';
import { changeSpec } from './create-placer.ts';
import type { Journal } from './journal.ts';
import { bounds, type Change, type Fact, isRolledOut, judgeChart } from './judge-chart.ts';
import { isReady } from './judge-placement.ts';
import { createRandom, type Random } from './random.ts';
import { chartNamespace as namespace, memberNames } from './start-soak-fleet.ts';

const name = 'shop';
const numberIn = (text: string) => Number(/\d+$/.exec(text)![0]);
const releaseOf = ({ spec }) => numberIn(spec.template.spec.containers[0].image);

function specOf(release: number, jobRelease: number) {
  const config = { name: `settings-${release}` };
  const deployment = workload(1, { name });
  Object.assign(deployment.spec.template.spec.containers[0]!, {
    image: `shop:${release}`,
    envFrom: [{ configMapRef: config }],
  });
  const scaleTargetRef = { apiVersion: 'apps/v1', kind: 'Deployment', name };
  return {
    manifests: [
      { apiVersion: 'v1', kind: 'ConfigMap', metadata: config },
      deployment,
      {
        apiVersion: 'autoscaling/v2',
        kind: 'HorizontalPodAutoscaler',
        metadata: { name },
        spec: { scaleTargetRef, ...bounds },
      },
      job('migrate', { image: `migrate:${jobRelease}`, ttlSecondsAfterFinished: 1 }),
    ],
    clusters: { names: memberNames },
  };
}

/** The first pod of each image takes some seconds, so that a hub which does not wait is caught. */
function withSlowPulls(random: Random): PodRule {
  const pulledAt = new Map<string, number>();
  return (pod) => {
    const { image } = pod.spec.containers[0]!;
    if (!pulledAt.has(image)) pulledAt.set(image, Date.now() + random.between(500, 6000));
    return Date.now() < pulledAt.get(image)! ? undefined : byImage(pod);
  };
}

/** What each watch event in a member says, by the path that is watched. */
const readers: Record<string, (event) => Fact> = {
  [appsPath(namespace)]: ({ type, object }) =>
    type === 'DELETED'
      ? { type: 'deploymentDeleted' }
      : {
          type: 'deployment',
          release: releaseOf(object),
          replicas: object.spec.replicas,
          isRolledOut: isRolledOut(object),
        },
  [`/api/v1/namespaces/${namespace}/configmaps`]: ({ type, object }) => ({
    type: type === 'DELETED' ? 'configDeleted' : 'config',
    release: numberIn(object.metadata.name),
  }),
  [jobsPath(namespace)]: ({ object }) => ({
    type: 'job',
    job: releaseOf(object),
    uid: object.metadata.uid,
    isComplete: object.status.completionTime !== undefined,
  }),
};

/** Places the chart in every member, plays their kubelets, and records in `history` all that happens to it. */
export async function createChart(fleet: Fleet, seed: number, journal: Journal, history: Change[]) {
  const { api } = fleet.controlPlane;
  const { signal } = fleet.sandbox;
  const [timing, scaling] = [createRandom(seed, 'releases'), createRandom(seed, 'scaling')];
  /** Which Job each release has, from the first. */
  const jobs = [1];
  let placement: Placement | undefined;

  const record = (cluster: string, { metadata }, fact: Fact) =>
    history.push({ ...fact, cluster, version: Number(metadata.resourceVersion) });
  const counted = new Set<string>();
  function countOnce(what: string, key: unknown): void {
    if (!counted.has(`${what} ${String(key)}`)) journal.count(what);
    counted.add(`${what} ${String(key)}`);
  }

  async function followMember(cluster: string, path: string): Promise<never> {
    for await (const event of fleet.member(cluster).api.watch(path)) {
      const fact = readers[path]!(event);
      record(cluster, event.object, fact);
      if (fact.type === 'job') countOnce('Job runs', fact.uid);
      if (fact.type === 'configDeleted') journal.count('pruned ConfigMaps');
    }
    throw new Error(`the watch of ${path} in ${cluster} ended`);
  }

  async function followPlacement(): Promise<void> {
    for await (const { object } of api.watch(placementPath(namespace))) {
      placement = object;
      const { status = {}, metadata } = object;
      const release = metadata.generation;
      if (status.observedGeneration !== release || !isReady(status)) continue;
      record('control-plane', object, { type: 'ready', release, job: jobs[release - 1]! });
      countOnce('Ready releases', release);
    }
  }

  async function keepFollowingPlacement(): Promise<void> {
    // Faults kill the control plane. If it stays away, the calm spell fails.
    for (; !signal.aborted; await sleep(250)) await followPlacement().catch(() => (placement = undefined));
  }

  const readyCondition = () => placement?.status?.conditions?.find(({ type }) => type === 'Ready');

  /** A fault may hide a Job's end from the hub, which must then say so. The first release meets no fault. */
  const isOutcomeUnknown = () =>
    jobs.length > 1 &&
    readyCondition()?.reason === 'ReadinessUnknown' &&
    readyCondition()!.message.includes('Job/migrate');

  for (const cluster of memberNames)
    fleet.member(cluster).drivePods(withSlowPulls(createRandom(seed, `${cluster} pulls`)));
  const failed = Promise.race(
    memberNames.flatMap((cluster) => Object.keys(readers).map((path) => followMember(cluster, path))),
  );
  void keepFollowingPlacement();
  await createPlacement(api, namespace, name, specOf(1, 1));

  return {
    /** Rejects if a member's changes can no longer be recorded. */
    failed,
    report: () => readyCondition()?.message,

    isConverged(): boolean {
      if (placement?.status?.observedGeneration !== jobs.length) return false;
      if (isOutcomeUnknown()) countOnce('unknown outcomes', jobs.at(-1));
      return isReady(placement.status) || isOutcomeUnknown();
    },

    /** Makes the next release, about `atMs` from now. Every other one keeps its Job, unless that one's end was missed. */
    async change(atMs: number): Promise<void> {
      const release = jobs.length + 1;
      const keepsJob = release % 2 === 0 && !counted.has(`unknown outcomes ${jobs.at(-1)}`);
      jobs.push(keepsJob ? jobs.at(-1)! : release);
      await sleep(timing.between(0, atMs), undefined, { signal });
      await changeSpec(fleet, placementPath(namespace, name), specOf(release, jobs.at(-1)!));
      journal.note(`the chart is now release ${release}, with the Job of release ${jobs.at(-1)}`);
    },

    /** Now and then sets a count as the autoscaler would if it had metrics. */
    async scale(): Promise<void> {
      const cluster = scaling.pick(memberNames);
      const spec = { replicas: scaling.between(bounds.minReplicas, bounds.maxReplicas) };
      if (scaling.between(1, 3) > 1) return;
      const path = `${appsPath(namespace)}/${name}/scale`;
      const { status, body } = await fleet.member(cluster).api.request('PATCH', path, { spec });
      // The hub may not have made it yet.
      if (status === 404) return;
      if (status !== 200) throw new Error(`PATCH ${path} in ${cluster} answered ${status}: ${body.message}`);
      record(cluster, body, { type: 'scaled' });
      journal.count('autoscaled counts');
    },

    /** Call it at rest, when every watch has caught up. */
    judge(): void {
      for (const fault of judgeChart(history, memberNames)) journal.violate(`the chart in ${fault}`);
    },
  };
}
