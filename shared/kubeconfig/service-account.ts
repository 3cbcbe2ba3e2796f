import { existsSync, readFileSync } from 'node:fs';
import { isIPv6 } from 'node:net';
import { join } from 'node:path';
import { type Section, toSection } from './section.ts';

export interface ContextEntries {
  name: string;
  namespace: string;
  cluster: Section;
  user: Section;
}

const serviceAccountDir = '/var/run/secrets/kubernetes.io/serviceaccount';

/** The pod's own cluster and ServiceAccount as kubeconfig entries, or nothing outside a pod. */
export function serviceAccount(env: NodeJS.ProcessEnv, dir = serviceAccountDir): ContextEntries | undefined {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  const [tokenFile, namespaceFile] = [join(dir, 'token'), join(dir, 'namespace')];
  if (!host || !port || !existsSync(tokenFile)) return undefined;
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const mounted = existsSync(namespaceFile) && readFileSync(namespaceFile, 'utf8').trim();
  const label = "the pod's ServiceAccount";
  return {
    name: 'in-cluster',
    namespace: env.POD_NAMESPACE || mounted || 'default',
    cluster: toSection({ server, 'certificate-authority': join(dir, 'ca.crt') }, '', label),
    user: toSection({ tokenFile }, '', label),
  };
}
