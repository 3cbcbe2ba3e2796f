import type { ClusterMatch, Manifest, PlacementSpec } from '../../../shared/api/placement.ts';
import { parseDuration } from '../../../shared/base/duration.ts';
import { isPattern, matchesPattern, selectClusters } from '../../../shared/fleet/selection.ts';
import { formatLabelSelector, parseLabelSelector } from '../../../shared/kube/selectors.ts';
import { type Candidate, matchesCluster } from '../../../shared/placement/schedule.ts';
import { checkName, readSelection, refuse, sortedSet } from '../../cli/input.ts';
import type { ApplyFlags } from './command.ts';

type Flags = Partial<ApplyFlags>;
type Known = Pick<Candidate, 'name' | 'labels'>[];

/** Each flag replaces its own field of the stored spec, and the others stay. `fleet` is unknown when offline. */
export function buildSpec(
  manifests: Manifest[],
  flags: Flags,
  stored?: PlacementSpec,
  fleet?: Known,
): PlacementSpec {
  const spec = {
    manifests: manifests.map((each) => ({ ...each, metadata: { ...each.metadata, namespace: undefined } })),
    clusters: chooseClusters(flags, stored?.clusters, fleet),
    replicas: chooseReplicas(flags, stored?.replicas, fleet),
    failoverAfter: chooseFailover(flags.failoverAfter ?? stored?.failoverAfter),
  };
  checkWeightsAreSelected(spec, flags.weights ?? [], fleet);
  checkListLimits(spec);
  return spec;
}

/** The share of an unselected cluster would silently go to the others. Only a pattern may match beyond the selection. */
function checkWeightsAreSelected({ clusters }: PlacementSpec, weights: string[], fleet?: Known): void {
  const { names, selector, exclude = [] } = clusters ?? {};
  for (const [name = '', weight] of weights.map((entry) => entry.split('='))) {
    if (isPattern(name) || Number(weight) === 0) continue;
    const known = fleet?.find((cluster) => cluster.name === name);
    const isSelected = matchesCluster({ names, selector: known && selector }, known ?? { name });
    if (isSelected && !exclude.some((pattern) => matchesPattern(pattern, name))) continue;
    refuse(
      `--weights gives ${name} a share, but the selection of clusters leaves it out; select it too, drop the selection with --all-clusters, or take it out of --weights`,
    );
  }
}

/** Repeats the CRD's limits, which `--offline` would otherwise miss. */
function checkListLimits({ clusters, replicas }: PlacementSpec): void {
  const lists = [
    ['--clusters', clusters?.names, 1000],
    ['--exclude-clusters', clusters?.exclude, 100],
    ['--cluster-selector', clusters?.selector?.matchExpressions, 64],
    ['--weights', replicas?.weights, 256],
  ] as const;
  for (const [flag, list = [], limit] of lists)
    if (list.length > limit)
      refuse(`${flag} has ${list.length} entries, and a Placement holds at most ${limit}`);
}

function chooseClusters(
  flags: Flags,
  stored: PlacementSpec['clusters'],
  fleet?: Known,
): PlacementSpec['clusters'] {
  const { include, exclude, selector } = readSelection(flags);
  if (!include && !exclude && !selector && !flags.allClusters) return stored;
  const clusters: NonNullable<PlacementSpec['clusters']> = flags.allClusters
    ? { min: stored?.min, max: stored?.max }
    : { ...stored };
  if (include)
    clusters.names = sortedSet(include.flatMap((pattern) => namesOf(pattern, '--clusters', fleet)));
  if (selector) {
    if (/[<>]/.test(selector))
      refuse('--cluster-selector: a Placement cannot compare with < or >; use "in (a,b)"');
    clusters.selector = parseLabelSelector(selector);
  }
  if (exclude) {
    // A misspelt exclusion would deploy to the very cluster that it was meant to spare.
    for (const name of exclude.filter((each) => !isPattern(each) && !stored?.exclude?.includes(each)))
      namesOf(name, '--exclude-clusters', fleet);
    clusters.exclude = sortedSet(exclude);
  }
  if (fleet) {
    const matching = fleet.filter((cluster) => matchesCluster(clusters, cluster));
    if (matching.length === 0) {
      const hint = stored ? ', together with the stored one that --all-clusters drops' : '';
      refuse(`the selection matches no cluster${hint}; see their labels with: kubectl fed clusters -o wide`);
    }
    selectClusters(new Map(matching.map(({ name }) => [name, {}])), { exclude: clusters.exclude });
  }
  return clusters;
}

/** A Placement's names are exact, because rights are, so a pattern stands for the clusters of today. */
function namesOf(pattern: string, flag: string, fleet?: Known): string[] {
  if (!fleet) {
    if (isPattern(pattern)) refuse(`${flag}: --offline cannot expand "${pattern}"; name each cluster`);
    return [checkName(pattern, 'cluster')];
  }
  const names = fleet.map(({ name }) => name).filter((name) => matchesPattern(pattern, name));
  if (names.length > 0) return names;
  refuse(`${flag}: "${pattern}" matches no cluster that you may see; list them with: kubectl fed clusters`);
}

function chooseReplicas(
  flags: Flags,
  stored: PlacementSpec['replicas'],
  fleet?: Known,
): PlacementSpec['replicas'] {
  const { divide, weights } = flags;
  if (divide === false && weights) refuse('--weights divides the replicas; leave out --divide=false');
  if (divide === false) return undefined;
  if (!weights) return divide ? { ...stored, mode: 'Divided' } : stored;
  if (weights.length === 0)
    refuse('--weights is empty; write it like eu-1=2,us-1=1, or "*=1" for equal shares');
  const rules = weights.map((entry, index) => {
    const [, pattern, weight] = /^([^=]+)=(\d{1,6})$/.exec(entry) ?? [];
    if (!pattern) refuse(`--weights: "${entry}" is not a cluster and a whole number, like eu-1=2`);
    if (weights.slice(0, index).some((earlier) => earlier.startsWith(`${pattern}=`)))
      refuse(`--weights has ${pattern} twice; keep one`);
    return {
      names: pattern === '*' ? undefined : namesOf(pattern, '--weights', fleet),
      weight: Number(weight),
    };
  });
  if (rules.every(({ weight }) => weight === 0)) refuse('--weights are all 0; give some cluster more');
  return { mode: 'Divided', weights: rules };
}

function chooseFailover(text: string | undefined): string | undefined {
  if (text === undefined || text === 'never') return undefined;
  if (parseDuration(text, '--failover-after') > 0) return text;
  refuse('--failover-after is zero; give a duration such as 5m, or never');
}

/** Says where and how a Placement runs, so that no setting kept from an earlier apply is a surprise. */
export function describeSpec({ clusters = {}, replicas = {}, failoverAfter }: PlacementSpec): string {
  const { exclude = [], max } = clusters;
  const weights = replicas.weights?.map((rule) => `${describeMatch(rule)} = ${rule.weight}`) ?? [];
  return [
    replicas.mode === 'Divided' ? 'Divided over' : 'Duplicated in',
    describeMatch(clusters),
    exclude.length > 0 && `except ${exclude.join(', ')}`,
    max !== undefined && `(${max} at most)`,
    weights.length > 0 && `by weight (${weights.join('; ')})`,
    failoverAfter && `with failover after ${failoverAfter}`,
  ]
    .filter(Boolean)
    .join(' ');
}

function describeMatch({ names = [], selector = {} }: ClusterMatch): string {
  const labels = formatLabelSelector(selector);
  return `${names.join(', ') || 'every cluster'}${labels && ` with ${labels}`}`;
}
