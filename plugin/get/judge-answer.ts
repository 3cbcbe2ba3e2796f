import type { Answer, ClusterAnswer } from '../../shared/fleet/collect-answer.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import { type ExitCode, exitCode } from '../cli/exit-code.ts';
import { countOf } from '../print/count-of.ts';
import { describeOutages } from './describe-outages.ts';
import { describeVersions } from './describe-versions.ts';

export interface Verdict {
  /** For stderr. None for a whole answer that has all that was asked for. */
  lines: string[];
  code: ExitCode;
}

export interface JudgeOptions {
  ignoreNotFound?: boolean;
  /** For formats that programs read. */
  isQuietWhenEmpty?: boolean;
}

/** Something that was asked for, and the clusters whose answers lack it. */
interface Lack {
  what: string;
  next: string;
  isObject: boolean;
  clusters: ClusterAnswer[];
}

/** What the user must know about an answer, and the exit code that tells a script the same. */
export function judgeAnswer(
  { clusters, hidden }: Answer,
  query: FleetQuery,
  options: JudgeOptions = {},
): Verdict {
  if (clusters.length === 0) {
    const line = `error: you may not read this in any selected cluster (${hidden} hidden); ${howToAllow(query)}`;
    return { lines: [line], code: exitCode.failed };
  }
  const coverages = clusters.map(({ coverage }) => coverage);
  if (coverages.every(({ reason }) => reason === 'BadRequest')) {
    const line = `error: every cluster refused the query: ${coverages[0]?.message}; see: kubectl fed get --help`;
    return { lines: [line], code: exitCode.usage };
  }

  const lines = describeOutages(coverages);
  if (hidden > 0) lines.push(`note: left out ${countOf(hidden, 'cluster')} in which you may not read this`);
  const usable = clusters.filter(({ coverage }) => coverage.state !== 'missing');
  if (usable.length === 0) {
    const next = coverages.every(({ reason }) => reason === 'NotRemembered')
      ? 'leave out --cached to ask the clusters themselves'
      : 'see their health with kubectl fed clusters, repeating any --contexts';
    lines.push(`error: every selected cluster is missing; ${next}`);
    return { lines, code: exitCode.failed };
  }

  lines.push(...describeVersions(usable));
  const fresh = usable.filter(isFresh).length;
  const stale = usable.length - fresh;
  const isWhole = fresh === clusters.length;
  const scope = [
    ...(fresh > 0 ? [`the ${countOf(fresh, 'cluster')} that ${isWhole ? 'you may read' : 'answered'}`] : []),
    ...(stale > 0 ? [`the last-known rows of ${countOf(stale, 'cluster')}`] : []),
  ].join(' or in ');
  const doubt = stale > 0 ? 'may exist now' : 'may be in a missing one';
  const lacks = findLacks(usable, query).filter(({ isObject }) => !(isObject && options.ignoreNotFound));
  const isLackedByAll = (lack: Lack): boolean => lack.clusters.length === usable.length;
  for (const lack of lacks) {
    if (!isLackedByAll(lack)) lines.push(...describePartialLack(lack));
    else if (!isWhole) lines.push(`warning: ${lack.what} in ${scope}, but ${doubt}`);
    else lines.push(`error: ${lack.what} in ${hidden > 0 ? scope : 'any cluster'}; ${lack.next}`);
  }

  const isLacked = lacks.some(isLackedByAll);
  const isQuiet = options.isQuietWhenEmpty === true || (options.ignoreNotFound === true && isWhole);
  if (!isQuiet && !isLacked && usable.every(({ coverage }) => coverage.items === 0)) {
    lines.unshift(
      `No resources found${inNamespace(usable, query)}${isWhole && hidden === 0 ? '' : ` in ${scope}`}.`,
    );
  }
  if (isWhole) return { lines, code: isLacked ? exitCode.failed : exitCode.ok };
  // Memory was asked for, so it is no fault. But it cannot confirm that a named object is absent.
  if (coverages.every(({ reason }) => reason === 'Cached')) {
    return { lines, code: isLacked ? exitCode.partial : exitCode.ok };
  }
  lines.push(`warning: the answer is partial: ${describeShares(fresh, stale, clusters.length)}`);
  return { lines, code: exitCode.partial };
}

function describeShares(fresh: number, stale: number, total: number): string {
  if (stale === 0) return `it covers ${fresh} of ${total} clusters`;
  const shares = Object.entries({ fresh, stale, missing: total - fresh - stale })
    .filter(([, count]) => count > 0)
    .map(([state, count], index) => (index === 0 ? countOf(count, `${state} cluster`) : `${count} ${state}`));
  return shares.join(', ');
}

function isFresh({ coverage }: ClusterAnswer): boolean {
  return coverage.state === 'fresh';
}

function howToAllow({ targets }: FleetQuery): string {
  return targets.some(({ resource }) => /^secrets?(\.v1)?\.?$/i.test(resource))
    ? 'Secrets also need the fleet verb "use", for which an administrator must write an RBAC rule: see docs/security.md'
    : 'an administrator can allow it with kubectl fed grant';
}

function describePartialLack({ what, clusters }: Lack): string[] {
  const note = (where: string, some: ClusterAnswer[]): string[] =>
    some.length > 0
      ? [`note: ${what} in ${where}${some.map(({ coverage }) => coverage.name).join(', ')}`]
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
