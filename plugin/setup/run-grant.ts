import { unsafeCharacters } from '../../shared/escape-text.ts';
import type { Values } from '../cli/command.ts';
import { print, report } from '../cli/terminal.ts';
import { checkName, refuse, sortedSet } from './check-input.ts';
import { formatManifests } from './manifest.ts';
import type { grantOptions } from './options.ts';
import { type Grant, renderGrant } from './render-grant.ts';

type GrantFlags = Values<typeof grantOptions>;

/** Reads no kubeconfig, so a context's namespace can never decide what is granted. */
export async function runGrant(flags: GrantFlags): Promise<void> {
  await print(formatManifests(renderGrant(readGrant(flags))));
  report('Nothing is granted until this is applied to the control plane. It adds to earlier grants.');
}

/** An empty value, as from an unset variable, is refused: it must never widen a grant to everything. */
export function readGrant({ user, group, namespace, clusters, edit = false }: GrantFlags): Grant {
  const name = user ?? group;
  if (!name || (user !== undefined && group !== undefined))
    refuse('grant needs one of --user USER and --group GROUP');
  if (name !== name.trim() || name.search(unsafeCharacters) >= 0) {
    refuse(`"${name}" has a control character or a space at one end; write it as "kubectl auth whoami" does`);
  }
  if (clusters?.length === 0)
    refuse('--clusters is empty; name some, or leave it out to grant every cluster');
  const pattern = clusters?.find((cluster) => /[*?[]/.test(cluster));
  if (pattern)
    refuse(
      `--clusters: RBAC knows no patterns such as "${pattern}"; name each cluster, or leave it out for all`,
    );
  return {
    subject: { kind: user === undefined ? 'Group' : 'User', name },
    namespace: namespace === undefined ? undefined : checkName(namespace, 'namespace'),
    clusters: clusters && sortedSet(clusters.map((cluster) => checkName(cluster, 'cluster'))),
    edit,
  };
}
