import { randomUUID } from 'node:crypto';
import { type AddressInfo, isIPv6, type Server } from 'node:net';
import { hostname } from 'node:os';
import { group, hub } from '../../../shared/api/names.ts';
import { FedError } from '../../../shared/base/errors.ts';
import type { Address } from '../../../shared/base/listen.ts';
import { version } from '../../../shared/base/version.ts';
import { type KubeObject, microTimeNow } from '../../../shared/kube/objects.ts';

export interface Replica {
  name: string;
  /** One start of one process. */
  instanceId: string;
  /** HOST:PORT of its peer listener. */
  address: string;
  version: string;
  /** It is stopping, and owns nothing while another replica is there. */
  draining: boolean;
}

export interface Lease extends KubeObject {
  spec: { holderIdentity?: string; leaseDurationSeconds?: number; renewTime?: string };
}

export const leasesPath = `/apis/coordination.k8s.io/v1/namespaces/${hub.namespace}/leases`;
/** A fifth of the term, so that a few failed renewals cost no replica its share. */
export const renewEveryMs = 2000;
/** A replica that has not renewed for this long is taken off the membership by the others. */
export const termMs = 10_000;
/** A longer gap between a replica's renewals means that it, or the control plane, was away. */
export const steadyMs = 2.5 * renewEveryMs;
/** For a stopping replica to hand over a large share, within the Deployment's grace period. */
export const longestDrainMs = 50_000;

const prefix = 'replica-';
const keys = { address: `${group}/peer-address`, version: `${group}/version`, draining: `${group}/draining` };

export function leasePathOf({ name }: Pick<Replica, 'name'>): string {
  return `${leasesPath}/${prefix}${name}`;
}

/** With the stored Lease, the write is conditional on its version. */
export function leaseOf(replica: Replica, stored: Lease | undefined): Lease {
  const { name, instanceId, address, version, draining } = replica;
  const annotations = { [keys.address]: address, [keys.version]: version, [keys.draining]: `${draining}` };
  return {
    metadata: { ...stored?.metadata, name: prefix + name, annotations },
    spec: {
      holderIdentity: instanceId,
      leaseDurationSeconds: termMs / 1000,
      renewTime: microTimeNow(),
    },
  };
}

/** Nothing for a Lease that is not a replica's. */
export function replicaOf({ metadata: { name, annotations = {} }, spec }: Lease): Replica | undefined {
  const address = annotations[keys.address];
  if (!name.startsWith(prefix) || !address) return undefined;
  return {
    name: name.slice(prefix.length),
    instanceId: spec.holderIdentity ?? '',
    address,
    version: annotations[keys.version] ?? '',
    draining: annotations[keys.draining] === 'true',
  };
}

/** This process as a replica, before it has an address. */
export function describeSelf(given: string): Replica {
  const name = given.toLowerCase();
  if (name.length > 200 || !name.split('.').every((label) => /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/.test(label))) {
    throw new FedError('Usage', `--name: "${given}" cannot name a Lease; use letters, digits, "-" and "."`);
  }
  return { name, instanceId: randomUUID(), address: '', version, draining: false };
}

/** Where the others find a listener. One that is on every interface is found by the host's name. */
export function peerAddressOf(server: Server, { host = '::' }: Address): string {
  const reachable = host === '::' || host === '0.0.0.0' ? hostname() : host;
  return `${isIPv6(reachable) ? `[${reachable}]` : reachable}:${(server.address() as AddressInfo).port}`;
}
