/** Decides what one cluster's description is worth: whether it is fresh, stale or missing, and what it lacks. */
import { STATUS_CODES } from 'node:http';
import type { Moment } from '../../../shared/api/read-only-path.ts';
import { formatAge } from '../../../shared/base/duration.ts';
import { errorCodes, FedError, hasCode } from '../../../shared/base/errors.ts';
import { type ClusterCoverage, missingCluster, reasonOf } from '../../../shared/fleet/coverage.ts';
import type { ApiResource } from '../../../shared/member/member.ts';
import { qualifiedName } from '../../../shared/member/resolve-resource.ts';
import type { KubectlLog, Read } from './kubectl-log.ts';

export interface Subject {
  resource: ApiResource;
  namespace?: string;
  name: string;
}

export interface Described extends KubectlLog {
  ok: boolean;
  text: string;
}

/** Related objects that a description leaves out. */
export interface Unread {
  resource: string;
  reason: 'Forbidden' | 'NotRemembered' | 'OnlyWarnings';
}

export interface Description {
  coverage: ClusterCoverage;
  /** It is empty if the cluster is missing. */
  text: string;
  unread: Unread[];
  /** Why some of the objects have no description. */
  errors: string[];
  warnings: string[];
}

interface Job {
  /** How the cluster stood when its objects were chosen. */
  coverage: ClusterCoverage;
  subjects: Subject[];
  maxStaleMs: number;
  /** The past moment to describe. */
  at?: number;
  run: (moment: Moment) => Promise<Described>;
}

/** A cluster that stops answering halfway is described again from last-known data, or else is missing. */
export async function describeCluster(job: Job): Promise<Description> {
  const { coverage, maxStaleMs } = job;
  const missing = (error: FedError): Description => {
    const texts = { text: '', unread: [], errors: [], warnings: [] };
    return {
      ...texts,
      coverage: {
        ...coverage,
        asOf: undefined,
        ageSeconds: undefined,
        ...missingCluster(coverage.name, error),
      },
    };
  };
  if (job.at !== undefined) {
    const past = await describeLastKnown(job, coverage).catch(asFault);
    return past instanceof FedError ? missing(past) : past;
  }
  let { reason, message } = coverage;
  if (coverage.state === 'fresh') {
    const live = await describeLive(job).catch(asFault);
    if (!(live instanceof FedError)) return live;
    if (maxStaleMs === 0 || !hasCode(live, 'APIError', 'Timeout')) return missing(live);
    [reason, message] = [reasonOf(live), live.message];
  }
  const recalled = await describeLastKnown(job, { reason, message }).catch(asFault);
  if (!(recalled instanceof FedError)) return recalled;
  const failed = missing(recalled);
  const why = `${message} (no last-known description: ${recalled.message})`;
  return { ...failed, coverage: { ...failed.coverage, reason, message: why } };
}

/** What is wrong on this machine, such as a missing kubectl, is no cluster's fault. */
function asFault(error: unknown): FedError {
  if (!(error instanceof FedError) || hasCode(error, 'BadConfig', 'Cancelled')) throw error;
  return error;
}

async function describeLive({ coverage, subjects, run }: Job): Promise<Description> {
  const described = await run('now');
  const failed = described.reads.filter(({ resource, status }) => resource && status !== 200);
  const fault = failed.find(({ status }) => status !== 403 && status !== 404);
  if (fault || described.wasCut) {
    const what = fault ? `the read of ${fault.resource} got ${statusText(fault)}` : 'an answer was cut';
    throw new FedError('APIError', `it stopped answering while it was described: ${what}`);
  }
  checkUsable(described);
  const unread = failed.filter(({ status }) => status === 403).map((read) => unreadOf(read, 'Forbidden'));
  const { text, warnings } = described;
  return { coverage, text, warnings, unread: distinct(unread), errors: errorsOf(described, subjects) };
}

async function describeLastKnown(
  { coverage, subjects, maxStaleMs, at, run }: Job,
  { reason, message }: Pick<ClusterCoverage, 'reason' | 'message'>,
): Promise<Description> {
  const described = await run(at ?? 'last-known');
  checkUsable(described);
  const { text, warnings, recalls, reads, wasCut } = described;
  const [oldest] = recalls.toSorted((a, b) => b.ageSeconds - a.ageSeconds);
  if (!oldest || wasCut) throw new FedError('APIError', "the hub's answer was incomplete");
  const { asOf, ageSeconds } = oldest;
  // Related objects are in lists of their own, of which one may have had a gap at the moment.
  const gapped = recalls.find(({ gap }) => gap);
  const why =
    gapped && reason === 'Past'
      ? {
          reason: reasonOf({ code: errorCodes.find((code) => code === gapped.gap) ?? 'Unobserved' }),
          message: `the hub was not following its ${gapped.resource}`,
        }
      : { reason, message };
  if (ageSeconds * 1000 > maxStaleMs || (gapped && maxStaleMs === 0))
    throw new FedError('NotRemembered', `it is ${formatAge(ageSeconds * 1000)} old, over --max-stale`);
  const unread = [
    ...recalls.flatMap(({ resource, only }): Unread[] =>
      only ? [{ resource, reason: 'OnlyWarnings' }] : [],
    ),
    ...reads
      .filter(({ resource, status }) => resource && status !== 200)
      .map((read) => unreadOf(read, read.status === 403 ? 'Forbidden' : 'NotRemembered')),
  ];
  return {
    coverage: { ...coverage, ...why, state: 'stale', asOf, ageSeconds },
    text,
    warnings,
    unread: distinct(unread),
    errors: errorsOf(described, subjects),
  };
}

function checkUsable({ text, reads, errors, warnings }: Described): void {
  // This is how a hub without the read-only path refuses it. During an upgrade, only some requests may reach one.
  if (warnings.some((warning) => warning.includes('beside resources, the hub serves only')))
    throw new FedError('BadConfig', 'the hub is too old for describe; upgrade it with: kubectl fed init');
  if (text.trim() !== '') {
    if (reads.length > 0) return;
    const next = 'put a kubectl of Kubernetes 1.29 or later first on the PATH';
    throw new FedError('BadConfig', `kubectl logged no request, so its output cannot be checked; ${next}`);
  }
  const code = reads.some(({ status }) => status === 403) ? 'Forbidden' : 'APIError';
  throw new FedError(code, `kubectl failed: ${warnings[0] ?? errors[0] ?? 'it printed nothing'}`);
}

/** kubectl exits 0 for a pod that it cannot get, if the pod has events. */
function errorsOf({ ok, errors, reads }: Described, subjects: Subject[]): string[] {
  const asked = new Set(subjects.map(({ resource, name }) => `${qualifiedName(resource)}/${name}`));
  const lost = reads
    .filter(({ resource, name, status }) => status !== 200 && asked.has(`${resource}/${name}`))
    .map((read) => `${read.resource} "${read.name}" could not be read again (${statusText(read)})`);
  if (lost.length > 0 || ok) return lost;
  return errors.length > 0 ? errors : ['kubectl failed before its end'];
}

function statusText({ status }: Read): string {
  return status === 0 ? 'no answer' : `${status} ${STATUS_CODES[status] ?? ''}`.trim();
}

function unreadOf({ resource = '' }: Read, reason: Unread['reason']): Unread {
  return { resource, reason };
}

function distinct(unread: Unread[]): Unread[] {
  return [...new Map(unread.map((each) => [`${each.resource} ${each.reason}`, each])).values()];
}
