/**
 * Gates (`--expect`, `--min-clusters`) let a script assert something about the fleet. A gate is true, false or
 * unproven. Only fresh rows prove it either way, and it never passes on a query that is probably a mistake.
 */
import type { Answer, ClusterAnswer } from '../../../shared/fleet/answer.ts';
import type { FleetQuery } from '../../../shared/fleet/query.ts';
import { readMinClusters, refuseEmpty } from '../../cli/input.ts';
import type { Finding } from '../../cli/results.ts';
import { readPages } from '../../client/answer.ts';
import { meantIn, type PinnedTarget } from '../../client/fleet/pins.ts';
import { countOf } from '../../output/text.ts';
import type { GetFlags } from './command.ts';
import type { WhereCondition } from '../../output/where/condition.ts';
import { findFlaw } from '../../output/where/query-flaw.ts';

export interface Gates {
  expect?: 'none' | 'some';
  minClusters?: number;
}

interface GateOptions {
  gates: Gates;
  /** With `--where`, this holds each cluster's number of rows before the filter. */
  examined?: Map<string, number>;
  /** A `--where` selected those rows, as a name would; see `splitConditions`. */
  isNarrowed?: boolean;
  /** `--where` left out rows that might match. */
  hasUndecided: boolean;
}

/** What a gate is about: one named object, or else all that the query lists. */
interface Subject {
  name?: string;
  /** Set for `NAME@CLUSTER`, about which other clusters say nothing. */
  tally?: Pick<Tally, 'fresh' | 'unknown'>;
  /** The fresh clusters that had it before `--where`. */
  examinedIn: number;
  /** The fresh clusters that have it after `--where`. */
  matchedIn: number;
}

/** The clusters that a gate can count on, and what could still change its result. */
interface Tally {
  fresh: number;
  /** Stale, missing and hidden clusters. */
  unknown: number;
  hasUndecided: boolean;
  /** `--where` is about chosen objects, so a cluster that has none of them proves nothing. */
  needsObjects: boolean;
}

/** Field selectors that say which objects are meant, as a name does. Others describe a state, which no object need be in. */
const identifyingField = /(?:^|,)\s*(?:metadata\.name|metadata\.namespace|spec\.nodeName)\s*==?\s*[^,\s]/;

export function readGates(flags: Partial<GetFlags>): Gates | undefined {
  const { expect, minClusters, selector, fieldSelector } = flags;
  if (expect === undefined && minClusters === undefined) return undefined;
  refuseEmpty({ selector: selector?.trim(), fieldSelector: fieldSelector?.trim() });
  return { expect, minClusters: readMinClusters(minClusters) };
}

/**
 * Under `--expect none`, a condition such as `NAMESPACE=shop` says which objects the others are about, so finding none
 * of those proves nothing. Without any other condition, their absence is the very question.
 */
export function splitConditions(
  conditions: WhereCondition[],
  gates: Gates | undefined,
): { selecting: WhereCondition[]; testing: WhereCondition[] } {
  const selects = (condition: WhereCondition): boolean =>
    (condition.type === 'equality' || condition.type === 'set') &&
    !condition.isNegated &&
    /^(name|namespace|node)$/i.test(condition.column) &&
    // This leaves out `<none>` and the name of another column.
    condition.values.every(({ text }) => /^[a-z\d]/.test(text));
  const testing = conditions.filter((condition) => !selects(condition));
  return gates?.expect === 'none' && testing.length > 0
    ? { selecting: conditions.filter(selects), testing }
    : { selecting: [], testing: conditions };
}

export function evaluateGates(answer: Answer, query: FleetQuery, options: GateOptions): Finding[] {
  const { gates, examined, isNarrowed, hasUndecided } = options;
  const named = namedSubjects(answer, query, gates);
  const fresh = answer.clusters.filter(({ coverage }) => coverage.state === 'fresh');
  const before = fresh.map(({ coverage }) => examined?.get(coverage.name) ?? coverage.items);
  const after = fresh.map(({ coverage }) => coverage.items);
  const withRows = (counts: number[]): number => countClusters(fresh.filter((_, index) => counts[index]));
  const subjects = named.length > 0 ? named : [{ examinedIn: withRows(before), matchedIn: withRows(after) }];
  const isChosen =
    isNarrowed === true ||
    named.length > 0 ||
    query.labelSelector !== undefined ||
    identifyingField.test(query.fieldSelector ?? '');
  const tally: Tally = {
    fresh: countClusters(fresh),
    unknown: answer.clusters.length - fresh.length + answer.hidden,
    hasUndecided,
    needsObjects: examined !== undefined && isChosen,
  };

  const summary: Finding = {
    kind: 'info',
    message: `${sum(after)} of ${sum(before)} ${nounOf(answer)} matched in ${countOf(tally.fresh, 'cluster')}`,
  };
  const checks = subjects.flatMap((subject) => {
    const own = { ...tally, ...subject.tally };
    return [
      ...(gates.expect ? [checkExpect(gates.expect, subject, own)] : []),
      ...(gates.minClusters ? [checkMinClusters(gates.minClusters, gates.expect, subject, own)] : []),
    ];
  });
  const flaw = findFlaw(fresh, query, sum(before) === 0);
  if (!flaw) return [summary, ...checks];
  const failures = checks.filter(({ kind }) => kind === 'false');
  const message = failures.length > 0 ? flaw : `the gate is unproven: ${flaw}`;
  return [summary, ...failures, { kind: 'unproven', message }];
}

function namedSubjects(answer: Answer, { targets }: FleetQuery, { minClusters }: Gates): Subject[] {
  const names = targets.flatMap((target: PinnedTarget) => target.names.map((name) => ({ target, name })));
  if (names.length === 0) return [];
  const pages = readPages(answer, ({ rows }, part, cluster) =>
    rows.map(({ object }) => `${cluster.name} ${targets[part.target]?.resource}/${object.metadata.name}`),
  );
  const matches = new Set([...pages].flat());
  const coverages = answer.clusters.map(({ coverage }) => coverage);
  return names.flatMap(({ target, name }): Subject[] => {
    const key = `${target.resource}/${name}`;
    function subjectIn(clusters: ClusterAnswer[]): Subject {
      const fresh = clusters.filter(({ coverage }) => coverage.state === 'fresh');
      const having = fresh.filter(
        ({ gaps }) => !gaps.unserved.includes(target.resource) && !gaps.absent.includes(key),
      );
      const matching = fresh.filter(({ coverage }) => matches.has(`${coverage.name} ${key}`));
      const counts = { examinedIn: countClusters(having), matchedIn: countClusters(matching) };
      if (!target.pins?.has(name)) return { name: key, ...counts };
      const tally = { fresh: countClusters(fresh), unknown: clusters.length - fresh.length };
      return { name: `${key}@${clusters.map(({ coverage }) => coverage.name).join(',')}`, tally, ...counts };
    }
    if (!target.pins?.has(name)) return [subjectIn(answer.clusters)];
    const meant = meantIn(coverages, target, name);
    const clusters = answer.clusters.filter(({ coverage }) => meant.includes(coverage));
    // `web@eu-1 web@us-1` are two objects that must both pass, unless the gate says how many must.
    return minClusters ? [subjectIn(clusters)] : clusters.map((cluster) => subjectIn([cluster]));
  });
}

function checkExpect(expect: 'none' | 'some', subject: Subject, tally: Tally): Finding {
  const flag = `--expect ${expect}`;
  const why = describeMatches(subject, tally);
  if (subject.matchedIn > 0) return resultOf(flag, expect === 'some', why);
  if (expect === 'none' && tally.needsObjects && subject.examinedIn === 0) {
    const what = subject.name ? `no fresh cluster has ${subject.name}` : 'no object is selected';
    return resultOf(flag, undefined, `${what}, so --where examined nothing`);
  }
  const doubt = describeDoubt(tally);
  return doubt ? resultOf(flag, undefined, `${why}, ${doubt}`) : resultOf(flag, expect === 'none', why);
}

function checkMinClusters(min: number, expect: Gates['expect'], subject: Subject, tally: Tally): Finding {
  const flag = `--min-clusters ${min}`;
  const { fresh, unknown, hasUndecided, needsObjects } = tally;
  // With `none` no cluster may have a match, so what counts is how many confirm that.
  const confirming = needsObjects ? subject.examinedIn : fresh;
  const proven = expect === 'none' ? confirming : subject.matchedIn;
  const possible = (expect === 'none' || hasUndecided ? fresh : proven) + unknown;
  const why =
    expect !== 'none'
      ? describeMatches(subject, tally)
      : `${countOf(proven, 'cluster')} ${needsObjects ? `had ${subject.name ?? 'something'} to examine` : 'answered'}`;
  if (proven >= min || possible < min) return resultOf(flag, proven >= min, why);
  return resultOf(flag, undefined, [why, describeDoubt(tally)].filter(Boolean).join(', '));
}

function describeMatches({ name, matchedIn }: Subject, { fresh }: Tally): string {
  return `${name ? `${name} matches` : 'objects match'} in ${matchedIn} of ${countOf(fresh, 'fresh cluster')}`;
}

function describeDoubt({ unknown, hasUndecided }: Tally): string | undefined {
  if (unknown > 0) return `with ${countOf(unknown, 'cluster')} stale, missing or hidden`;
  return hasUndecided ? 'with rows that --where could not evaluate' : undefined;
}

function resultOf(flag: string, holds: boolean | undefined, why: string): Finding {
  if (holds) return { kind: 'proven' };
  return holds === false
    ? { kind: 'false', message: `${flag} is not met: ${why}` }
    : { kind: 'unproven', message: `${flag} is unproven: ${why}` };
}

function nounOf({ clusters }: Answer): string {
  const [only, ...others] = new Set(
    clusters.flatMap(({ parts }) => parts.map((part) => part.resource.plural)),
  );
  return only !== undefined && others.length === 0 ? only : 'objects';
}

/** Contexts that may reach one cluster count once. */
function countClusters(clusters: ClusterAnswer[]): number {
  return new Set(clusters.map(({ coverage }) => coverage.sameAs ?? coverage.name)).size;
}

function sum(counts: number[]): number {
  return counts.reduce((total, count) => total + count, 0);
}
