import { servesData } from '../../../shared/api/member-cluster.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { retryForever, type Runtime } from '../../../shared/base/runtime.ts';
import { Scope } from '../../../shared/base/scope.ts';
import { type OwnerParts, publishStatus } from '../controllers/status.ts';
import type { FleetEntry } from './fleet-entry.ts';

const catalogueTimeoutMs = 30_000;

/** All that a cluster's owner does for it, from this call until the runtime's signal aborts. */
export function ownCluster(entry: FleetEntry, parts: OwnerParts, runtime: Runtime): void {
  const { roster, pacer } = parts;
  const { cluster, tunnels, memory } = entry;
  const { clock, log, signal } = runtime;
  const gapSince = roster.unattendedSince(cluster.object.status?.owner);
  cluster.take(roster.self.name);
  signal.addEventListener('abort', () => cluster.release());
  if (gapSince !== undefined) cluster.recordGap(gapSince);
  memory.follow(tunnels, pacer, runtime);

  // Read ahead, so that the first query is quick and names still resolve if the cluster goes down before it.
  async function readCatalogue(): Promise<void> {
    await cluster.changes.until(() => servesData(cluster.status.state) && cluster.hasTunnel, signal);
    using scope = new Scope(signal).setDeadline(clock, catalogueTimeoutMs, () => 'no answer');
    await tunnels.catalogue(catalogueTimeoutMs, scope.signal);
    // The keepers of its last-known data wait for this.
    cluster.changes.notify();
  }
  const works = [
    publishStatus(cluster, parts, runtime),
    retryForever(runtime, `reading the catalogue of ${cluster.name}`, readCatalogue),
  ];
  for (const work of works) {
    work.catch((error: unknown) => {
      if (!signal.aborted) log.error({ cluster: cluster.name }, FedError.from(error).message);
    });
  }
}
