/**
 * Turns the flags and the kubeconfig into the contexts of direct mode.
 *
 * When files in KUBECONFIG use one name, the first file wins. Tools such as kubeadm give every cluster the same
 * names, so a context can lead to another cluster than its file describes, or vanish. Either way a cluster that the
 * user meant is never reached, and must be reported as missing.
 */
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import type { Selection } from '../../../shared/fleet/query.ts';
import { isPattern, matcherOf } from '../../../shared/fleet/selection.ts';
import type { Connection } from '../../../shared/kube/connection.ts';
import { nothingChosen, resolveContext } from '../../../shared/kube/kubeconfig/context.ts';
import type { Kubeconfig } from '../../../shared/kube/kubeconfig/load.ts';
import type { Section } from '../../../shared/kube/kubeconfig/section.ts';
import { flagName, type Flags, type selectionOptions } from '../../cli/command.ts';
import { refuse } from '../../cli/input.ts';
import { report } from '../../cli/results.ts';
import { routeOf } from '../fleet/printed-context.ts';
import { shortNames } from '../fleet/selected-fleet.ts';

export type DirectFlags = Flags<typeof selectionOptions>;

const ownLogin = 'it would send one login to every cluster; give each context its user in the kubeconfig';
const ownServer = "it describes one server; set that in the context's cluster in the kubeconfig";

const refusals: [keyof DirectFlags, why: string][] = [
  ['context', 'it names the control plane, and none is used; add the name to --contexts, or leave it out'],
  ['clusters', 'both choose the clusters; put the names in --contexts'],
  ['clusterSelector', 'contexts have no labels; choose by name, with --contexts and --exclude-clusters'],
  ['user', ownLogin],
  ['token', ownLogin],
  ['clientCertificate', ownLogin],
  ['clientKey', ownLogin],
  ['cluster', "it would send every context's login to one cluster; choose with --contexts alone"],
  ['server', "it would send every context's login to one server; choose with --contexts alone"],
  ['certificateAuthority', ownServer],
  ['tlsServerName', ownServer],
  ['insecureSkipTlsVerify', ownServer],
];

/** Refuses the flags that are about one cluster, so that none is ignored and no login goes astray. */
export function checkFlags(flags: DirectFlags): void {
  for (const [key, why] of refusals) {
    if (flags[key] === undefined || flags[key] === false) continue;
    refuse(`--${flagName(key)} does not go with --contexts: ${why}`);
  }
}

export interface PlannedContext {
  name: string;
  /** Throws if the context is unknown, broken or shadowed. */
  connect: () => Connection;
}

export function planContexts(
  kubeconfig: Kubeconfig,
  selection: Selection,
  { as, asUid, asGroup }: DirectFlags,
): PlannedContext[] {
  const names = selectContexts(kubeconfig, selection);
  const planned = names.map((name) => ({
    name,
    connect(): Connection {
      if (!kubeconfig.contextNames.includes(name)) throw unknownContext(kubeconfig, name);
      checkClusterEntry(kubeconfig, name);
      if (isFleetContext(kubeconfig, name))
        throw new FedError('BadConfig', `it is a whole fleet, not a cluster; read it with --context ${name}`);
      return resolveContext(kubeconfig, { context: name, as, asUid, asGroup }).connection;
    },
  }));
  planned.push(...planShadowedContexts(kubeconfig, names, selection));
  return planned.sort((a, b) => (a.name < b.name ? -1 : 1));
}

type AliasedContext = PlannedContext & { aliases: string[] };

/** Joins the contexts that name one cluster entry and one user entry, since they would send the very same requests. */
export function joinAliases(kubeconfig: Kubeconfig, contexts: PlannedContext[]): AliasedContext[] {
  const byEntries = new Map<string, AliasedContext>();
  for (const context of contexts) {
    const { name } = context;
    const entries = unlessBroken(() => {
      checkClusterEntry(kubeconfig, name);
      const entry = kubeconfig.entry('context', name);
      return entry?.text('cluster') && [entry.text('cluster'), entry.text('user')];
    });
    const key = JSON.stringify(entries ?? name);
    const first = byEntries.get(key);
    if (first) first.aliases.push(name);
    else byEntries.set(key, { ...context, aliases: [] });
  }
  return [...byEntries.values()];
}

const listThem = 'see their names with: kubectl config get-contexts';

/** Unknown exact names stay selected, so that they are reported as missing. */
function selectContexts(kubeconfig: Kubeconfig, { include = [], exclude = [] }: Selection): string[] {
  if (kubeconfig.contextNames.length === 0) throw nothingChosen(kubeconfig);
  const exact = include.filter((pattern) => !isPattern(pattern));
  const matched = kubeconfig.contextNames.filter(matcherOf(include));
  const included = [...matched.filter((name) => !isFleetContext(kubeconfig, name)), ...exact];
  if (included.length === 0) refuse(`--contexts matches no context; ${advice(kubeconfig, include)}`);
  // Exclusions also match short names, since users copy them from tables.
  const kept = [...shortNames(included)].filter((names) => !names.some(matcherOf(exclude)));
  if (kept.length > 0) return kept.map(([name]) => name).sort();
  refuse(`--exclude-clusters leaves none of the contexts; ${listThem}`);
}

/** It would count as one more cluster, and its last-known rows would pass for fresh ones. */
function isFleetContext(kubeconfig: Kubeconfig, context: string): boolean {
  const route = unlessBroken(() => {
    const cluster = kubeconfig.entry('context', context)?.text('cluster') ?? '';
    return routeOf(kubeconfig.entry('cluster', cluster)?.text('server') ?? '');
  });
  return route !== undefined && route.cluster === undefined;
}

export function unknownContext(kubeconfig: Kubeconfig, name: string): FedError {
  return new FedError('UnknownCluster', `the kubeconfig has no such context; ${advice(kubeconfig, [name])}`);
}

function advice({ contextNames }: Kubeconfig, patterns: string[]): string {
  const [full] = [...shortNames(contextNames)].find(([, short]) => matcherOf(patterns)(short)) ?? [];
  return full ? `give full names such as "${full}", or begin the pattern with *` : listThem;
}

/** Throws if the context would reach the cluster of an earlier file's context in place of its own. */
function checkClusterEntry(kubeconfig: Kubeconfig, context: string): void {
  const entry = kubeconfig.entry('context', context);
  const name = entry?.text('cluster');
  if (!entry || !name) return;
  const [first, ...later] = kubeconfig.definitions('cluster', name);
  const own = later.find(({ file }) => file === entry.file);
  if (!first || !own || addressOf(own) === addressOf(first)) return;
  // An earlier file with no context for the entry overrides it on purpose, as for a tunnel.
  const owner = kubeconfig.contextNames.find((other) => {
    const [definition] = unlessBroken(() => kubeconfig.definitions('context', other)) ?? [];
    return definition?.file === first.file && unlessBroken(() => definition.text('cluster')) === name;
  });
  if (!owner) return;
  throw new FedError(
    'BadConfig',
    `its cluster entry "${name}" in ${own.file} is shadowed by the one in ${first.file}, so it would reach the same cluster as ${owner}; rename one of the entries`,
  );
}

/** Finds later files' contexts of these names that are for a server that none of these contexts reaches. */
function* planShadowedContexts(
  kubeconfig: Kubeconfig,
  names: string[],
  selection: Selection,
): Generator<PlannedContext> {
  const definitions = new Map(
    names.map((name) => [name, unlessBroken(() => kubeconfig.definitions('context', name)) ?? []]),
  );
  const meantBy = (entry: Section | undefined): string | undefined =>
    unlessBroken(() => {
      const clusters = kubeconfig.definitions('cluster', entry?.text('cluster') ?? '');
      const cluster = clusters.find(({ file }) => file === entry?.file) ?? clusters[0];
      return cluster && addressOf(cluster);
    });
  const known = new Set([...definitions.values()].map(([first]) => meantBy(first)));
  const isExcluded = matcherOf(selection.exclude ?? []);
  for (const [context, [first, ...later]] of definitions) {
    for (const entry of later) {
      const address = meantBy(entry);
      if (!address || known.has(address) || entry.file === first?.file) continue;
      known.add(address);
      const name = `${context}@${entry.file}`;
      if (isExcluded(name)) continue;
      const problem = `the context "${context}" in ${entry.file} is for another server, but is shadowed by the one in ${first?.file}; give its context, cluster and user entries names of their own`;
      const connect = (): never => {
        throw new FedError('BadConfig', problem);
      };
      // An exact name means one context, and it is the one that kubectl would use.
      if (selection.include?.includes(context)) report(`warning: ${problem}`);
      else yield { name, connect };
    }
  }
}

function addressOf(cluster: Section): string {
  const server = cluster.text('server') ?? '';
  const url = (URL.parse(server)?.href ?? server).replace(/\/+$/, '');
  return [url, cluster.text('proxy-url'), cluster.text('tls-server-name')].join(' ');
}

/** A broken entry fails only the context that uses it, when that context connects. */
function unlessBroken<T>(read: () => T): T | undefined {
  try {
    return read();
  } catch (error) {
    if (hasCode(error, 'BadConfig')) return undefined;
    throw error;
  }
}
