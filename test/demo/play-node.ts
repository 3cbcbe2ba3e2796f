/** Plays the scheduler and the kubelet of a member's one node, so that pods get a status, events and logs. */
import { setTimeout as sleep } from 'node:timers/promises';
import { parseQuantity } from '../../shared/kube/quantity.ts';
import type { ContainerLog } from '../harness/container-log.ts';
import type { Member } from '../harness/create-member.ts';
import type { Pod } from '../harness/drive-pods.ts';

const pollMs = 500;
const pollsPerLogLine = 4;
const room = { cpu: '4', memory: '16Gi', pods: '110' };

export const imageHelp = `Pods run on a stand-in node. One whose image has "missing" in its name cannot be pulled, one with "crash"
crashes, and the others get ready.`;

interface Fate {
  phase: 'Pending' | 'Running';
  container: object;
  isReady?: boolean;
  event: [type: string, reason: string, message: string];
  log: string[];
}

function fateOf({ name, image }: Pod['spec']['containers'][number], now: string): Fate {
  if (image.includes('missing')) {
    const message = `Back-off pulling image "${image}": manifest unknown`;
    const container = { state: { waiting: { reason: 'ImagePullBackOff', message } } };
    return { phase: 'Pending', container, event: ['Warning', 'Failed', message], log: [] };
  }
  if (image.includes('crash')) {
    const message = `back-off 5m0s restarting failed container=${name}`;
    const container = {
      restartCount: 7,
      state: { waiting: { reason: 'CrashLoopBackOff', message } },
      lastState: { terminated: { exitCode: 1, reason: 'Error', startedAt: now, finishedAt: now } },
    };
    const log = [
      `starting ${image}`,
      'fatal: cannot connect to the database: password authentication failed',
    ];
    return {
      phase: 'Running',
      container,
      event: ['Warning', 'BackOff', `Back-off restarting failed container ${name}`],
      log,
    };
  }
  const container = { state: { running: { startedAt: now } } };
  const log = [`starting ${image}`, 'listening on :8080'];
  return {
    phase: 'Running',
    container,
    isReady: true,
    event: ['Normal', 'Started', `Started container ${name}`],
    log,
  };
}

/** Goes on until the signal aborts. */
export async function playNode(member: Member, signal: AbortSignal): Promise<void> {
  const { api } = member;
  const kubelet = await member.kubelet();
  const seen = new Set<string>();
  const serving = new Map<string, ContainerLog[]>();
  const condition = (type: string, holds: boolean, more = {}) => ({
    type,
    status: holds ? 'True' : 'False',
    lastTransitionTime: new Date(),
    ...more,
  });
  await api.patch(`/api/v1/nodes/${kubelet.nodeName}/status`, {
    status: {
      capacity: room,
      allocatable: room,
      conditions: [condition('Ready', true, { reason: 'KubeletReady' })],
    },
  });

  function record({ metadata: { name, namespace, uid } }: Pod, [type, reason, message]: Fate['event']) {
    const times = { firstTimestamp: new Date(), lastTimestamp: new Date(), count: 1 };
    return api.post(`/api/v1/namespaces/${namespace}/events`, {
      metadata: { generateName: `${name}.` },
      involvedObject: { apiVersion: 'v1', kind: 'Pod', name, namespace, uid },
      source: { component: reason === 'FailedScheduling' ? 'default-scheduler' : 'kubelet' },
      type,
      reason,
      message,
      ...times,
    });
  }

  async function admit(pod: Pod): Promise<void> {
    const { name, namespace, uid } = pod.metadata;
    const path = `/api/v1/namespaces/${namespace}/pods/${name}`;
    const { containers, nodeName } = pod.spec;
    if (
      containers.some(
        ({ resources }) => parseQuantity(resources?.requests?.memory ?? '0')! > parseQuantity(room.memory)!,
      )
    ) {
      const message = '0/1 nodes are available: 1 Insufficient memory.';
      const conditions = [condition('PodScheduled', false, { reason: 'Unschedulable', message })];
      await api.patch(`${path}/status`, { status: { conditions } });
      return record(pod, ['Warning', 'FailedScheduling', message]);
    }
    if (!nodeName)
      await api.post(`${path}/binding`, { metadata: { name }, target: { name: kubelet.nodeName } });
    const now = new Date().toISOString();
    const fates = containers.map((container) => fateOf(container, now));
    const isReady = fates.every((fate) => fate.isReady);
    const logs = [
      ...kubelet.serve({ name, namespace, containers: containers.map((each) => each.name) }).logs.values(),
    ];
    for (const [index, fate] of fates.entries()) {
      logs[index]!.append(fate.log);
      if (!fate.isReady) logs[index]!.crash();
      await record(pod, fate.event);
    }
    if (isReady) serving.set(uid, logs);
    const status = {
      phase: fates.some(({ phase }) => phase === 'Pending') ? 'Pending' : 'Running',
      startTime: now,
      podIP: `10.244.${seen.size >> 8}.${seen.size % 256}`,
      conditions: [condition('PodScheduled', true), condition('Ready', isReady)],
      containerStatuses: containers.map(({ name, image }, index) => {
        const { isReady: ready = false, container } = fates[index]!;
        return { name, image, imageID: '', ready, restartCount: 0, ...container };
      }),
    };
    await api.patch(`${path}/status`, { status });
  }

  async function poll(round: number): Promise<void> {
    const pods: Pod[] = (await api.get('/api/v1/pods')).items;
    for (const [uid, logs] of serving) {
      const isThere = pods.some(({ metadata }) => metadata.uid === uid);
      if (!isThere) serving.delete(uid);
      for (const log of logs) {
        if (!isThere) log.stop();
        else if (round % pollsPerLogLine === 0) log.append(`GET /products/${round} 200`);
      }
    }
    for (const pod of pods) {
      const { name, namespace, uid, deletionTimestamp } = pod.metadata;
      // A pod stays until its kubelet confirms that it has stopped.
      if (deletionTimestamp)
        await api.delete(`/api/v1/namespaces/${namespace}/pods/${name}?gracePeriodSeconds=0`);
      else if (!seen.has(uid)) await admit(pod).then(() => seen.add(uid));
    }
  }

  void (async () => {
    // A pod may be deleted in the middle of a poll, and the next one makes up for it.
    for (let round = 0; !signal.aborted; await sleep(pollMs)) await poll(round++).catch(() => {});
  })();
}
