import { parseDuration } from '../../shared/base/duration.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import { isPattern } from '../../shared/fleet/selection.ts';
import { checkSelectorLength, parseLabelSelector } from '../../shared/kube/selectors.ts';
import { refuse } from '../cli/input.ts';
import type { SelectedFleet } from './fleet/selected-fleet.ts';
import { findCluster, type PinnedTarget } from './fleet/pins.ts';

const maxTimeoutMs = 24 * 3_600_000;

/** The namespace is left to the caller, as it may come from the kubeconfig. Then pass the query to `settleNames`. */
export function buildQuery(
  flags: { selector?: string; fieldSelector?: string; namespace?: string; timeout: string },
  operands: string[],
): Omit<FleetQuery, 'namespace' | 'table' | 'detail' | 'targets'> & { targets: PinnedTarget[] } {
  const targets = parseTargets(operands);
  const labelSelector = flags.selector || undefined;
  const fieldSelector = flags.fieldSelector || undefined;
  parseLabelSelector(labelSelector ?? '');
  checkSelectorLength(fieldSelector, 'field selector');
  if ((labelSelector ?? fieldSelector) && targets.some(({ names }) => names.length > 0)) {
    refuse('a name and a selector do not go together; leave one of them out');
  }
  const timeoutMs = parseDuration(flags.timeout, '--timeout');
  if (timeoutMs === 0 || timeoutMs > maxTimeoutMs) {
    refuse(`--timeout: "${flags.timeout}" is out of range; give 1ms to 24h`);
  }
  if (flags.namespace) checkName(flags.namespace);
  return { targets, labelSelector, fieldSelector, timeoutMs };
}

/** Long enough for an outage that began the night before. */
const defaultMaxStale = '24h';

/** A format that cannot mark last-known rows as stale gets them only on request. */
export function readStaleness(
  { maxStale, cached, contexts }: { maxStale?: string; cached?: boolean; contexts?: unknown },
  canMark: boolean,
): Pick<FleetQuery, 'maxStaleMs' | 'cached'> {
  const maxStaleMs = parseDuration(maxStale ?? (canMark || cached ? defaultMaxStale : '0'), '--max-stale');
  if (cached && maxStaleMs === 0) {
    refuse('--cached asks for last-known rows and --max-stale 0 forbids them; leave one out');
  }
  if (cached && contexts !== undefined) {
    refuse("--cached reads the hub's memory and --contexts uses no hub; leave one out");
  }
  return { maxStaleMs, cached };
}

/** An object on the command line. Without a cluster, it is meant in every one. */
interface Reference {
  resource: string;
  name: string;
  cluster?: string;
}

function parseTargets(operands: string[]): PinnedTarget[] {
  const printed = parsePrintedNames(operands);
  if (printed) return targetsOf(printed);
  const [types = '', ...names] = operands;
  // A context's name, after the @, may hold a slash.
  const pairs = operands.filter((operand) => /^[^@]*\//.test(operand));
  if (pairs.length === 0) {
    const resources = [...new Set(types.split(',').map(checkType))];
    if (names.length === 0) return resources.map((resource) => ({ resource, names: [] }));
    return targetsOf(resources.flatMap((resource) => names.map((name) => parseName(resource, name))));
  }
  if (pairs.length < operands.length) {
    refuse('write either TYPE NAME... or TYPE/NAME..., and do not mix the two');
  }
  return targetsOf(pairs.map(splitPair).map(({ resource, name }) => parseName(resource, name)));
}

function splitPair(pair: string): Reference {
  const slash = pair.indexOf('/');
  return { resource: checkType(pair.slice(0, slash)), name: pair.slice(slash + 1) };
}

/** Reads what `-o name` prints: a cluster, a tab and `TYPE/NAME`. A shell splits that into two words, unless quoted. */
function parsePrintedNames(operands: string[]): Reference[] | undefined {
  const words = operands.flatMap((operand) => operand.split(/[\t\r\n]+/).filter(Boolean));
  const references: Reference[] = [];
  for (let index = 0; index < words.length; index += 2) {
    const [cluster = '', pair = ''] = words.slice(index);
    const [, resource] = /^([a-z0-9][-a-z0-9.]*)\/[^/]+$/.exec(pair) ?? [];
    if (!resource) return undefined;
    // `pod/a pod/b` and `pods pod/a` begin with no cluster.
    const isType =
      /^[a-z0-9][-\w.]*\//i.test(cluster) || cluster.replace(/s$/, '') === resource.replace(/s$/, '');
    if (isType && !operands.some((operand) => operand.includes(`${cluster}\t`))) return undefined;
    references.push({ ...splitPair(pair), cluster });
  }
  return references.length > 0 ? references : undefined;
}

/** The kinds whose own names may hold an @. Most kinds, and all custom ones, are named like hosts. */
const freelyNamed =
  /^((cluster)?role(binding)?s?|csr|certificatesigningrequests?|ev|events?|pdb|poddisruptionbudgets?|users?|groups?|identit(y|ies))(\.|$)/i;

function parseName(resource: string, text: string): Reference {
  const at = text.indexOf('@');
  const mayBeWhole = freelyNamed.test(resource) && !/[/%]/.test(text);
  if (at < 0 || mayBeWhole) return { resource, name: text };
  const [name, cluster] = [text.slice(0, at), text.slice(at + 1)];
  if (name === '' || cluster === '' || isPattern(cluster))
    refuse(`bad name "${text}"; write it like web-0@eu-1, or choose several clusters with --clusters`);
  return { resource, name, cluster };
}

function targetsOf(references: Reference[]): PinnedTarget[] {
  const byType = new Map<string, Map<string, Set<string | undefined>>>();
  for (const { resource, name, cluster } of references) {
    const byName = byType.get(resource) ?? new Map<string, Set<string | undefined>>();
    byType.set(resource, byName.set(checkName(name), (byName.get(name) ?? new Set()).add(cluster)));
  }
  return [...byType].map(([resource, byName]) => {
    const pins = new Map<string, string[]>();
    for (const [name, clusters] of byName)
      if (!clusters.has(undefined)) pins.set(name, [...clusters].map(String));
    return { resource, names: [...byName.keys()], ...(pins.size > 0 && { pins }) };
  });
}

/**
 * `admin@eu-1` may be the whole name of a RoleBinding, so `buildQuery` leaves it whole. This makes it `NAME@CLUSTER`
 * if it ends in a selected cluster and no cluster has an object of that name.
 */
export async function settleNames<Query extends FleetQuery>(
  fleet: SelectedFleet,
  query: Query,
): Promise<Query> {
  const isInDoubt = ({ pins }: PinnedTarget, name: string): boolean => name.includes('@') && !pins?.has(name);
  const targets = query.targets
    .map((target) => ({
      resource: target.resource,
      names: target.names.filter((name) => isInDoubt(target, name)),
    }))
    .filter(({ names }) => names.length > 0);
  if (targets.length === 0) return query;
  const { namespace, timeoutMs, maxStaleMs, cached, at } = query;
  const probe = {
    targets,
    namespace,
    timeoutMs,
    maxStaleMs,
    cached,
    at,
    table: false,
    detail: 'identity',
  } as const;
  const { clusters } = await fleet.list(probe);
  const coverages = clusters.map(({ coverage }) => coverage);
  // A gate must not pass on a guess, and the whole name may be in a cluster that did not answer.
  if (query.verify && coverages.some(({ state }) => state !== 'fresh')) return query;
  const answered = clusters.filter(({ coverage }) => coverage.state !== 'missing');

  function settle(target: PinnedTarget, name: string): Reference[] {
    const { resource } = target;
    const pinned = target.pins?.get(name)?.map((cluster) => ({ resource, name, cluster }));
    if (pinned) return pinned;
    const isAbsent = answered.every(
      ({ gaps }) => gaps.unserved.includes(resource) || gaps.absent.includes(`${resource}/${name}`),
    );
    const readings = [...name.matchAll(/(?<=.)@/g)].map(({ index }) => ({
      resource,
      name: name.slice(0, index),
      cluster: name.slice(index + 1),
    }));
    const reading = isAbsent ? readings.find(({ cluster }) => findCluster(coverages, cluster)) : undefined;
    return [reading ?? { resource, name }];
  }
  const references = query.targets.flatMap((target) => target.names.flatMap((name) => settle(target, name)));
  return { ...query, targets: targetsOf(references) };
}

function checkType(type: string): string {
  if (/^[a-z0-9][-\w.]*$/i.test(type)) return type;
  refuse(`"${type}" is not a resource type; write it like pods, pods,svc or pod/web-0`);
}

/** The hub checks names too. Its schema is not reused here, because zod would add 50 ms to every start. */
function checkName(name: string): string {
  if (!/^\.{0,2}$|[/%]/.test(name)) return name;
  refuse(`bad name "${name}"; give one that is not empty or dots, and has no "/" or "%"`);
}
