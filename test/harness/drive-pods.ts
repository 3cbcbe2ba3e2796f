import { setTimeout as sleep } from 'node:timers/promises';
import type { Api } from './create-api.ts';
import type { Sandbox } from './sandbox.ts';

export interface Pod {
  metadata: {
    name: string;
    namespace: string;
    uid: string;
    deletionTimestamp?: string;
    labels?: Record<string, string>;
    ownerReferences?: { kind: string; name: string; uid: string }[];
  };
  spec: { nodeName?: string; restartPolicy: string; containers: { name: string; image: string }[] };
  status: { phase: string; conditions?: { type: string; status: string }[] };
}

/** `Running` is not ready. */
export type PodState = 'Running' | 'Ready' | 'Succeeded' | 'Failed';
/** Returns the state that a pod should have, or nothing to leave it as it is. */
export type PodRule = (pod: Pod) => PodState | undefined;
export type PodDriver = ReturnType<typeof drivePods>;

const pollMs = 150;

/** An image with `stuck` in its name never starts, and one with `fail` fails. Other pods succeed or get ready. */
export const byImage: PodRule = ({ spec }) => {
  const has = (word: string) => spec.containers.some(({ image }) => image.includes(word));
  if (has('stuck')) return undefined;
  if (spec.restartPolicy === 'Always') return has('fail') ? 'Running' : 'Ready';
  return has('fail') ? 'Failed' : 'Succeeded';
};

export const stateOf = ({ status }: Pod): string =>
  status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True')
    ? 'Ready'
    : status.phase;

function statusOf({ spec }: Pod, state: PodState) {
  const ready = state === 'Ready';
  const phase = ready ? 'Running' : state;
  // Controllers count `minReadySeconds` and a Job's backoff from these times.
  const now = new Date().toISOString();
  const exitCode = state === 'Failed' ? 1 : 0;
  const containerState =
    phase === 'Running' ? { running: { startedAt: now } } : { terminated: { exitCode, finishedAt: now } };
  return {
    phase,
    conditions: [{ type: 'Ready', status: ready ? 'True' : 'False', lastTransitionTime: now }],
    containerStatuses: spec.containers.map(({ name, image }) => {
      return { name, image, imageID: '', ready, restartCount: 0, state: containerState };
    }),
  };
}

/** Writes the status of every pod that has no node, as `rule` says. No container runs. */
export function drivePods({ signal }: Sandbox, api: Api, rule: PodRule = byImage) {
  const runs = new Map<string, Set<string>>();

  function noteRun({ metadata, spec }: Pod): void {
    if (spec.restartPolicy === 'Always') return;
    const { name, uid } = metadata.ownerReferences?.find(({ kind }) => kind === 'Job') ?? metadata;
    const key = `${metadata.namespace}/${name}`;
    runs.set(key, (runs.get(key) ?? new Set<string>()).add(uid));
  }

  async function mark(once: PodRule): Promise<void> {
    const pods: Pod[] = (await api.get('/api/v1/pods?fieldSelector=spec.nodeName=')).items;
    for (const pod of pods) {
      noteRun(pod);
      if (['Succeeded', 'Failed'].includes(pod.status.phase)) continue;
      const { namespace, name, uid, deletionTimestamp } = pod.metadata;
      // A Job's controller holds a deleted pod until it has ended.
      const state = deletionTimestamp ? 'Failed' : once(pod);
      if (!state || state === stateOf(pod)) continue;
      const path = `/api/v1/namespaces/${namespace}/pods/${name}/status`;
      const patch = { metadata: { uid }, status: statusOf(pod, state) };
      const { status, body } = await api.request('PATCH', path, patch);
      const isGone = status === 404 || body.message?.includes('metadata.uid');
      if (status >= 300 && !isGone) throw new Error(`PATCH ${path} answered ${status}: ${body.message}`);
    }
  }

  const driver = {
    /** Applies from the next poll on, also to pods that exist. */
    rule,
    /** The failure of the latest poll. A test may stop the API server, so polls go on. */
    error: undefined as unknown,
    /** Applies a rule once, to the pods that exist now. */
    mark,
    /** How many Jobs, or Pods that end, of this name have had a pod. A Job's own retries count as one run. */
    runsOf: (name: string, namespace = 'default'): number => runs.get(`${namespace}/${name}`)?.size ?? 0,
  };

  void (async () => {
    for (; !signal.aborted; await sleep(pollMs))
      driver.error = await mark((pod) => driver.rule(pod)).catch((error: unknown) => error);
  })();
  return driver;
}
