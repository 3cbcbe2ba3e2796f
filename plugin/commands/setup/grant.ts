import { createHash } from 'node:crypto';
import { queryGroup } from '../../../shared/api/endpoints.ts';
import { group, membersGroup, shellSubresources } from '../../../shared/api/names.ts';
import { unsafeCharacters } from '../../../shared/base/escape-text.ts';
import type { PolicyRule } from '../../../shared/kube/objects.ts';
import type { Values } from '../../cli/command.ts';
import { checkName, dnsNamePattern, refuse, sortedSet } from '../../cli/input.ts';
import { type Outcome, print, report } from '../../cli/results.ts';
import type { grantOptions } from './command.ts';
import { formatManifests, readVerbs } from './manifests.ts';

export type GrantFlags = Values<typeof grantOptions>;

interface Grant {
  subject: { kind: 'User' | 'Group' | 'ServiceAccount'; name: string; namespace?: string };
  namespace?: string;
  clusters?: string[];
  edit: boolean;
  /** `edit` includes it. */
  debug?: boolean;
}

const apiGroup = 'rbac.authorization.k8s.io';
/** A client asks what it may do with a POST, so even a reader needs `create` to reach the hub. */
const gateVerbs = ['get', 'create'];
const changeVerbs = ['update', 'patch', 'delete'];

/** Reads no kubeconfig, so a context's namespace can never decide what is granted. */
export async function runGrant(flags: GrantFlags): Promise<Outcome> {
  if (flags.output) refuse('--output goes only with --list; leave it out');
  await print(formatManifests(readGrants(flags).flatMap(renderGrant)));
  report('Nothing is granted until this is applied to the control plane. It adds to earlier grants.');
  return { coverage: 'none' };
}

/** Each namespace gets a grant of its own, so that it can be taken back by itself. */
export function readGrants(flags: GrantFlags): Grant[] {
  const subject = readSubject(flags);
  const { namespaces = [undefined], clusters } = readScope(flags);
  const { edit = false, debug = false } = flags;
  return namespaces.map((namespace) => ({ subject, namespace, clusters, edit, debug: debug && !edit }));
}

function readSubject({ user, group, serviceaccount }: GrantFlags): Grant['subject'] {
  const [name, other] = [user, group, serviceaccount].flatMap((given) => given ?? []);
  if (!name || other !== undefined)
    refuse('grant needs one of --user USER, --group GROUP and --serviceaccount NAMESPACE:NAME, given once');
  if (name !== name.trim() || name.search(unsafeCharacters) >= 0) {
    refuse(`"${name}" has a control character or a space at one end; write it as "kubectl auth whoami" does`);
  }
  if (serviceaccount === undefined) return { kind: user === undefined ? 'Group' : 'User', name };
  const [, namespace = '', account = ''] = /^([^:]+):(.+)$/.exec(name) ?? [];
  if (!dnsNamePattern.test(account))
    refuse(`--serviceaccount: "${name}" is not NAMESPACE:NAME; write it like ci:deployer`);
  return { kind: 'ServiceAccount', name: account, namespace: checkName(namespace, 'namespace') };
}

/** An empty value, as from an unset variable, is refused: it must never widen a grant to everything. */
export function readScope({ namespace, clusters }: GrantFlags): {
  namespaces?: string[];
  clusters?: string[];
} {
  if (namespace?.length === 0) refuse('--namespace is empty; name some, or leave it out for every namespace');
  if (clusters?.length === 0) refuse('--clusters is empty; name some, or leave it out for every cluster');
  const pattern = clusters?.find((cluster) => /[*?[]/.test(cluster));
  if (pattern)
    refuse(
      `--clusters: RBAC knows no patterns such as "${pattern}"; name each cluster, or leave it out for all`,
    );
  return {
    namespaces: namespace && sortedSet(namespace.map((each) => checkName(each, 'namespace'))),
    clusters: clusters && sortedSet(clusters.map((cluster) => checkName(cluster, 'cluster'))),
  };
}

/** A grant has two layers: the gate lets a request through the API server, and the hub then checks the fleet rights. */
export function renderGrant(grant: Grant): object[] {
  const { namespace, clusters, edit, debug } = grant;
  // kubectl debug adds its container with a PATCH.
  const writes = edit ? changeVerbs : debug ? ['patch'] : [];
  const gate = [
    rule(queryGroup, ['fleets/proxy'], gateVerbs),
    // The API server takes the verb from the HTTP method, so a proxied list or watch is a get.
    rule(queryGroup, ['clusters/proxy'], [...gateVerbs, ...writes], clusters),
    // This rule decides which clusters `kubectl fed clusters` shows.
    rule(queryGroup, ['clusters'], ['get'], clusters),
  ];
  const editVerbs = [...readVerbs, 'create', ...changeVerbs];
  const shells = shellSubresources.map((name) => `pods/${name}`);
  const rights = [rule(membersGroup, ['*'], edit ? [...editVerbs, 'deletecollection'] : readVerbs, clusters)];
  // Whoever may create a pod can run anything in it already, so exec comes with edit, as in Kubernetes' own role.
  if (edit) rights.push(rule(membersGroup, shells, ['use'], clusters));
  if (debug) {
    // A shell is a get over WebSocket, which a reader has, and a create over SPDY.
    rights.push(rule(membersGroup, shells, ['create', 'use'], clusters));
    rights.push(rule(membersGroup, ['pods/ephemeralcontainers'], ['patch'], clusters));
  }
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
  const subjects = [grant.subject.kind === 'ServiceAccount' ? grant.subject : { apiGroup, ...grant.subject }];
  return [
    { apiVersion, kind, metadata, rules },
    { apiVersion, kind: `${kind}Binding`, metadata, roleRef: { apiGroup, kind, name }, subjects },
  ];
}

/** The readable part loses detail, so a hash of the whole grant keeps one from overwriting another. */
function nameOf({ subject, namespace, clusters, edit, debug }: Grant): string {
  // A grant is taken back by its name, so the name of an existing kind of grant must never change.
  const who = subject.namespace ? `${subject.namespace}:${subject.name}` : subject.name;
  const whole = JSON.stringify([subject.kind, who, namespace, clusters, debug ? 'debug' : edit]);
  const hash = createHash('sha256').update(whole).digest('hex').slice(0, 16);
  const words =
    subject.name
      .toLowerCase()
      .slice(0, 32)
      .match(/[a-z0-9]+/g) ?? [];
  return ['fed-grant', ...words, hash].join('-');
}
