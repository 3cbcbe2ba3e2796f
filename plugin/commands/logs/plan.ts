import type { V1ContainerStatus } from '@kubernetes/client-node';
import { parseDuration } from '../../../shared/base/duration.ts';
import type { Answer } from '../../../shared/fleet/answer.ts';
import type { FleetQuery } from '../../../shared/fleet/query.ts';
import { builtIn, type Pod, resourcePath, type Wire } from '../../../shared/kube/objects.ts';
import { refuse } from '../../cli/input.ts';
import { readPages } from '../../client/answer.ts';
import { buildQuery } from '../../client/query.ts';
import type { LogsFlags } from './command.ts';

export interface LogRange {
  /** Absent for all lines. */
  tail?: number;
  sinceMs?: number;
  sinceTime?: string;
  previous?: boolean;
  limitBytes?: number;
}

export interface LogsPlan {
  /** Finds the pods, or the workload that selects them. It never uses last-known rows. */
  query: FleetQuery;
  isOfWorkload: boolean;
  container?: string;
  allContainers?: boolean;
  range: LogRange;
  follow: boolean;
  maxOpen: number;
}

/** This is kubectl's default. */
const tailWithSelector = '10';

/**
 * Followed logs are all open at once: a few pods in each of some dozen clusters, and at worst a fifth of one
 * tunnel's streams. Other logs are only read ahead.
 */
const defaultMaxOpen = { following: '100', reading: '5' };

/** The query's namespace is left to the caller, as it may come from the kubeconfig. */
export function planLogs(flags: LogsFlags, words: string[]): LogsPlan {
  if (words.length === 0 && !flags.selector?.trim())
    refuse("give a pod's name, or a selector such as -l app=web");
  // No container's name has a slash, so such a pair is a line of `get -o name`.
  const isPrinted = words[1]?.includes('/') === true;
  const inlineContainer = isPrinted ? undefined : words[1];
  const named = isPrinted ? words : words.slice(0, 1);
  const container = inlineContainer ?? flags.container;
  if (container === '') refuse("the container's name is empty; give one, or leave it out");
  if ([inlineContainer, flags.container, flags.allContainers].filter(Boolean).length > 1)
    refuse('give only one of CONTAINER, -c and --all-containers');

  const { selector, namespace, timeout } = flags;
  const hasType = isPrinted || /^[^@]*\/|\t/.test(named[0] ?? '');
  const query = buildQuery({ selector, namespace, timeout }, hasType ? named : ['pods', ...named]);
  const [target, ...others] = query.targets;
  if (!target || others.length > 0 || target.names.length > 1)
    refuse('logs takes one pod or workload; choose several pods by label, such as -l app=web');
  const isOfWorkload = !/^(pods?|po)(\.v1)?\.?$/i.test(target.resource);
  const targets = [isOfWorkload ? target : { ...target, resource: 'pods' }];
  if (isOfWorkload && flags.allNamespaces)
    refuse('a workload is named in one namespace; give -n in place of -A');
  const limitBytes = wholeNumber(flags.limitBytes ?? '0', '--limit-bytes', 0) || undefined;
  const tail = wholeNumber(flags.tail ?? (selector ? tailWithSelector : '-1'), '--tail', -1);
  // A previous log does not grow.
  const follow = flags.follow === true && !flags.previous;
  if (follow && flags.sortBy)
    refuse('--sort-by needs whole logs, and -f prints lines as they come; leave one out');
  const maxOpen = flags.maxLogRequests ?? defaultMaxOpen[follow ? 'following' : 'reading'];
  return {
    query: { ...query, targets, table: false, detail: 'object' },
    isOfWorkload,
    container,
    allContainers: flags.allContainers,
    range: { tail: tail < 0 ? undefined : tail, previous: flags.previous, limitBytes, ...readSince(flags) },
    follow,
    maxOpen: wholeNumber(maxOpen, '--max-log-requests', 1),
  };
}

function readSince({ since, sinceTime }: LogsFlags): LogRange {
  if (sinceTime === undefined) return { sinceMs: parseDuration(since ?? '0', '--since') || undefined };
  if (since !== undefined) refuse('--since and --since-time do not go together; leave one out');
  if (!/^\d{4}-\d\d-\d\dT[\d:]{8}(\.\d+)?(Z|[+-]\d\d:\d\d)$/.test(sinceTime) || !(Date.parse(sinceTime) >= 0))
    refuse(`--since-time: "${sinceTime}" is not a time; write it like 2026-01-31T10:00:00Z`);
  return { sinceTime };
}

function wholeNumber(text: string, flag: string, min: number): number {
  if (/^-?\d{1,15}$/.test(text) && Number(text) >= min) return Number(text);
  refuse(`${flag}: "${text}" is not valid; give a whole number, ${min} or more`);
}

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
  problem?: string;
  note?: string;
}

const defaultContainerAnnotation = 'kubectl.kubernetes.io/default-container';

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
    path: resourcePath(builtIn.pods, { namespace, name, subresource: 'log' }),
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

function statusOf({ status = {} }: Pod, container: string): Wire<V1ContainerStatus> | undefined {
  const { containerStatuses = [], initContainerStatuses = [], ephemeralContainerStatuses = [] } = status;
  const all = [...containerStatuses, ...initContainerStatuses, ...ephemeralContainerStatuses];
  return all.find(({ name }) => name === container);
}

function stateOf(pod: Pod, container: string): LogSource['state'] {
  const { spec, status = {} } = pod;
  if (status.phase === 'Succeeded' || status.phase === 'Failed') return 'finished';
  const find = <T extends { name: string }>(list: T[] = []): T | undefined =>
    list.find(({ name }) => name === container);
  const init = find(status.initContainerStatuses);
  const ephemeral = find(status.ephemeralContainerStatuses);
  const isSidecar = find(spec?.initContainers)?.restartPolicy === 'Always';
  if (ephemeral?.state?.terminated || (init?.state?.terminated?.exitCode === 0 && !isSidecar))
    return 'finished';
  const { state, lastState } = statusOf(pod, container) ?? {};
  return (state?.running ?? state?.terminated ?? lastState?.terminated) ? 'started' : 'waiting';
}
