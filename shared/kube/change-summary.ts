/**
 * Says in a few bytes what became of an object. The hub stores these summaries as they are, so a later release may add
 * properties, but must go on reading the present ones.
 */
import { hash } from 'node:crypto';
import { stringifyJson } from '../base/json.ts';
import { compareFields, type Difference, fingerprintOf, isSameData, type Step } from './compare-fields.ts';
import { creatorOf, managerOf } from './field-manager.ts';
import { groupKindOfLive, listAt, valueAt } from './live-object.ts';
import type { KubeObject } from './objects.ts';
import type { Labels } from './selectors.ts';

export interface FieldChange {
  path: Step[];
  /** It is absent if the field was added. */
  from?: unknown;
  /** It is absent if the field was removed. */
  to?: unknown;
  /** The values are excerpts: text, or JSON as text, with `…` where some is left out. */
  isCut?: true;
  /** The items of the list changed places, and the values are their keys. */
  isOrder?: true;
}

export interface ChangeSummary {
  type: 'created' | 'modified' | 'deleted';
  /** What was modified. The fields of `status` are here only if nothing else was, and bookkeeping never is. */
  fields?: FieldChange[];
  /** How many further fields changed. */
  more?: number;
  /** It is set if anything was cut, and tells apart changes that differ only there. */
  digest?: string;
  /** Nothing changed but the status and bookkeeping. */
  isStatus?: true;
  /** The object has a single container, whose name therefore need not be shown. */
  hasOneContainer?: true;
  manager?: string;
  /** The labels before a modification that changed them. */
  oldLabels?: Labels;
}

/** A value of this length holds an image with its digest. Most changes are of a status, so those get less. */
export const summaryLimits = {
  news: { fields: 8, valueLength: 128 },
  status: { fields: 4, valueLength: 48 },
};
/** Real paths are shorter, and no key of a label or an annotation is longer. */
const [maxSteps, maxStepLength] = [16, 317];
/** An excerpt begins this many characters before the first that differs. */
const leadLength = 16;

/** Controllers and kubectl rewrite these as a consequence of other changes. */
const lastApplied = 'kubectl.kubernetes.io/last-applied-configuration';
const bookkeepingAnnotations = new Set([
  lastApplied,
  'deployment.kubernetes.io/revision',
  'deployment.kubernetes.io/revision-history',
  'deployment.kubernetes.io/desired-replicas',
  'deployment.kubernetes.io/max-replicas',
  'deprecated.daemonset.template.generation',
  'endpoints.kubernetes.io/last-change-trigger-time',
]);

/** The times outside `status` that only say that something is still so. */
const heartbeats = new Map([
  ['Lease.coordination.k8s.io', ['spec.renewTime']],
  ['Event.', ['firstTimestamp', 'lastTimestamp', 'eventTime', 'series.lastObservedTime']],
  [
    'Event.events.k8s.io',
    ['deprecatedFirstTimestamp', 'deprecatedLastTimestamp', 'eventTime', 'series.lastObservedTime'],
  ],
]);

const isTime = (value: unknown): boolean =>
  typeof value === 'string' && /^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)$/.test(value);

/**
 * `before` is undefined for a creation, and `after` for a deletion. Returns nothing if only timestamps changed. A
 * manager is named only if `after` has its managed fields, and more often if the two are known to be one write apart,
 * as in a watch.
 */
export function summarizeChange(
  before: KubeObject | undefined,
  after: KubeObject | undefined,
  isOneWrite = false,
): ChangeSummary | undefined {
  if (!after) return { type: 'deleted' };
  if (!before) return { type: 'created', manager: isOneWrite ? creatorOf(after) : undefined };
  const ownHeartbeats = heartbeats.get(groupKindOfLive(after));
  const differences = compareFields([comparable(before), comparable(after)]).filter(
    ({ path, values }) =>
      !((path[0] === 'status' || ownHeartbeats?.includes(dotted(path))) && values.every(isTime)),
  );
  if (differences.length === 0) return undefined;

  const shown = differences.filter(({ path }) => !isBookkeeping(path));
  const news = shown.filter(({ path }) => path[0] !== 'status');
  const isStatus = news.length === 0;
  const chosen = isStatus
    ? shown.sort((a, b) => rankOf(a) - rankOf(b) || a.path.length - b.path.length)
    : news;
  const limits = summaryLimits[isStatus ? 'status' : 'news'];
  const fields = chosen.slice(0, limits.fields).map((each) => toFieldChange(each, limits.valueLength));
  const more = chosen.length - fields.length;
  // When `kubectl apply` only removes a field, its own annotation is all that tells of it.
  const traces = isOneWrite && !isStatus ? differences.filter(({ path }) => path[2] === lastApplied) : [];

  const summary: ChangeSummary = { type: 'modified', fields };
  if (more > 0) summary.more = more;
  if (more > 0 || fields.some(({ isCut }) => isCut))
    summary.digest = hash('sha256', fingerprintOf(chosen), 'base64url').slice(0, 6);
  if (isStatus) summary.isStatus = true;
  if (countContainers(before) === 1 && countContainers(after) === 1) summary.hasOneContainer = true;
  summary.manager = managerOf(after, [...chosen, ...traces], isOneWrite);
  if (!isSameData(before.metadata.labels, after.metadata.labels))
    summary.oldLabels = before.metadata.labels ?? {};
  return summary;
}

const dotted = (path: Step[]): string => path.map((step) => (typeof step === 'object' ? '' : step)).join('.');

/** The first label or annotation of an object is compared as one key, and not as a new map. */
function comparable(object: KubeObject): unknown {
  const { labels, annotations } = object.metadata;
  const metadata = { ...object.metadata, resourceVersion: undefined, managedFields: undefined };
  return { ...object, metadata: { ...metadata, labels: labels ?? {}, annotations: annotations ?? {} } };
}

function isBookkeeping([top, field, key]: Step[]): boolean {
  if (top === 'status') return field === 'observedGeneration';
  if (top !== 'metadata') return false;
  return field === 'generation' || (field === 'annotations' && bookkeepingAnnotations.has(key as string));
}

/** Words and counts that changed, such as a phase, say the most about a status, and IDs and whole parts the least. */
function rankOf({ values }: Difference): number {
  const isBrief = (value: unknown): boolean =>
    typeof value === 'string' ? value.length <= summaryLimits.status.valueLength : typeof value !== 'object';
  return values.every(isBrief) ? Number(values.includes(undefined)) : 2;
}

function countContainers(object: KubeObject): number {
  const outer = valueAt(object, 'spec', 'jobTemplate', 'spec') ?? valueAt(object, 'spec');
  const spec = valueAt(outer, 'template', 'spec') ?? outer;
  const lists = ['containers', 'initContainers', 'ephemeralContainers'];
  return lists.reduce((count, list) => count + listAt(spec, list).length, 0);
}

function toFieldChange({ path, values, isOrder }: Difference, maxLength: number): FieldChange {
  const texts = values.map((value) => (typeof value === 'string' ? value : fingerprintOf(value)));
  const isLong = (step: Step): boolean =>
    (typeof step === 'string' ? step : stringifyJson(step)).length > maxStepLength;
  const end = path.findIndex((step, index) => index >= maxSteps || isLong(step));
  if (end < 0 && texts.every(({ length }) => length <= maxLength))
    return { path, from: values[0], to: values[1], ...(isOrder && { isOrder }) };

  const [old = '', now = ''] = texts;
  let same = 0;
  while (same < old.length && old[same] === now[same]) same++;
  const start = same < maxLength / 2 ? 0 : same - leadLength;
  const [from, to] = texts.map((text, index) => {
    if (values[index] === undefined) return undefined;
    // A cut must not leave half of a surrogate pair.
    const part = text.slice(start, start + maxLength).replaceAll(/^\p{Cs}|\p{Cs}$/gu, '');
    return `${start > 0 ? '…' : ''}${part}${start + maxLength < text.length ? '…' : ''}`;
  });
  const shownPath = end < 0 ? path : [...path.slice(0, end), '…'];
  return { path: shownPath, from, to, isCut: true, ...(isOrder && { isOrder }) };
}
