import type { FleetContext } from '../../../../shared/api/endpoints.ts';
import { FedError } from '../../../../shared/base/errors.ts';
import type { ClusterCoverage } from '../../../../shared/fleet/coverage.ts';
import type { ApiResource, Member } from '../../../../shared/member/member.ts';
import { qualifiedName } from '../../../../shared/member/resolve-resource.ts';
import type { Subject } from './subject.ts';

/** A warning or a cell names this many clusters, which keeps the headers under the 4 KiB that many proxies allow. */
const maxClusters = 8;

export interface Freshness {
  /** Every cluster must be in the answer. */
  isWhole: boolean;
  /** No last-known rows are used, and a watch fails when it loses a cluster. */
  isLive: boolean;
  /** Why a gap fails the request, and what to do about it. */
  advice?: string;
}

/**
 * Clients such as `kubectl wait` act on a named object without looking at warnings or annotations, so they get it
 * live or not at all. A Table is read by a person, who sees its `STALE` column.
 */
export function requiredFreshness(
  context: FleetContext,
  { name, cluster }: Pick<Subject, 'name' | 'cluster'>,
  isTable: boolean,
): Freshness {
  const live = (advice: string): Freshness => ({ isWhole: true, isLive: true, advice });
  if (context === 'fleet-strict') return live('the context "fleet-strict" needs every cluster to be fresh');
  if (name !== undefined && cluster === undefined)
    return live('a name without @CLUSTER needs every cluster to be fresh');
  if (name !== undefined && !isTable)
    return live('one named object is only read live; kubectl fed get shows last-known rows');
  if (context === 'fleet') return { isWhole: false, isLive: false };
  return { isWhole: true, isLive: false, advice: 'the context "fleet" answers without it' };
}

/** Fails if no cluster has an answer, or if one is missing that the request needs. */
export function requireEnough(clusters: ClusterCoverage[], freshness: Freshness): void {
  const missing = clusters.filter(({ state }) => state === 'missing');
  const isEmpty = missing.length === clusters.length;
  if (missing.length === 0 || !(isEmpty || freshness.isWhole)) return;
  throw gapError(missing, isEmpty, freshness);
}

/** This is never a 404, even for a cluster that has not joined: `kubectl wait --for=delete` takes that for success. */
export function gapError(missing: ClusterCoverage[], isEmpty: boolean, freshness: Freshness): FedError {
  const others = missing.length > 1 ? ` (and ${missing.length - 1} more are missing)` : '';
  const message = `${describeGaps(missing.slice(0, 1)).join('')}${others}`;
  // Trying again would not help with these, and clients do that on 503.
  const refusal = (['Forbidden', 'BadRequest'] as const).find((code) =>
    missing.every(({ reason }) => reason === code),
  );
  if (isEmpty && refusal) return new FedError(refusal, message);
  const advice = isEmpty && !freshness.isLive ? undefined : freshness.advice;
  return new FedError('Unavailable', advice ? `${message}; ${advice}` : message);
}

/** A cluster that serves the resource only in another version may well hold objects, so it counts as missing. */
export function versionGap({ knownCatalogue }: Member, resource: ApiResource): FedError | undefined {
  const what = qualifiedName(resource);
  const served = knownCatalogue?.resources.filter((other) => qualifiedName(other) === what) ?? [];
  if (!served[0] || served.some(({ version }) => version === resource.version)) return undefined;
  return new FedError(
    'APIError',
    `it serves ${what} in ${served[0].version}, not ${resource.version}; kubectl fed get reads each cluster's own version`,
  );
}

/** Returns a line for each cluster that is not fresh, the missing first, and one for those that do not fit. */
export function describeGaps(clusters: ClusterCoverage[]): string[] {
  const gaps = ['missing', 'stale'].flatMap((wanted) => clusters.filter(({ state }) => state === wanted));
  const lines = gaps.slice(0, maxClusters).map(({ name, state, reason, message, asOf }) => {
    const since = state === 'stale' ? ` as of ${asOf}` : '';
    return `cluster ${name} is ${state}${since} (${reason})${message ? `: ${message}` : ''}`;
  });
  const rest = gaps.slice(maxClusters);
  if (rest.length === 0) return lines;
  const missing = rest.filter(({ state }) => state === 'missing').length;
  const counts = `${missing} more clusters are missing and ${rest.length - missing} more are stale`;
  return [...lines, `${counts}; kubectl fed get names them all`];
}

/** The user may know that clusters are hidden, but not their names. */
export function describeHidden(count: number): string[] {
  if (count === 0) return [];
  const clusters = count === 1 ? '1 cluster is' : `${count} clusters are`;
  return [`${clusters} hidden: your fleet rights do not cover this request there`];
}

export function someNames(names: string[]): string {
  const rest = names.length - maxClusters;
  return names.slice(0, maxClusters).join(',') + (rest > 0 ? ` and ${rest} more` : '');
}
