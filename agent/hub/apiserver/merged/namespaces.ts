import { hash } from 'node:crypto';
import { group } from '../../../../shared/api/names.ts';
import { formatAge } from '../../../../shared/base/duration.ts';
import { asItem } from '../../../../shared/fleet/rows.ts';
import type { KubeObject } from '../../../../shared/kube/objects.ts';
import type { ApiResource } from '../../../../shared/member/member.ts';
import type { Column, Row } from '../../../../shared/member/page.ts';
import { someNames } from './freshness.ts';

/** What is kept of one cluster's Namespace: enough to merge again when another cluster's changes. */
export interface NamespaceCopy {
  labels: Record<string, string>;
  creationTimestamp: string | undefined;
  isTerminating: boolean;
  /** Set if the copy is a last-known one. */
  asOf?: string;
}

export const namespaceColumns: Column[] = [
  { name: 'Name', type: 'string', format: 'name' },
  { name: 'Status', type: 'string' },
  { name: 'Age', type: 'string' },
];

export function isNamespaces(resource: Pick<ApiResource, 'group' | 'plural'>): boolean {
  return resource.group === '' && resource.plural === 'namespaces';
}

export function copyOf({ metadata }: KubeObject, asOf: string | undefined): NamespaceCopy {
  const { labels = {}, creationTimestamp, deletionTimestamp } = metadata;
  return { labels, creationTimestamp, isTerminating: deletionTimestamp !== undefined, asOf };
}

/**
 * Makes one Namespace for all the clusters that have it, which says only what holds for them all. Its UID follows
 * from its name, so it stays the same object while clusters gain and lose it.
 */
export function mergeNamespace(
  name: string,
  byCluster: ReadonlyMap<string, NamespaceCopy>,
): Row & { cluster: string; asOf: string | undefined } {
  const copies = [...byCluster.values()];
  const cluster = someNames([...byCluster.keys()].sort());
  const labels = Object.entries(copies[0]?.labels ?? {}).filter(([key, value]) =>
    copies.every((copy) => copy.labels[key] === value),
  );
  const [creationTimestamp] = copies.flatMap((copy) => copy.creationTimestamp ?? []).sort();
  const phase = copies.every((copy) => copy.isTerminating) ? 'Terminating' : 'Active';
  const digest = hash('sha256', `${group}/${name}`);
  const uid = digest.replace(/^(.{8})(.{4})(.{4})(.{4})(.{12}).*/, '$1-$2-$3-$4-$5');
  const metadata = { name, uid, creationTimestamp, labels: Object.fromEntries(labels) };
  const object = { apiVersion: 'v1', kind: 'Namespace', metadata, spec: {}, status: { phase } };
  const [asOf] = copies.flatMap((copy) => copy.asOf ?? []).sort();
  const age = creationTimestamp ? formatAge(Date.now() - Date.parse(creationTimestamp)) : '<unknown>';
  return {
    cluster,
    asOf,
    cells: [name, phase, age],
    object: asItem(object, { name: cluster, state: asOf ? 'stale' : 'fresh', asOf }),
  };
}
