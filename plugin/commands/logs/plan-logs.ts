import { parseDuration } from '../../../shared/base/duration.ts';
import { FedError } from '../../../shared/base/errors.ts';
import type { FleetQuery } from '../../../shared/fleet/query.ts';
import { buildQuery } from '../../client/query.ts';
import type { LogsFlags } from './command.ts';

/** Which part of each log is wanted. */
export interface LogRange {
  /** Absent for all lines. */
  tail?: number;
  sinceMs?: number;
  sinceTime?: string;
  previous?: boolean;
}

export interface LogsPlan {
  /** Finds the pods, among live rows only. */
  query: FleetQuery;
  container?: string;
  allContainers?: boolean;
  range: LogRange;
  follow: boolean;
  maxOpen: number;
}

/** As in kubectl. */
const tailWithSelector = '10';

/**
 * Followed logs are all open at once: a few pods in each of some dozen clusters, and at worst a fifth of one
 * tunnel's streams. Other logs are only read ahead.
 */
const defaultMaxOpen = { following: '100', reading: '5' };

const usage = (message: string): FedError => new FedError('Usage', message);

/** Checks the arguments. The query's namespace is left to the caller, as it may come from the kubeconfig. */
export function planLogs(flags: LogsFlags, [pod, inlineContainer]: string[]): LogsPlan {
  if (pod === undefined && !flags.selector?.trim())
    throw usage("give a pod's name, or a selector such as -l app=web");
  const name = pod?.replace(/^(pods?|po)\//, '');
  if (name?.includes('/')) throw usage(`"${pod}" is not a pod; choose its pods by label, such as -l app=web`);
  const container = inlineContainer ?? flags.container;
  if (container === '') throw usage("the container's name is empty; give one, or leave it out");
  if ([inlineContainer, flags.container, flags.allContainers].filter(Boolean).length > 1)
    throw usage('give only one of CONTAINER, -c and --all-containers');

  const { selector, namespace, timeout } = flags;
  const operands = name === undefined ? ['pods'] : ['pods', name];
  const tail = wholeNumber(flags.tail ?? (selector ? tailWithSelector : '-1'), '--tail', -1);
  // A previous log does not grow.
  const follow = flags.follow === true && !flags.previous;
  const maxOpen = flags.maxLogRequests ?? defaultMaxOpen[follow ? 'following' : 'reading'];
  return {
    query: { ...buildQuery({ selector, namespace, timeout }, operands), table: false, detail: 'object' },
    container,
    allContainers: flags.allContainers,
    range: { tail: tail < 0 ? undefined : tail, previous: flags.previous, ...readSince(flags) },
    follow,
    maxOpen: wholeNumber(maxOpen, '--max-log-requests', 1),
  };
}

function readSince({ since, sinceTime }: LogsFlags): LogRange {
  if (sinceTime === undefined) return { sinceMs: parseDuration(since ?? '0', '--since') || undefined };
  if (since !== undefined) throw usage('--since and --since-time do not go together; leave one out');
  if (!/^\d{4}-\d\d-\d\dT[\d:]{8}(\.\d+)?(Z|[+-]\d\d:\d\d)$/.test(sinceTime) || !(Date.parse(sinceTime) >= 0))
    throw usage(`--since-time: "${sinceTime}" is not a time; write it like 2026-01-31T10:00:00Z`);
  return { sinceTime };
}

function wholeNumber(text: string, flag: string, min: number): number {
  if (/^-?\d{1,15}$/.test(text) && Number(text) >= min) return Number(text);
  throw usage(`${flag}: "${text}" will not do; give a whole number, ${min} or more`);
}
