import type { LiveClusterList } from '../../../shared/api/member-cluster.ts';
import type { Flags } from '../../cli/command.ts';
import { splitNames } from '../../cli/flags.ts';
import type { Outcome } from '../../cli/outcome.ts';
import { print, report } from '../../cli/terminal.ts';
import { outcomeOfList } from '../../client/fleet/clusters.ts';
import { openControlPlane } from '../../client/hub/control-plane.ts';
import { askHub } from '../../client/hub/requests.ts';
import { contextNameOf, copyEntries, renderKubeconfig } from './render.ts';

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
  const { cluster, user } = copyEntries(plane.entries, flags);
  const only = named.length === 1 ? clusters.find((name) => name === named[0]) : undefined;
  const currentContext = only ? contextNameOf(only) : 'fleet';
  const { server } = plane.client.connection;
  await print(
    renderKubeconfig({ server, namespace: plane.namespace, cluster, user, clusters, currentContext }),
  );

  for (const name of clusters) {
    const context = contextNameOf(name);
    if (context !== name)
      report(`note: cluster "${name}" has the context "${context}", as "${name}" is all clusters`);
  }
  if (secretFields.some((field) => user[field]))
    report('note: this holds a copy of your credentials; keep the file private (chmod 600)');
  return { coverage };
}
