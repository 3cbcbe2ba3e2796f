import { setTimeout as sleep } from 'node:timers/promises';
import type { Api } from './create-api.ts';
import type { Sandbox } from './sandbox.ts';

const pollMs = 100;
/** Pods seem to have been ready since then, so that no test waits for `minReadySeconds`. */
const longAgo = '2020-01-01T00:00:00Z';

/**
 * Does the part of scheduler and kubelets for the pods of one namespace, so that the real controllers roll them out.
 * `room` is how many of those pods each node holds. An image with `bad` in its name cannot be pulled. No container runs.
 */
export async function driveNodes(
  { signal }: Sandbox,
  api: Api,
  namespace: string,
  room: Record<string, number>,
) {
  const path = `/api/v1/namespaces/${namespace}/pods`;
  for (const name of Object.keys(room)) {
    await api.post('/api/v1/nodes', { metadata: { name, labels: { 'kubernetes.io/os': 'linux' } } });
    await api.patch(`/api/v1/nodes/${name}`, { spec: { taints: null } });
  }

  async function step(): Promise<void> {
    const { items } = await api.get(path);
    const held = items.map(({ spec }) => spec.nodeName);
    const hasRoom = (node: string) => held.filter((name) => name === node).length < room[node]!;
    for (const { metadata, spec, status } of items) {
      const own = `${path}/${metadata.name}`;
      const report = (fields: object) => api.request('PATCH', `${own}/status`, { status: fields });
      if (metadata.deletionTimestamp) await api.request('DELETE', `${own}?gracePeriodSeconds=0`);
      else if (!spec.nodeName) {
        const terms =
          spec.affinity?.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms;
        const name = (terms?.[0].matchFields[0].values ?? Object.keys(room)).find(hasRoom);
        const full = {
          type: 'PodScheduled',
          status: 'False',
          reason: 'Unschedulable',
          message: 'Insufficient cpu',
        };
        held.push(name);
        if (!name) await report({ conditions: [full] });
        else
          await api.request('POST', `${own}/binding`, {
            metadata: { name: metadata.name },
            target: { name },
          });
      } else if (!status.containerStatuses) await report(startedStatus(spec.containers[0]));
    }
  }

  void (async () => {
    // A request that fails is made again in the next step.
    for (; !signal.aborted; await sleep(pollMs)) await step().catch(() => {});
  })();
  return room;
}

function startedStatus({ name, image }: { name: string; image: string }) {
  const ready = !image.includes('bad');
  const waiting = { reason: 'ImagePullBackOff', message: `Back-off pulling image "${image}":\nno such host` };
  const state = ready ? { running: { startedAt: longAgo } } : { waiting };
  return {
    phase: ready ? 'Running' : 'Pending',
    conditions: [
      { type: 'PodScheduled', status: 'True' },
      { type: 'Ready', status: ready ? 'True' : 'False', lastTransitionTime: longAgo },
    ],
    containerStatuses: [{ name, image, imageID: '', ready, restartCount: 0, state }],
  };
}
