/** When an Event happened, and how it is shown. Which of its fields are set depends on the API that wrote it. */
import { formatAge } from '../../../shared/base/duration.ts';
import { escapeText } from '../../../shared/base/escape-text.ts';
import { textAt, valueAt } from '../../../shared/kube/live-object.ts';
import type { KubeObject } from '../../../shared/kube/objects.ts';
import { compareText } from '../../output/text.ts';

const creation = ['metadata', 'creationTimestamp'];
const lastSeenFields = [
  ['series', 'lastObservedTime'],
  ['lastTimestamp'],
  ['eventTime'],
  ['firstTimestamp'],
  creation,
];
const firstSeenFields = [['eventTime'], ['firstTimestamp'], creation];

/** In milliseconds, with the microseconds that newer Events have. It is 0 if no time is known. */
function timeOf(event: KubeObject, fields: string[][]): number {
  const text = fields.map((path) => textAt(event, ...path)).find((each) => Date.parse(each) > 0);
  return text ? Date.parse(text) + Number(`0.${/\.\d{3}(\d+)/.exec(text)?.[1] ?? 0}`) : 0;
}

export function lastSeen(event: KubeObject): number {
  return timeOf(event, lastSeenFields);
}

/** Oldest first. Most times are whole seconds, and one etcd's versions tell which of a cluster's events came first. */
export function inOrder<T extends { at: number; cluster: string; version: number }>(entries: T[]): T[] {
  return entries.sort((a, b) => a.at - b.at || compareText(a.cluster, b.cluster) || a.version - b.version);
}

/** An agent may put a mark after the number. */
export function versionOf({ metadata }: KubeObject): number {
  return Number.parseInt(metadata.resourceVersion ?? '') || 0;
}

export const eventHeaders = ['LAST SEEN', 'TYPE', 'REASON', 'OBJECT', 'MESSAGE'];

/** Inert cells, in the form of `kubectl events`. */
export function eventCells(event: KubeObject, now: number): string[] {
  const text = (...path: string[]): string => escapeText(textAt(event, ...path).trim());
  const age = (at: number): string => (at > 0 ? formatAge(now - at) : '<unknown>');
  const count = Number(valueAt(event, 'series', 'count') ?? valueAt(event, 'count'));
  const repeats = count > 1 ? ` (x${count} over ${age(timeOf(event, firstSeenFields))})` : '';
  const object = `${text('involvedObject', 'kind')}/${text('involvedObject', 'name')}`;
  return [age(lastSeen(event)) + repeats, text('type'), text('reason'), object, text('message')];
}
