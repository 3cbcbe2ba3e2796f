import { stringify } from 'yaml';
import { fleetContexts } from '../../shared/api/fleet-contexts.ts';
import { queryPath } from '../../shared/api/names.ts';
import type { CopiedEntries } from './copy-entries.ts';

export interface KubeconfigPlan extends CopiedEntries {
  /** The control plane's. */
  server: URL;
  namespace: string;
  clusters: string[];
  currentContext: string;
}

/** No cluster's name holds a dot, so the one that gives way to a fleet context collides with nothing. */
export function contextNameOf(cluster: string): string {
  return Object.hasOwn(fleetContexts, cluster) ? `${cluster}.cluster` : cluster;
}

export function renderKubeconfig(plan: KubeconfigPlan): string {
  const { server, namespace } = plan;
  const own = plan.clusters.map((name) => [contextNameOf(name), `clusters/${name}`] as const);
  const all = Object.entries(fleetContexts).map(([name, path]) => [name, `fleets/${path}`] as const);
  const routes = [...all, ...own];
  const base = server.href.replace(/\/$/, '') + queryPath;
  // Merged with another kubeconfig, an entry of the same name would pair one's login with the other's server.
  const user = `kubectl-fed:${server.host}`;
  const config = {
    apiVersion: 'v1',
    kind: 'Config',
    'current-context': plan.currentContext,
    contexts: routes.map(([name]) => ({ name, context: { cluster: `${user}:${name}`, user, namespace } })),
    clusters: routes.map(([name, route]) => ({
      name: `${user}:${name}`,
      cluster: { ...plan.cluster, server: `${base}/${route}/proxy` },
    })),
    users: [{ name: user, user: plan.user }],
  };
  // kubectl reads YAML 1.1, in which a cluster named `no` or `010` needs quotes.
  return stringify(config, { compat: 'yaml-1.1', aliasDuplicateObjects: false, lineWidth: 0 });
}
