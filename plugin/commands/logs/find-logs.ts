import type { Answer } from '../../../shared/fleet/answer.ts';
import type { KubeObject } from '../../../shared/kube/objects.ts';
import { readPages } from '../../client/answer.ts';
import type { LogsPlan } from './plan-logs.ts';

/** One container's log. */
export interface LogSource {
  cluster: string;
  /** Unique in one answer: `CLUSTER/POD/CONTAINER`, with the namespace before the pod if there are several. */
  label: string;
  path: string;
  container: string;
  podUid?: string;
  restarts: number;
  /** `waiting` has no log yet, and the log of `finished` will not grow. */
  state: 'waiting' | 'started' | 'finished';
  /** Why it cannot be read. */
  problem?: string;
  /** Tells that there were other containers to choose. */
  note?: string;
}

interface ContainerStatus {
  name: string;
  restartCount?: number;
  state?: { running?: object; terminated?: { exitCode?: number } };
  lastState?: { terminated?: object };
}

interface Container {
  name: string;
  restartPolicy?: string;
}

interface Pod extends KubeObject {
  spec?: Partial<Record<'containers' | 'initContainers' | 'ephemeralContainers', Container[]>>;
  status?: { phase?: string } & Partial<
    Record<'containerStatuses' | 'initContainerStatuses' | 'ephemeralContainerStatuses', ContainerStatus[]>
  >;
}

const defaultContainerAnnotation = 'kubectl.kubernetes.io/default-container';

/** The logs of an answer's pods, with containers chosen as kubectl chooses them. */
export function findLogs(answer: Answer, plan: LogsPlan): LogSource[] {
  const pages = readPages(answer, ({ rows }, _part, { name }) =>
    rows.flatMap(({ object }) => logsOf(name, object, plan)),
  );
  return [...pages].flat();
}

function logsOf(cluster: string, pod: Pod, plan: LogsPlan): LogSource[] {
  const { name, namespace = '', uid, annotations } = pod.metadata;
  const { initContainers = [], containers = [], ephemeralContainers = [] } = pod.spec ?? {};
  const names = [...initContainers, ...containers, ...ephemeralContainers].map((each) => each.name);
  const annotated = names.find((each) => each === annotations?.[defaultContainerAnnotation]);
  const asked = plan.container ?? annotated;
  const chosen = plan.allContainers ? names : [asked ?? containers[0]?.name ?? ''];
  const isDefaulted = !plan.allContainers && asked === undefined && names.length > 1;
  return chosen.map((container) => ({
    cluster,
    label: [cluster, ...(plan.query.namespace === undefined ? [namespace] : []), name, container].join('/'),
    path: `/api/v1/namespaces/${encodeURIComponent(namespace)}/pods/${encodeURIComponent(name)}/log`,
    container,
    podUid: uid,
    restarts: statusOf(pod, container)?.restartCount ?? 0,
    state: stateOf(pod, container),
    problem: names.includes(container) ? undefined : `its pod has only these containers: ${names.join(', ')}`,
    note: isDefaulted
      ? `reading container "${container}" out of ${names.join(', ')}; choose with -c or --all-containers`
      : undefined,
  }));
}

function statusOf({ status = {} }: Pod, container: string): ContainerStatus | undefined {
  const { containerStatuses = [], initContainerStatuses = [], ephemeralContainerStatuses = [] } = status;
  const all = [...containerStatuses, ...initContainerStatuses, ...ephemeralContainerStatuses];
  return all.find(({ name }) => name === container);
}

function stateOf(pod: Pod, container: string): LogSource['state'] {
  const { spec, status = {} } = pod;
  if (status.phase === 'Succeeded' || status.phase === 'Failed') return 'finished';
  const find = <T extends Container>(list: T[] = []): T | undefined =>
    list.find(({ name }) => name === container);
  const init = find(status.initContainerStatuses);
  const ephemeral = find(status.ephemeralContainerStatuses);
  const isSidecar = find(spec?.initContainers)?.restartPolicy === 'Always';
  if (ephemeral?.state?.terminated || (init?.state?.terminated?.exitCode === 0 && !isSidecar))
    return 'finished';
  const { state, lastState } = statusOf(pod, container) ?? {};
  return (state?.running ?? state?.terminated ?? lastState?.terminated) ? 'started' : 'waiting';
}
