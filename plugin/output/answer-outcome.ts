import { useSecretsHint } from '../../shared/api/secrets-hints.ts';
import type { Answer, ClusterAnswer } from '../../shared/fleet/answer.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import { describeAmbiguity, qualifiedName } from '../../shared/member/resolve-resource.ts';
import type { Covered, Finding, Outcome } from '../cli/outcome.ts';
import { countOf } from './text.ts';

interface AnswerOptions {
  ignoreNotFound?: boolean;
  /** Leaves out "No resources found", for formats that programs read. */
  isQuietWhenEmpty?: boolean;
  /** The results of the gates, if the user set any. */
  checks?: Finding[];
  /** A message for each sort of row that `--where` left out because it could not evaluate it. */
  undecided?: string[];
}

/** Something that was asked for, and the clusters whose answers lack it. */
interface Lack {
  what: string;
  next: string;
  isObject: boolean;
  clusters: ClusterAnswer[];
}

/** What an answer covers, what it lacks of the query, and whether its gates hold. */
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
    ...describeVersions(usable).map((message): Finding => ({ kind: 'note', message })),
    ...describeAmbiguities(usable),
    ...describeAbsence(answer, usable, query, options),
    ...(checks ?? []),
  ];
  const clusters = answer.clusters.map(({ coverage }) => coverage);
  return {
    coverage: { clusters, hidden: answer.hidden, action: 'read', howToAllow: howToAllow(query) },
    findings,
  };
}

function describeAbsence(
  { clusters, hidden }: Answer,
  usable: ClusterAnswer[],
  query: FleetQuery,
  { ignoreNotFound, isQuietWhenEmpty, checks }: AnswerOptions,
): Finding[] {
  const fresh = usable.filter(isFresh).length;
  const stale = usable.length - fresh;
  const isWhole = fresh === clusters.length;
  const scope = [
    ...(fresh > 0 ? [`the ${countOf(fresh, 'cluster')} that ${isWhole ? 'you may read' : 'answered'}`] : []),
    ...(stale > 0 ? [`the last-known rows of ${countOf(stale, 'cluster')}`] : []),
  ].join(' or in ');
  const doubt = stale > 0 ? 'may exist now' : 'may be in a missing one';
  const isLackedByAll = (lack: Lack): boolean => lack.clusters.length === usable.length;
  const lacks = findLacks(usable, query).filter(({ isObject }) => !(isObject && ignoreNotFound));
  const findings = lacks.flatMap((lack): Finding[] => {
    // For a gate, an absent object is a result and no error.
    if (!isLackedByAll(lack) || (checks && lack.isObject)) return describePartialLack(lack);
    // Not even memory that was asked for can confirm that something is absent.
    if (!isWhole)
      return [{ kind: 'warning', message: `${lack.what} in ${scope}, but ${doubt}` }, { kind: 'unproven' }];
    return [
      { kind: 'error', message: `${lack.what} in ${hidden > 0 ? scope : 'any cluster'}; ${lack.next}` },
    ];
  });

  const isQuiet = isQuietWhenEmpty === true || checks !== undefined || (ignoreNotFound === true && isWhole);
  if (isQuiet || lacks.some(isLackedByAll) || usable.some(({ coverage }) => coverage.items > 0))
    return findings;
  const message = `No resources found${inNamespace(usable, query)}${isWhole && hidden === 0 ? '' : ` in ${scope}`}.`;
  return [{ kind: 'info', message }, ...findings];
}

function isFresh({ coverage }: ClusterAnswer): boolean {
  return coverage.state === 'fresh';
}

function howToAllow({ targets, namespace }: FleetQuery): string | undefined {
  return targets.some(({ resource }) => /^secrets?(\.v1)?\.?$/i.test(resource))
    ? useSecretsHint(namespace)
    : undefined;
}

function describeAmbiguities(usable: ClusterAnswer[]): Finding[] {
  const clustersByMeaning = new Map<string, string[]>();
  for (const { coverage, gaps } of usable) {
    for (const meaning of gaps.ambiguous?.map(describeAmbiguity) ?? []) {
      clustersByMeaning.set(meaning, [...(clustersByMeaning.get(meaning) ?? []), coverage.name]);
    }
  }
  return [...clustersByMeaning].map(([meaning, names]) => ({
    kind: 'warning',
    message: `${meaning} in ${names.join(', ')}; give the full name`,
  }));
}

function describePartialLack({ what, clusters }: Lack): Finding[] {
  const note = (where: string, some: ClusterAnswer[]): Finding[] =>
    some.length > 0
      ? [
          {
            kind: 'note',
            message: `${what} in ${where}${some.map(({ coverage }) => coverage.name).join(', ')}`,
          },
        ]
      : [];
  const stale = clusters.filter((cluster) => !isFresh(cluster));
  return [...note('', clusters.filter(isFresh)), ...note('the last-known rows of ', stale)];
}

function findLacks(usable: ClusterAnswer[], query: FleetQuery): Lack[] {
  const lacks = query.targets.flatMap(({ resource, names }, target): Lack[] => {
    const unserved = usable.filter(({ gaps }) => gaps.unserved.includes(resource));
    if (names.length === 0 || unserved.length === usable.length) {
      const next = 'check the spelling against kubectl api-resources in a member';
      return [
        { what: `the resource type "${resource}" is not served`, next, isObject: false, clusters: unserved },
      ];
    }
    return names.map((name) => ({
      what: `${resource} "${name}" was not found${inNamespace(usable, query, target)}`,
      next: `see what there is with: kubectl fed get ${resource} -A`,
      isObject: true,
      clusters: usable.filter(
        (cluster) => unserved.includes(cluster) || cluster.gaps.absent.includes(`${resource}/${name}`),
      ),
    }));
  });
  return lacks.filter(({ clusters }) => clusters.length > 0);
}

function inNamespace(usable: ClusterAnswer[], { namespace }: FleetQuery, target?: number): string {
  const isNamespaced = usable.some(({ parts }) =>
    parts.some((part) => part.resource.namespaced && (target ?? part.target) === part.target),
  );
  return isNamespaced && namespace !== undefined ? ` in ${namespace} namespace` : '';
}

/** Says when one name was read as different APIs, since a field or a column may then differ or be lacking. */
export function describeVersions(clusters: ClusterAnswer[]): string[] {
  const readings = new Map<string, Map<string, Set<string>>>();
  for (const { coverage, parts } of clusters) {
    for (const { target, resource } of parts) {
      const { plural, version, group } = resource;
      const key = `${target} ${plural}`;
      const apis = readings.get(key) ?? new Map<string, Set<string>>();
      const api = qualifiedName({ plural: `${plural}.${version}`, group });
      readings.set(key, apis.set(api, (apis.get(api) ?? new Set<string>()).add(coverage.name)));
    }
  }
  return [...readings.values()].flatMap((apis) => {
    const uses = [...apis].map(([api, names]) => ({ text: `${api} in ${[...names].join(', ')}`, names }));
    // A category may hold two resources of one name in every cluster, which is no difference.
    const all = new Set(uses.flatMap(({ names }) => [...names]));
    if (uses.every(({ names }) => names.size === all.size)) return [];
    return `read ${uses.map(({ text }) => text).join(' and ')}, so fields may differ; to read one API, give its full name`;
  });
}
