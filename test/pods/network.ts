import { networkInterfaces } from 'node:os';
import type { Sandbox } from '../harness/sandbox.ts';
import { must } from './programs.ts';

export const network = {
  /** The lab's own address, at which the control plane and DNS listen. */
  host: '10.77.0.1',
  nodes: '10.77.0.0/24',
  pods: '10.244.0.0/16',
  services: '10.96.0.0/16',
  /** The address of the Service `kubernetes`. */
  apiService: '10.96.0.1',
};

export const nodeAddress = (number: number) => `10.77.0.${10 + number}`;
export const podRange = (number: number) => `10.244.${number}.0/24`;

/** A bridge with a port for each node, and no default route. */
export async function createNetwork(sandbox: Sandbox, nodes: number[]): Promise<void> {
  // Not even loopback is up in a new namespace.
  if (Object.keys(networkInterfaces()).length > 0)
    throw new Error('the lab needs a network namespace of its own; start it with `npm run test:pods`');
  const commands = [
    'link set lo up',
    'link add nodes type bridge',
    `address add ${network.host}/24 dev nodes`,
    'link set nodes up',
    ...nodes.flatMap((number) => [
      `tuntap add node-${number} mode tap`,
      `link set node-${number} master nodes up`,
      `route add ${podRange(number)} via ${nodeAddress(number)}`,
    ]),
    // The API server reaches Services through a kube-proxy, as under kubeadm. So the first node must stay.
    `route add ${network.services} via ${nodeAddress(1)}`,
  ];
  await must(sandbox, 'ip', '-batch', sandbox.write('network', `${commands.join('\n')}\n`));
}
