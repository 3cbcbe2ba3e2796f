import { FedError } from '../../shared/fed-error.ts';
import type { Answer } from '../../shared/fleet/collect-answer.ts';
import { exitCode } from '../cli/exit-code.ts';
import { countOf } from '../print/count-of.ts';
import { coverageOf } from './coverage-of.ts';
import type { Verdict } from './judge-answer.ts';

export interface Gates {
  expect?: 'none' | 'some';
  minClusters?: number;
}

interface Check {
  flag: string;
  /** Undefined when it is unproven. */
  holds: boolean | undefined;
}

export function readGates({
  expect,
  minClusters,
}: Pick<Gates, 'expect'> & { minClusters?: string }): Gates | undefined {
  if (minClusters === undefined) return expect && { expect };
  if (/^[1-9]\d*$/.test(minClusters)) return { expect, minClusters: Number(minClusters) };
  throw new FedError(
    'Usage',
    `--min-clusters: "${minClusters}" is not a count; give a whole number, 1 or more`,
  );
}

/** Only fresh rows prove a gate true or false. `hasUnjudged` says that `--where` left out rows that might match. */
export function judgeGates(answer: Answer, { expect, minClusters }: Gates, hasUnjudged: boolean): Verdict {
  const { clusters, hidden } = coverageOf(answer);
  const fresh = clusters.filter(({ state }) => state === 'fresh');
  const having = fresh.filter(({ items }) => items > 0);
  const unknown = clusters.length - fresh.length + hidden;
  const items = having.reduce((sum, cluster) => sum + cluster.items, 0);
  const found =
    fresh.length === 0
      ? 'only fresh rows count, and there are none'
      : `found ${countOf(items, 'object')} in ${having.length} of ${countOf(fresh.length, 'fresh cluster')}`;

  const checks: Check[] = [];
  if (expect) {
    const isSettled = items > 0 || (unknown === 0 && !hasUnjudged);
    checks.push({
      flag: `--expect ${expect}`,
      holds: isSettled ? items > 0 === (expect === 'some') : undefined,
    });
  }
  if (minClusters !== undefined) {
    // With `none` no cluster may have an object, so what counts is how many vouch for that.
    const proven = expect === 'none' ? fresh.length : having.length;
    const possible = (hasUnjudged ? fresh.length : proven) + unknown;
    const isSettled = proven >= minClusters || possible < minClusters;
    checks.push({
      flag: `--min-clusters ${minClusters}`,
      holds: isSettled ? proven >= minClusters : undefined,
    });
  }

  const doubt =
    unknown > 0
      ? `${countOf(unknown, 'cluster')} stale, missing or hidden`
      : 'rows that --where could not judge';
  const failed = checks.filter(({ holds }) => !holds);
  const lines = failed.map(({ flag, holds }) =>
    holds === false
      ? `error: ${flag} is not met: ${found}`
      : `warning: ${flag} is unproven: ${found}, with ${doubt}`,
  );
  if (failed.some(({ holds }) => holds === false)) return { lines, code: exitCode.checkFailed };
  return { lines, code: failed.length > 0 ? exitCode.partial : exitCode.ok };
}
