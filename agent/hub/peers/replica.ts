import { randomUUID } from 'node:crypto';
import { group, hub } from '../../../shared/api/names.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { version } from '../../../shared/base/version.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { decodeLease, encodeLease } from '../../../shared/kube/lease.ts';
import { builtIn, type Lease } from '../../../shared/kube/objects.ts';
import type { ResourceClient } from '../../../shared/kube/resource-client.ts';

export interface Replica {
  name: string;
  /** A random ID that is new at each start of the process. */
  instanceId: string;
  /** HOST:PORT of its peer listener. */
  address: string;
  version: string;
  /** Whether it is stopping. If so, it owns nothing as long as any other replica stays. */
  draining: boolean;
}

interface StoredReplica {
  replica: Replica;
  lease: Lease;
  renewedAtMs: number;
}

/** This is a fifth of the term, so that a few failed renewals cost no replica its share. */
export const renewEveryMs = 2000;
/** The others delete the Lease of a replica that has not renewed it for this long. */
export const termMs = 10_000;
/** A replica relies on its own Lease for less than the term, since clocks run at different speeds. */
export const trustMs = 0.8 * termMs;
/** A longer gap between a replica's renewals means that it, or the control plane, was away. */
export const steadyMs = 2.5 * renewEveryMs;
/** This lets a stopping replica hand over a large share, and is within the Deployment's termination grace period. */
export const longestDrainMs = 50_000;

const prefix = 'replica-';
const keys = { address: `${group}/peer-address`, version: `${group}/version`, draining: `${group}/draining` };

export function leasesOf(api: ApiClient): ResourceClient<Lease> {
  return api.resource(builtIn.leases, hub.namespace);
}

export async function listReplicas(api: ApiClient, signal: AbortSignal): Promise<StoredReplica[]> {
  const { items } = await leasesOf(api).list({ signal });
  return items.flatMap((lease) => {
    const replica = replicaOf(lease);
    return replica ? { replica, lease, renewedAtMs: decodeLease(lease).renewedAtMs } : [];
  });
}

/** Encodes a replica as a Lease. If a stored Lease is given, saving the result is conditional on its version. */
export function leaseOf({ name, instanceId, address, version, draining }: Replica, stored?: Lease): Lease {
  const annotations = { [keys.address]: address, [keys.version]: version, [keys.draining]: `${draining}` };
  return encodeLease({ name: prefix + name, holder: instanceId, annotations }, termMs, stored?.metadata);
}

export function replicaOf(lease: Lease): Replica | undefined {
  const { name, holder = '', annotations = {} } = decodeLease(lease);
  const address = annotations[keys.address];
  if (!name.startsWith(prefix) || !address) return undefined;
  return {
    name: name.slice(prefix.length),
    instanceId: holder,
    address,
    version: annotations[keys.version] ?? '',
    draining: annotations[keys.draining] === 'true',
  };
}

export function describeSelf(given: string): Replica {
  const name = given.toLowerCase();
  if (name.length > 200 || !name.split('.').every((label) => /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/.test(label))) {
    throw new FedError('Usage', `--name: "${given}" cannot name a Lease; use letters, digits, "-" and "."`);
  }
  return { name, instanceId: randomUUID(), address: '', version, draining: false };
}
