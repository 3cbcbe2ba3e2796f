import { dirname, resolve, sep } from 'node:path';
import { stringify } from 'yaml';
import { fleetContexts, queryPath } from '../../../shared/api/endpoints.ts';
import type { LiveClusterList } from '../../../shared/api/member-cluster.ts';
import type { ConnectionFlags } from '../../../shared/kube/kubeconfig/connection.ts';
import type { Section } from '../../../shared/kube/kubeconfig/section.ts';
import type { Flags } from '../../cli/command.ts';
import { splitNames } from '../../cli/input.ts';
import { type Outcome, print, report } from '../../cli/results.ts';
import { outcomeOfList } from '../../client/fleet/selected-fleet.ts';
import { askHub, openControlPlane } from '../../client/hub/control-plane.ts';

const secretFields = ['token', 'password', 'client-key-data', 'auth-provider'];

export async function runKubeconfig(flags: Flags, operands: string[]): Promise<Outcome> {
  const named = splitNames(operands);
  await using plane = await openControlPlane(flags);
  const selection = JSON.stringify({ include: named.length > 0 ? named : undefined });
  const { items, hidden } = await askHub<LiveClusterList>(plane, '/clusters', { selection });
  // The note about an empty fleet is left out, since the fleet contexts are useful even then.
  const { coverage } = outcomeOfList({ items, hidden });
  if (items.length === 0 && hidden > 0) return { coverage };

  const clusters = items.map(({ metadata }) => metadata.name).sort();
  const entries = copyEntries(plane.entries, flags);
  const only = named.length === 1 ? clusters.find((name) => name === named[0]) : undefined;
  const currentContext = only ? contextNameOf(only) : 'fleet';
  const { server } = plane.client.connection;
  await print(renderKubeconfig({ ...entries, server, namespace: plane.namespace, clusters, currentContext }));

  for (const name of clusters) {
    const context = contextNameOf(name);
    if (context !== name)
      report(`note: cluster "${name}" has the context "${context}", as "${name}" is all clusters`);
  }
  if (secretFields.some((field) => entries.user[field]))
    report('note: this holds a copy of your credentials; keep the file private (chmod 600)');
  return { coverage };
}

type Fields = Record<string, unknown>;
type Entries<T> = Record<'cluster' | 'user', T>;

interface KubeconfigPlan extends Entries<Fields> {
  server: URL;
  namespace: string;
  clusters: string[];
  currentContext: string;
}

/** A cluster that is named like a fleet context gets a suffix. No cluster's name has a dot, so that cannot collide. */
function contextNameOf(cluster: string): string {
  return Object.hasOwn(fleetContexts, cluster) ? `${cluster}.cluster` : cluster;
}

export function renderKubeconfig(plan: KubeconfigPlan): string {
  const { server, namespace } = plan;
  const own = plan.clusters.map((name) => [contextNameOf(name), `clusters/${name}`] as const);
  const all = Object.entries(fleetContexts).map(([name, path]) => [name, `fleets/${path}`] as const);
  const routes = [...all, ...own];
  const base = server.href.replace(/\/$/, '') + queryPath;
  // The name includes the host, or merging two such files could pair one's login with the other's server.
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

/**
 * Copies the control plane's entries for a file that may be saved anywhere: flags are applied and paths are absolute.
 * Files are not read, so a token or certificate that rotates keeps working.
 */
export function copyEntries(entries: Entries<Section>, flags: ConnectionFlags): Entries<Fields> {
  return { cluster: copyCluster(entries.cluster, flags), user: copyUser(entries.user, flags) };
}

function copyCluster(cluster: Section, flags: ConnectionFlags): Fields {
  const ownTrust = flags.certificateAuthority || flags.insecureSkipTlsVerify;
  const insecure = ownTrust ? flags.insecureSkipTlsVerify : cluster.flag('insecure-skip-tls-verify');
  return {
    ...fieldsOf(cluster),
    ...pem(cluster, 'certificate-authority', flags.certificateAuthority),
    ...(insecure && { 'certificate-authority': undefined, 'certificate-authority-data': undefined }),
    'insecure-skip-tls-verify': insecure || undefined,
    'disable-compression': cluster.flag('disable-compression') || undefined,
    'tls-server-name': flags.tlsServerName || (flags.server ? undefined : cluster.text('tls-server-name')),
  };
}

function copyUser(user: Section, flags: ConnectionFlags): Fields {
  return {
    ...fieldsOf(user),
    ...pem(user, 'client-certificate', flags.clientCertificate),
    ...pem(user, 'client-key', flags.clientKey),
    tokenFile: pathIn(user, 'tokenFile'),
    exec: user.raw('exec') && copyExec(user.section('exec')),
    ...(flags.token && {
      token: flags.token,
      tokenFile: undefined,
      username: undefined,
      password: undefined,
      'auth-provider': undefined,
    }),
    ...(flags.as && { as: flags.as }),
    ...(flags.asUid && { 'as-uid': flags.asUid }),
    ...(flags.asGroup?.length && { 'as-groups': flags.asGroup }),
  };
}

function copyExec(exec: Section): Fields {
  const command = exec.text('command') ?? '';
  return {
    ...fieldsOf(exec),
    // A bare name is looked up on the PATH.
    command: command.includes('/') || command.includes(sep) ? pathIn(exec, 'command') : command,
    provideClusterInfo: exec.flag('provideClusterInfo') || undefined,
  };
}

function pem(entry: Section, field: string, flag: string | undefined): Fields {
  return flag ? { [field]: resolve(flag), [`${field}-data`]: undefined } : { [field]: pathIn(entry, field) };
}

function pathIn(entry: Section, field: string): string | undefined {
  const path = entry.text(field);
  return path && resolve(dirname(entry.file), path);
}

function fieldsOf(entry: Section): Fields {
  return Object.fromEntries(entry.keys.map((key) => [key, entry.raw(key)]));
}
