import { useSecretsHint } from '../../shared/api/secrets-hints.ts';
import { formatMoment } from '../../shared/base/moment.ts';
import type { Answer, ClusterAnswer } from '../../shared/fleet/answer.ts';
import { isExact } from '../../shared/fleet/coverage.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import { describeAmbiguity, qualifiedName } from '../../shared/member/resolve-resource.ts';
import type { Covered, Finding, Outcome } from '../cli/results.ts';
import { meantIn, type PinnedTarget } from '../client/fleet/pins.ts';
import { groupBy, namesOf } from './coverage.ts';
import { countOf } from './text.ts';

interface AnswerOptions {
  ignoreNotFound?: boolean;
  /** Leaves out "No resources found", for formats that programs read. */
  isQuietWhenEmpty?: boolean;
  checks?: Finding[];
  undecided?: string[];
}

/** Something that was asked for, and the clusters whose answers lack it. */
interface Absence {
  what: string;
  next: string;
  isObject: boolean;
  /** It was named in its one cluster, so no other can make up for it. */
  isPinned?: boolean;
  clusters: ClusterAnswer[];
}

export function outcomeOfAnswer(
  answer: Answer,
  query: FleetQuery,
  options: AnswerOptions = {},
): Outcome & { coverage: Covered; findings: Finding[] } {
  const { checks, undecided = [] } = options;
  const usable = answer.clusters.filter(({ coverage }) => coverage.state !== 'missing');
  const findings: Finding[] = [
    // An undecided row may be the very one that a script looks for. Gates allow for that themselves.
    ...undecided.map((message): Finding => ({ kind: checks ? 'warning' : 'unproven', message })),
    ...describeVersions(usable),
    ...describeAmbiguities(usable),
    ...describeAbsences(answer, usable, query, options),
    ...(checks ?? []),
  ];
  const clusters = answer.clusters.map(({ coverage }) => coverage);
  const isOfSecrets = query.targets.some(({ resource }) => /^secrets?(\.v1)?\.?$/i.test(resource));
  const howToAllow = isOfSecrets ? useSecretsHint(query.namespace) : undefined;
  return { coverage: { clusters, hidden: answer.hidden, action: 'read', howToAllow }, findings };
}

function describeAbsences(
  { clusters, hidden }: Answer,
  usable: ClusterAnswer[],
  query: FleetQuery,
  { ignoreNotFound, isQuietWhenEmpty, checks }: AnswerOptions,
): Finding[] {
  const fresh = usable.filter(({ coverage }) => isExact(coverage)).length;
  const stale = usable.length - fresh;
  const isWhole = fresh === clusters.length;
  const scope = [
    ...(fresh > 0 ? [`the ${countOf(fresh, 'cluster')} that ${isWhole ? 'you may read' : 'answered'}`] : []),
    ...(stale > 0 ? [`the last-known rows of ${countOf(stale, 'cluster')}`] : []),
  ].join(' or in ');
  const mayExist = query.at === undefined ? 'may exist now' : 'may have existed by then';
  const doubt = stale > 0 ? mayExist : 'may be in a missing one';
  const isEverywhere = (absence: Absence): boolean => absence.clusters.length === usable.length;
  const absences = findAbsences(clusters, query).filter(({ isObject }) => !(isObject && ignoreNotFound));
  const findings = absences.flatMap((absence): Finding[] => {
    if (absence.isPinned && !checks) return describePinnedAbsence(absence, mayExist);
    // For a gate, an absent object is a result and no error.
    if (!isEverywhere(absence) || (checks && absence.isObject)) return describePartialAbsence(absence);
    // Last-known rows cannot confirm that something is absent, even with `--cached`.
    const message = isWhole
      ? `${absence.what} in ${hidden > 0 ? scope : 'any cluster'}; ${absence.next}`
      : `${absence.what} in ${scope}, but ${doubt}`;
    return isWhole ? [{ kind: 'error', message }] : [{ kind: 'warning', message }, { kind: 'unproven' }];
  });

  const isQuiet = isQuietWhenEmpty === true || checks !== undefined || (ignoreNotFound === true && isWhole);
  if (
    isQuiet ||
    absences.some((absence) => absence.isPinned || isEverywhere(absence)) ||
    usable.some(({ coverage }) => coverage.items > 0)
  )
    return findings;
  const message = `No resources found${inNamespace(usable, query)}${atMoment(query)}${isWhole && hidden === 0 ? '' : ` in ${scope}`}.`;
  return [{ kind: 'info', message }, ...findings];
}

function describeAmbiguities(usable: ClusterAnswer[]): Finding[] {
  const uses = usable.flatMap(({ coverage: { name }, gaps }) =>
    (gaps.ambiguous ?? []).map((ambiguity) => ({ name, meaning: describeAmbiguity(ambiguity) })),
  );
  return groupBy(uses, ({ meaning }) => meaning).map((group) => ({
    kind: 'warning',
    message: `${group[0].meaning} in ${namesOf(group)}; give the full name`,
  }));
}

function describePartialAbsence({ what, clusters }: Absence): Finding[] {
  const coverages = clusters.map(({ coverage }) => coverage);
  return [true, false].flatMap((wanted) => {
    const where = wanted ? '' : 'the last-known rows of ';
    const names = namesOf(coverages.filter((coverage) => isExact(coverage) === wanted));
    return names ? { kind: 'note', message: `${what} in ${where}${names}` } : [];
  });
}

function describePinnedAbsence({ what, next, clusters }: Absence, mayExist: string): Finding[] {
  return clusters.flatMap(({ coverage, coverage: { name } }): Finding[] =>
    isExact(coverage)
      ? [{ kind: 'error', message: `${what} in ${name}; ${next}` }]
      : [
          { kind: 'warning', message: `${what} in the last-known rows of ${name}, but ${mayExist}` },
          { kind: 'unproven' },
        ],
  );
}

function findAbsences(clusters: ClusterAnswer[], query: FleetQuery): Absence[] {
  const usable = clusters.filter(({ coverage }) => coverage.state !== 'missing');
  const coverages = clusters.map(({ coverage }) => coverage);
  const absences = query.targets.flatMap((asked: PinnedTarget, target): Absence[] => {
    const { resource, names, pins } = asked;
    const unserved = usable.filter(({ gaps }) => gaps.unserved.includes(resource));
    if (names.length === 0 || unserved.length === usable.length) {
      const next = 'check the spelling against kubectl api-resources in a member';
      return [
        { what: `the resource type "${resource}" is not served`, next, isObject: false, clusters: unserved },
      ];
    }
    return names.map((name) => ({
      what: `${resource} "${name}" was not found${inNamespace(usable, query, target)}${atMoment(query)}`,
      next: `see what there is with: kubectl fed get ${resource} -A${query.at === undefined ? '' : ` --at ${formatMoment(query.at)}`}`,
      isObject: true,
      isPinned: pins?.has(name),
      clusters: usable
        .filter(
          (cluster) => unserved.includes(cluster) || cluster.gaps.absent.includes(`${resource}/${name}`),
        )
        .filter(({ coverage }) => !pins || meantIn(coverages, asked, name).includes(coverage)),
    }));
  });
  return absences.filter(({ clusters }) => clusters.length > 0);
}

function atMoment({ at }: FleetQuery): string {
  return at === undefined ? '' : ` at ${formatMoment(at)}`;
}

function inNamespace(usable: ClusterAnswer[], { namespace }: FleetQuery, target?: number): string {
  const isNamespaced = usable.some(({ parts }) =>
    parts.some((part) => part.resource.namespaced && (target ?? part.target) === part.target),
  );
  return isNamespaced && namespace !== undefined ? ` in ${namespace} namespace` : '';
}

/** Notes a name that resolved to different API versions in different clusters, since their fields may differ. */
function describeVersions(clusters: ClusterAnswer[]): Finding[] {
  const reads = clusters.flatMap(({ coverage: { name }, parts }) =>
    parts.map(({ target, resource: { plural, version, group } }) => {
      const api = qualifiedName({ plural: `${plural}.${version}`, group });
      return { name, api, asked: `${target} ${plural}` };
    }),
  );
  const countClusters = (some: typeof reads): number => new Set(some.map(({ name }) => name)).size;
  return groupBy(reads, ({ asked }) => asked).flatMap((same): Finding[] => {
    const uses = groupBy(same, ({ api }) => api);
    // A category may hold two resources of one name in every cluster, which is no difference.
    if (uses.every((use) => countClusters(use) === countClusters(same))) return [];
    const read = uses.map((use) => `${use[0].api} in ${namesOf(use)}`).join(' and ');
    const message = `read ${read}, so fields may differ; to read one API, give its full name`;
    return [{ kind: 'note', message }];
  });
}
