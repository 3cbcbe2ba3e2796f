import { randomUUID } from 'node:crypto';
import { type AddressInfo, isIPv6, type Server } from 'node:net';
import { hostname } from 'node:os';
import { FedError } from '../../../shared/base/errors.ts';
import type { Address } from '../../../shared/base/listen.ts';
import { version } from '../../../shared/base/version.ts';
import type { Replica } from './replica-lease.ts';

/** This process as a replica, before it has an address. */
export function describeSelf(given: string): Replica {
  const name = given.toLowerCase();
  if (name.length > 200 || !name.split('.').every((label) => /^[a-z0-9]([-a-z0-9]*[a-z0-9])?$/.test(label))) {
    throw new FedError('Usage', `--name: "${given}" cannot name a Lease; use letters, digits, "-" and "."`);
  }
  return { name, run: randomUUID(), address: '', version, draining: false };
}

/** Where the others find a listener. One that is on every interface is found by the host's name. */
export function peerAddressOf(server: Server, { host = '::' }: Address): string {
  const reachable = host === '::' || host === '0.0.0.0' ? hostname() : host;
  return `${isIPv6(reachable) ? `[${reachable}]` : reachable}:${(server.address() as AddressInfo).port}`;
}
