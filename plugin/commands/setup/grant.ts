import { createHash } from 'node:crypto';
import { queryGroup } from '../../../shared/api/endpoints.ts';
import { group, membersGroup, shellSubresources } from '../../../shared/api/names.ts';
import { unsafeCharacters } from '../../../shared/base/escape-text.ts';
import type { PolicyRule } from '../../../shared/kube/objects.ts';
import type { Values } from '../../cli/command.ts';
import { checkName, refuse, sortedSet } from '../../cli/input.ts';
import { type Outcome, print, report } from '../../cli/results.ts';
import type { grantOptions } from './command.ts';
import { formatManifests, readVerbs } from './manifests.ts';

type GrantFlags = Values<typeof grantOptions>;

interface Grant {
  subject: { kind: 'User' | 'Group'; name: string };
  namespace?: string;
  clusters?: string[];
  edit: boolean;
}

const apiGroup = 'rbac.authorization.k8s.io';
/** A client asks what it may do with a POST, so even a reader needs `create` to reach the hub. */
const gateVerbs = ['get', 'create'];
const changeVerbs = ['update', 'patch', 'delete'];

/** Reads no kubeconfig, so a context's namespace can never decide what is granted. */
export async function runGrant(flags: GrantFlags): Promise<Outcome> {
  await print(formatManifests(renderGrant(readGrant(flags))));
  report('Nothing is granted until this is applied to the control plane. It adds to earlier grants.');
  return { coverage: 'none' };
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

/** A grant has two layers: the gate lets a request through the API server, and the hub then checks the fleet rights. */
export function renderGrant(grant: Grant): object[] {
  const { namespace, clusters, edit } = grant;
  const gate = [
    rule(queryGroup, ['fleets/proxy'], gateVerbs),
    // The API server takes the verb from the HTTP method, so a proxied list or watch is a get.
    rule(queryGroup, ['clusters/proxy'], [...gateVerbs, ...(edit ? changeVerbs : [])], clusters),
    // This rule decides which clusters `kubectl fed clusters` shows.
    rule(queryGroup, ['clusters'], ['get'], clusters),
  ];
  const editVerbs = [...readVerbs, 'create', ...changeVerbs];
  const shells = shellSubresources.map((name) => `pods/${name}`);
  const rights = [rule(membersGroup, ['*'], edit ? [...editVerbs, 'deletecollection'] : readVerbs, clusters)];
  // Whoever may create a pod can run anything in it already, so exec comes with edit, as in Kubernetes' own role.
  if (edit) rights.push(rule(membersGroup, shells, ['use'], clusters));
  // A Placement shows its manifests and all of its clusters, so a reader of some clusters does not get them.
  // The admission policy holds an editor's writes to the fleet rights above.
  if (edit || !clusters) rights.push(rule(group, ['placements'], edit ? editVerbs : readVerbs));
  return namespace === undefined
    ? boundRole(grant, [...gate, ...rights])
    : [...boundRole(grant, gate), ...boundRole(grant, rights, namespace)];
}

function rule(group: string, resources: string[], verbs: string[], resourceNames?: string[]): PolicyRule {
  return { apiGroups: [group], resources, ...(resourceNames && { resourceNames }), verbs };
}

function boundRole(grant: Grant, rules: PolicyRule[], namespace?: string): object[] {
  const kind = namespace === undefined ? 'ClusterRole' : 'Role';
  const name = nameOf(grant);
  const metadata = { name, namespace, labels: { 'app.kubernetes.io/name': 'fed-grant' } };
  const apiVersion = `${apiGroup}/v1`;
  const subjects = [{ apiGroup, ...grant.subject }];
  return [
    { apiVersion, kind, metadata, rules },
    { apiVersion, kind: `${kind}Binding`, metadata, roleRef: { apiGroup, kind, name }, subjects },
  ];
}

/** The readable part loses detail, so a hash of the whole grant keeps one from overwriting another. */
function nameOf({ subject, namespace, clusters, edit }: Grant): string {
  const whole = JSON.stringify([subject.kind, subject.name, namespace, clusters, edit]);
  const hash = createHash('sha256').update(whole).digest('hex').slice(0, 16);
  const words =
    subject.name
      .toLowerCase()
      .slice(0, 32)
      .match(/[a-z0-9]+/g) ?? [];
  return ['fed-grant', ...words, hash].join('-');
}
