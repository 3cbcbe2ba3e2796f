/**
 * Works out from the control plane's RBAC who has which fleet rights, by the rules of the hub's `RbacAuthorizer`: a
 * right counts in a cluster if the caller also has `create` on `clusters/proxy` for it, from a ClusterRoleBinding.
 *
 * It may overstate access, and never understates what RBAC gives. A caller's rights add up over their name and their
 * groups, and only a ServiceAccount's groups are known, so a right that another subject could complete is listed too.
 */
import type * as k8s from '@kubernetes/client-node';
import { queryGroup } from '../../../shared/api/endpoints.ts';
import {
  clusterNamePattern,
  debugSubresources,
  membersGroup,
  shellSubresources,
} from '../../../shared/api/names.ts';
import type { BuiltIn, PolicyRule } from '../../../shared/kube/objects.ts';
import { sortedSet } from '../../cli/input.ts';
import { readVerbs } from './manifests.ts';

/** A ClusterRole or a ClusterRoleBinding is one with no namespace. */
export type Role = BuiltIn<k8s.V1Role>;
export type Binding = BuiltIn<k8s.V1RoleBinding>;

const accessWords = ['see', 'read', 'debug', 'edit', 'secrets', 'proxy'] as const;

export interface FleetRight {
  /** A ServiceAccount's name is `NAMESPACE:NAME`. */
  subject: { kind: string; name: string };
  access: (typeof accessWords)[number][];
  /** `*` stands for all, here and in `namespace`. */
  clusters: string[];
  namespace: string;
  rules: Rule[];
  /** If it is not empty, the right counts only for a caller who is one of these subjects too. */
  onlyWith: FleetRight['subject'][];
  bindings: string[];
}

type Subject = FleetRight['subject'];

interface Rule {
  verbs: string[];
  resources: string[];
}

/** One rule as it is bound to one subject. The right to see clusters has no `rule`. */
interface Held {
  rule?: Rule;
  clusters: string[];
  namespace: string;
  binding: string;
}

interface Holder {
  subject: Subject;
  held: Held[];
  /** The clusters for which it has `create` on `clusters/proxy`. */
  opened: string[];
}

const all = '*';
const everything = { verbs: [all], resources: [all] };

export function listFleetRights(roles: Role[], bindings: Binding[]): FleetRight[] {
  const holders = findHolders(roles, bindings);
  const openers = holders.filter(({ opened }) => opened.length > 0);
  return holders.flatMap((holder) => rightsOf(holder, openers));
}

function findHolders(roles: Role[], bindings: Binding[]): Holder[] {
  const rulesOf = new Map(
    roles.map(({ metadata, rules }) => [`${metadata.namespace ?? ''}/${metadata.name}`, rules]),
  );
  const holders = new Map<string, Holder>();
  function holderOf(subject: Subject): Holder {
    const key = `${subject.kind} ${subject.name}`;
    const holder = holders.get(key) ?? { subject, held: [], opened: [] };
    holders.set(key, holder);
    return holder;
  }
  for (const { metadata, roleRef, subjects } of bindings) {
    const { namespace, name } = metadata;
    const binding = namespace ? `RoleBinding/${namespace}/${name}` : `ClusterRoleBinding/${name}`;
    for (const rule of rulesOf.get(`${roleRef.kind === 'Role' ? namespace : ''}/${roleRef.name}`) ?? []) {
      const place = { clusters: clustersOf(rule), namespace: namespace ?? all, binding };
      const inQuery = (verb: string, resource: string): boolean =>
        !namespace &&
        has(rule.apiGroups, queryGroup) &&
        has(rule.verbs, verb) &&
        covers(rule.resources, resource);
      for (const subject of subjects ?? []) {
        const { held, opened } = holderOf(normalize(subject, namespace));
        if (inQuery('create', 'clusters/proxy')) opened.push(...place.clusters);
        if (inQuery('get', 'clusters')) held.push(place);
        if (has(rule.apiGroups, membersGroup))
          held.push({ ...place, rule: { verbs: rule.verbs, resources: rule.resources ?? [] } });
      }
    }
  }
  // An API server allows this group everything before it asks RBAC.
  const masters = holderOf({ kind: 'Group', name: 'system:masters' });
  masters.opened.push(all);
  masters.held.push({ rule: everything, clusters: [all], namespace: all, binding: 'built in' });
  return [...holders].sort(([a], [b]) => (a < b ? -1 : 1)).map(([, holder]) => holder);
}

/** The hub asks with no name about all clusters, so an empty name matches them all. A `*` matches none. */
function clustersOf({ resourceNames }: PolicyRule): string[] {
  if (!resourceNames?.length || resourceNames.includes('')) return [all];
  return sortedSet(resourceNames.filter((name) => clusterNamePattern.test(name)));
}

function normalize({ kind, name, namespace }: k8s.RbacV1Subject, bindingNamespace?: string): Subject {
  if (kind === 'ServiceAccount') return { kind, name: `${namespace || bindingNamespace}:${name}` };
  const [, account] = /^system:serviceaccount:([^:]+:[^:]+)$/.exec(name) ?? [];
  return kind === 'User' && account ? { kind: 'ServiceAccount', name: account } : { kind, name };
}

function rightsOf(holder: Holder, openers: Holder[]): FleetRight[] {
  const { subject } = holder;
  const own = openers.filter((other) => isAlways(subject, other.subject)).flatMap(({ opened }) => opened);
  const partners = openers.filter((other) => mayBeBoth(subject, other.subject));
  const rows = new Map<string, FleetRight>();
  function add({ rule, namespace, binding }: Held, clusters: string[], onlyWith: Subject[]): void {
    if (clusters.length === 0) return;
    const key = JSON.stringify([namespace, clusters, onlyWith]);
    const row = rows.get(key) ?? {
      subject,
      access: [],
      clusters,
      namespace,
      rules: [],
      onlyWith,
      bindings: [],
    };
    if (rule && !row.rules.some((known) => includes(known, rule))) row.rules.push(rule);
    rows.set(key, { ...row, access: summarize(row.rules), bindings: sortedSet([...row.bindings, binding]) });
  }
  for (const held of holder.held) {
    add(held, intersect(held.clusters, own), []);
    const rest = held.clusters.filter((cluster) => !has(own, cluster));
    const gains = partners
      .map((partner) => ({
        partner,
        clusters: intersect(rest, partner.opened).filter(
          (cluster) => !has(own, cluster) && !holds(partner, held, cluster),
        ),
      }))
      .filter(({ clusters }) => clusters.length > 0);
    add(
      held,
      intersect(
        [all],
        gains.flatMap(({ clusters }) => clusters),
      ),
      gains.map(({ partner }) => partner.subject),
    );
  }
  const rights = [...rows.values()].filter(({ access }) => access.length > 0);
  // Every grant comes with the right to see its clusters, which would double the list.
  const isImplied = (row: FleetRight): boolean =>
    row.rules.length === 0 &&
    row.clusters.every((cluster) =>
      rights.some(
        (other) => other.rules.length > 0 && other.onlyWith.length === 0 && has(other.clusters, cluster),
      ),
    );
  return rights.filter((row) => !isImplied(row));
}

/** Whether every caller who is `subject` is `other` too. */
function isAlways({ kind, name }: Subject, other: Subject): boolean {
  if (kind === other.kind && name === other.name) return true;
  const ofAccount = ['system:serviceaccounts', `system:serviceaccounts:${name.split(':')[0]}`];
  const groups = ['system:authenticated', ...(kind === 'ServiceAccount' ? ofAccount : [])];
  return other.kind === 'Group' && groups.includes(other.name);
}

function mayBeBoth(a: Subject, b: Subject): boolean {
  if (a.kind === 'ServiceAccount' || b.kind === 'ServiceAccount') return isAlways(a, b) || isAlways(b, a);
  return a.kind === 'Group' || b.kind === 'Group';
}

/** Whether the holder has that right in that cluster by itself, so that its own row shows it. */
function holds(holder: Holder, { rule, namespace }: Held, cluster: string): boolean {
  return holder.held.some(
    (own) =>
      has(own.clusters, cluster) &&
      has([own.namespace], namespace) &&
      (!rule || (own.rule !== undefined && includes(own.rule, rule))),
  );
}

/** A word stands for any part of what it names. `use` counts by itself, since another subject may add the verb. */
function summarize(rules: Rule[]): FleetRight['access'] {
  const some = (verbs: string[], isOf: (resource: string) => boolean = () => true): boolean =>
    rules.some((rule) => verbs.some((verb) => has(rule.verbs, verb)) && rule.resources.some(isOf));
  const under =
    (subresources: string[]) =>
    (resource: string): boolean =>
      subresources.includes(resource.split('/')[1] ?? '');
  const orAll =
    (subresources: string[]) =>
    (resource: string): boolean =>
      resource === all || under(subresources)(resource);
  const writes = ['create', 'update', 'patch', 'delete', 'deletecollection'];
  const found = {
    see: rules.length === 0,
    read: some(readVerbs),
    debug:
      some(['use'], orAll(shellSubresources)) ||
      some(writes, orAll(['ephemeralcontainers'])) ||
      some(writes, under(debugSubresources)),
    edit: some(writes, (resource) => !under(debugSubresources)(resource)),
    secrets: some(['use'], (resource) => resource === 'secrets' || orAll(['token'])(resource)),
    proxy:
      some(['use'], orAll(['proxy'])) ||
      some(['proxy'], (resource) => [all, 'pods', 'services', 'nodes'].includes(resource)),
  };
  return accessWords.filter((word) => found[word]);
}

function includes(wide: Rule, { verbs, resources }: Rule): boolean {
  return (
    verbs.every((verb) => has(wide.verbs, verb)) && resources.every((each) => covers(wide.resources, each))
  );
}

export function has(values: string[] | undefined, value: string): boolean {
  return values?.some((each) => each === all || each === value) ?? false;
}

/** A rule may also name one subresource of every resource. */
function covers(resources: string[] | undefined, resource: string): boolean {
  return has(resources, resource) || has(resources, resource.replace(/^[^/]+\//, '*/'));
}

function intersect(a: string[], b: string[]): string[] {
  const both = [...a.filter((each) => has(b, each)), ...b.filter((each) => has(a, each))];
  return both.includes(all) ? [all] : sortedSet(both);
}
