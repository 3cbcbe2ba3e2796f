/** `grant --list`. It asks only the control plane's API server, so the hub may be down. */
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import type { ApiClient } from '../../../shared/kube/client.ts';
import { builtIn } from '../../../shared/kube/objects.ts';
import { flagName, type Flags } from '../../cli/command.ts';
import { refuse, sortedSet } from '../../cli/input.ts';
import { type Outcome, print, report } from '../../cli/results.ts';
import { openControlPlane } from '../../client/hub/control-plane.ts';
import { printList } from '../../output/list.ts';
import { alignTable, formatCell } from '../../output/table.ts';
import type { grantOptions } from './command.ts';
import { type FleetRight, has, listFleetRights } from './fleet-rights.ts';
import { type GrantFlags, readScope } from './grant.ts';
import { requireHubSettings } from './hub-settings.ts';

export async function runGrantList(
  flags: GrantFlags & Omit<Flags<typeof grantOptions>, 'namespace' | 'user'>,
): Promise<Outcome> {
  // A list for one user would leave out what their groups give.
  for (const key of ['user', 'group', 'serviceaccount', 'edit', 'debug'] as const) {
    if (flags[key] !== undefined)
      refuse(
        `--list shows every subject, as rights add up over a user's groups; leave out --${flagName(key)}`,
      );
  }
  const { namespaces, clusters } = readScope(flags);
  await using plane = await openControlPlane({ ...flags, namespace: undefined, user: undefined });
  const isAskedFor = (right: FleetRight): boolean =>
    (namespaces?.some((namespace) => has([right.namespace], namespace)) ?? true) &&
    (clusters?.some((cluster) => has(right.clusters, cluster)) ?? true);
  const rights = (await readFleetRights(plane.client)).filter(isAskedFor);
  // Any cluster has RBAC, and that of a member would pass for the fleet's.
  await requireHubSettings(plane);
  const { output } = flags;
  if (output === 'json' || output === 'yaml') await printList(output, rights, {});
  else await print(alignTable(tableOf(rights, output === 'wide')));
  report(
    'This is what RBAC gives. Another authorizer, or a right to impersonate or to change RBAC, can give more.',
  );
  return { coverage: 'none' };
}

/** A list from only some of the objects would understate access, so it is all or nothing. */
async function readFleetRights(client: ApiClient): Promise<FleetRight[]> {
  try {
    const [clusterRoles, roles, clusterBindings, bindings] = await Promise.all([
      client.resource(builtIn.clusterRoles).listAll(),
      client.resource(builtIn.roles).listAll(),
      client.resource(builtIn.clusterRoleBindings).listAll(),
      client.resource(builtIn.roleBindings).listAll(),
    ]);
    return listFleetRights(
      [...clusterRoles.items, ...roles.items],
      [...clusterBindings.items, ...bindings.items],
    );
  } catch (cause) {
    if (!hasCode(cause, 'Forbidden')) throw cause;
    const next = "ask the control plane's administrator, or try one right with: kubectl auth can-i";
    throw new FedError(
      'Forbidden',
      `--list must list all Roles, ClusterRoles and their bindings (${cause.message}); ${next}`,
      { cause },
    );
  }
}

function tableOf(rights: FleetRight[], isWide: boolean): string[][] {
  const nameOf = ({ kind, name }: FleetRight['subject']): string => `${kind}/${name}`;
  const resourcesOf = ({ rules }: FleetRight): string => {
    const resources = sortedSet(rules.flatMap((rule) => rule.resources));
    return resources.includes('*') ? '*' : resources.join();
  };
  const columns: [header: string, cell: (right: FleetRight) => string, isShown?: boolean][] = [
    ['SUBJECT', ({ subject }) => nameOf(subject)],
    ['ACCESS', ({ access }) => access.join()],
    ['CLUSTERS', ({ clusters }) => clusters.join()],
    ['NAMESPACE', ({ namespace }) => namespace],
    ['RESOURCES', resourcesOf, isWide || rights.some((right) => resourcesOf(right) !== '*')],
    [
      'ONLY WITH',
      ({ onlyWith }) => onlyWith.map(nameOf).join(),
      rights.some(({ onlyWith }) => onlyWith.length > 0),
    ],
    ['BINDINGS', ({ bindings }) => bindings.join(), isWide],
  ];
  const shown = columns.filter(([, , isShown = true]) => isShown);
  const rows = rights.map((right) => shown.map(([, cell]) => formatCell(cell(right) || '<none>')));
  return [shown.map(([header]) => header), ...rows];
}
