import { lookup } from 'node:dns/promises';
import { BlockList, isIPv6 } from 'node:net';
import { hub } from '../../../shared/api/names.ts';
import { formatSeconds } from '../../../shared/base/duration.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { poll } from '../../../shared/base/runtime.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { builtIn } from '../../../shared/kube/objects.ts';
import { report } from '../../cli/results.ts';
import type { SetupObject } from './manifests.ts';

const awsScheme = 'service.beta.kubernetes.io/aws-load-balancer-scheme';

const familyOf = (address: string): 'ipv4' | 'ipv6' => (isIPv6(address) ? 'ipv6' : 'ipv4');

/** The ranges that the Internet does not route: private, carrier-grade NAT, link-local and loopback. */
const privateRanges = new BlockList();
for (const [network, prefix] of [
  ['10.0.0.0', 8],
  ['172.16.0.0', 12],
  ['192.168.0.0', 16],
  ['100.64.0.0', 10],
  ['169.254.0.0', 16],
  ['127.0.0.0', 8],
  ['fc00::', 7],
  ['fe80::', 10],
  ['::1', 128],
] as const) {
  privateRanges.addSubnet(network, prefix, familyOf(network));
}

/** Waits for the Service's load balancer, and returns its URL. */
export async function waitForAddress(
  client: ApiClient,
  { metadata: { name } }: SetupObject,
  timeoutMs: number,
): Promise<string> {
  report("Waiting for the load balancer's address.");
  async function read(): Promise<{ host?: string; port?: number; annotations?: Record<string, string> }> {
    const { metadata, spec, status } = await client.resource(builtIn.services, hub.namespace).get(name);
    const [ingress] = status?.loadBalancer?.ingress ?? [];
    const host = ingress?.hostname || ingress?.ip;
    return { host, port: spec?.ports?.[0]?.port, annotations: metadata.annotations };
  }
  const { host, port = 443, annotations } = await poll(read, (found) => Boolean(found.host), timeoutMs);
  if (!host) {
    throw new FedError(
      'Timeout',
      `the Service ${hub.namespace}/${name} got no load balancer in ${formatSeconds(timeoutMs)}; repeat init once it has one, or give --hub-url; if port ${port} is taken, as Traefik takes 443 on k3s, give --service-port`,
    );
  }
  if (await isPrivateHost(host, annotations)) {
    const annotation = host.includes('.elb.') ? `${awsScheme}=internet-facing` : 'KEY=VALUE';
    report(
      `warning: the load balancer's address ${host} is private, so members outside its network cannot reach it; for those, repeat init with a public --hub-url, or with --service-annotation ${annotation} and, once the address has changed, --hub-url=`,
    );
  }
  return new URL(`https://${isIPv6(host) ? `[${host}]` : host}:${port}`).origin;
}

/** Whether a load balancer's address or name is known to be out of the Internet's reach. */
export async function isPrivateHost(
  host: string,
  annotations: Record<string, string> = {},
  resolve = (name: string): Promise<{ address: string }[]> => lookup(name, { all: true }),
): Promise<boolean> {
  const found = await resolve(host).catch(() => []);
  if (found.length > 0) return found.every(({ address }) => privateRanges.check(address, familyOf(address)));
  // A new name on AWS takes minutes to resolve. Those that begin with k8s- are internal unless asked otherwise.
  const [, prefix] = /^(internal|k8s)-.*\.elb\.(.+\.)?amazonaws\.com(\.cn)?$/.exec(host) ?? [];
  return prefix === 'internal' || (prefix === 'k8s' && annotations[awsScheme] !== 'internet-facing');
}
