import { group, hub } from '../../../shared/api/names.ts';
import { type KubeObject, microTimeNow } from '../../../shared/kube/objects.ts';

export interface Replica {
  name: string;
  /** One start of one process. */
  run: string;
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
/** A replica that has not renewed for this long is taken off the roster by the others. */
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
  const { name, run, address, version, draining } = replica;
  const annotations = { [keys.address]: address, [keys.version]: version, [keys.draining]: `${draining}` };
  return {
    metadata: { ...stored?.metadata, name: prefix + name, annotations },
    spec: {
      holderIdentity: run,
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
    run: spec.holderIdentity ?? '',
    address,
    version: annotations[keys.version] ?? '',
    draining: annotations[keys.draining] === 'true',
  };
}
