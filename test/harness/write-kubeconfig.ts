import { stringify } from 'yaml';
import type { Sandbox } from './sandbox.ts';

export interface Context {
  name: string;
  server: string;
  caFile: string;
  user: { token: string } | { tokenFile: string };
  namespace?: string;
}

/** Writes a kubeconfig whose first context is the current one, and returns its path. */
export function writeKubeconfig(sandbox: Sandbox, file: string, contexts: Context[]): string {
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': contexts[0]?.name,
    clusters: contexts.map(({ name, server, caFile }) => ({
      name,
      cluster: { server, 'certificate-authority': caFile },
    })),
    users: contexts.map(({ name, user }) => ({ name, user })),
    contexts: contexts.map(({ name, namespace }) => ({
      name,
      context: { cluster: name, user: name, namespace },
    })),
  };
  return sandbox.write(file, stringify(config));
}
