/** The few parts of the product that the simulation replaces. `simulate.ts` names their modules. */
import type { Connection } from '../../shared/kube/connection.ts';
import { directoryOf, sharedBucket } from './disk.ts';
import { currentProcess, world } from './platform.ts';

export { addMetric } from '../../shared/base/metrics-server.ts';
export { certificateDays, crossSign } from '../../agent/hub/controllers/x509.ts';

export function createLogger() {
  const { host } = currentProcess();
  const write = (first, message = first) => {
    const { cluster, state, replica, replicas, err } = typeof first === 'object' ? first : ({} as never);
    world.trace(host, [cluster, state, message, replica, replicas, err?.stack].filter(Boolean).join(': '));
  };
  return { debug() {}, info: write, warn: write, error: write };
}

/** The path of the kubeconfig is the host of the API server. */
export async function podConnection(host: string): Promise<Connection> {
  return { server: new URL(`https://${host}`), credentials: async () => ({ headers: {} }) };
}

export async function serveMetrics(_address, { isReady }) {
  currentProcess().isReady = isReady;
}

export const openDirectory = () => directoryOf();

/** The hub calls this with `new`. */
export function S3Bucket() {
  return sharedBucket();
}

export const createAuthority = async () => ({ cert: 'authority', key: 'key' });
export const issueCertificate = async () => ({ cert: 'certificate', key: 'key' });
