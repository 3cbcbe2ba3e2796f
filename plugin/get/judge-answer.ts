import type { Answer, ClusterAnswer } from '../../shared/fleet/collect-answer.ts';
import type { FleetQuery } from '../../shared/fleet/query.ts';
import { type ExitCode, exitCode } from '../cli/exit-code.ts';
import { countOf } from '../print/count-of.ts';
import { describeMissing } from './describe-missing.ts';

export interface Verdict {
  /** For stderr. None for a whole answer that has all that was asked for. */
  lines: string[];
  code: ExitCode;
}

/** Something that was asked for, and the clusters that answered that they lack it. */
interface Lack {
  what: string;
  next: string;
  clusters: ClusterAnswer[];
}

const grant = 'an administrator can allow it with kubectl fed grant';

/** What the user must know about an answer, and the exit code that tells a script the same. */
export function judgeAnswer({ clusters, hidden }: Answer, query: FleetQuery): Verdict {
  const fresh = clusters.filter(({ coverage }) => coverage.state === 'fresh');
  const missing = clusters.map(({ coverage }) => coverage).filter(({ state }) => state === 'missing');
  if (clusters.length === 0) {
    const line = `error: you may not read this in any selected cluster (${hidden} hidden); ${grant}`;
    return { lines: [line], code: exitCode.failed };
  }
  if (fresh.length === 0 && missing.every(({ reason }) => reason === 'BadRequest')) {
    const line = `error: every cluster refused the query: ${missing[0]?.message}; see: kubectl fed get --help`;
    return { lines: [line], code: exitCode.usage };
  }

  const lines = describeMissing(missing);
  if (hidden > 0) lines.push(`note: left out ${countOf(hidden, 'cluster')} in which you may not read this`);
  if (fresh.length === 0) {
    lines.push('error: every selected cluster is missing; see their health with: kubectl fed clusters');
    return { lines, code: exitCode.failed };
  }

  const isWhole = missing.length === 0;
  const answered = `the ${countOf(fresh.length, 'cluster')} that ${isWhole ? 'you may read' : 'answered'}`;
  const lacks = findLacks(fresh, query);
  const isLackedByAll = (lack: Lack): boolean => lack.clusters.length === fresh.length;
  for (const lack of lacks) {
    const names = lack.clusters.map(({ coverage }) => coverage.name).join(', ');
    if (!isLackedByAll(lack)) lines.push(`note: ${lack.what} in ${names}`);
    else if (!isWhole) lines.push(`warning: ${lack.what} in ${answered}, but may be in a missing one`);
    else lines.push(`error: ${lack.what} in ${hidden > 0 ? answered : 'any cluster'}; ${lack.next}`);
  }

  const isLacked = lacks.some(isLackedByAll);
  if (query.table && !isLacked && fresh.every(({ coverage }) => coverage.items === 0)) {
    const scope = isWhole && hidden === 0 ? '' : ` in ${answered}`;
    lines.unshift(`No resources found${inNamespace(fresh, query)}${scope}.`);
  }
  if (isWhole) return { lines, code: isLacked ? exitCode.failed : exitCode.ok };
  lines.push(`warning: the answer is partial: it covers ${fresh.length} of ${clusters.length} clusters`);
  return { lines, code: exitCode.partial };
}

function findLacks(fresh: ClusterAnswer[], query: FleetQuery): Lack[] {
  const lacks = query.targets.flatMap(({ resource, names }, target): Lack[] => {
    const unserved = fresh.filter(({ gaps }) => gaps.unserved.includes(resource));
    if (names.length === 0 || unserved.length === fresh.length) {
      const next = 'check the spelling against kubectl api-resources in a member';
      return [{ what: `the resource type "${resource}" is not served`, next, clusters: unserved }];
    }
    return names.map((name) => ({
      what: `${resource} "${name}" was not found${inNamespace(fresh, query, target)}`,
      next: `see what there is with: kubectl fed get ${resource} -A`,
      clusters: fresh.filter(
        (cluster) => unserved.includes(cluster) || cluster.gaps.absent.includes(`${resource}/${name}`),
      ),
    }));
  });
  return lacks.filter(({ clusters }) => clusters.length > 0);
}

function inNamespace(fresh: ClusterAnswer[], { namespace }: FleetQuery, target?: number): string {
  const isNamespaced = fresh.some(({ parts }) =>
    parts.some((part) => part.resource.namespaced && (target ?? part.target) === part.target),
  );
  return isNamespaced && namespace !== undefined ? ` in ${namespace} namespace` : '';
}
