/** The clusters that are not Ready, as problems. */
import { headlineOf } from '../../../shared/api/member-cluster.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { secondsSince } from '../../../shared/kube/symptom.ts';
import type { Finding } from '../../cli/results.ts';
import {
  type ClusterList,
  type ClusterStatus,
  type SelectedFleet,
  statesOfContexts,
} from '../../client/fleet/selected-fleet.ts';
import type { ScannedCluster } from '../../client/scan.ts';
import { listClusters } from '../../output/text.ts';
import type { Occurrence } from './group.ts';

export interface HealthReport {
  occurrences: Occurrence[];
  findings: Finding[];
}

/** A user who may not see a cluster's health still gets the problems of its objects. */
export async function askHealth(fleet: Pick<SelectedFleet, 'clusters'>): Promise<ClusterList | FedError> {
  try {
    return await fleet.clusters({ brief: true });
  } catch (error) {
    if (hasCode(error, 'Forbidden', 'NotFound')) return FedError.from(error);
    throw error;
  }
}

export function healthOfMembers(list: ClusterList | FedError, scanned: ScannedCluster[]): HealthReport {
  const items = list instanceof FedError ? [] : list.items;
  const byName = new Map(items.map(({ metadata, status }) => [metadata.name, status]));
  // Both `since` and `asOf` are on the hub's clock, which the user's need not match.
  const hubTimes = scanned.flatMap(({ asOf, ageSeconds = 0 }) =>
    asOf ? Date.parse(asOf) + ageSeconds * 1000 : [],
  );
  const nowMs = hubTimes.length > 0 ? Math.max(...hubTimes) : Date.now();
  const occurrences = [...byName].flatMap(([name, status]) =>
    status.state === 'Ready' ? [] : occurrenceOf(name, status, secondsSince(nowMs, status.since ?? '')),
  );
  const unseen = scanned.filter(({ name, state }) => state !== 'missing' && !byName.has(name));
  const why = list instanceof FedError ? list.message : 'you may not see it';
  const message = `could not read the health of ${listClusters(unseen.map(({ name }) => name))}: ${why}`;
  return { occurrences, findings: unseen.length > 0 ? [{ kind: 'unproven', message }] : [] };
}

/** Without a hub, the scan itself is the probe. Nothing tells how long a context has been down. */
export function healthOfContexts(scanned: ScannedCluster[]): HealthReport {
  const occurrences = scanned.flatMap(({ name, state, reason = 'APIError', message = '' }) => {
    const health = state === 'missing' && statesOfContexts[reason];
    return health ? occurrenceOf(name, { state: health, reason, message }, undefined) : [];
  });
  return { occurrences, findings: [] };
}

function occurrenceOf(name: string, status: ClusterStatus, ageSeconds: number | undefined): Occurrence {
  return {
    reason: headlineOf(status),
    message: status.message,
    ageSeconds,
    cluster: name,
    isStale: false,
    kind: 'Cluster',
    namespace: '',
    name,
    example: `cluster/${name}`,
  };
}
