import { FedError } from '../base/errors.ts';
import { type Labels, labelMatcher, parseLabelSelector } from '../kube/selectors.ts';
import type { Selection } from './query.ts';

export interface Selected {
  name: string;
  /** The user named it without a pattern, so it is reported even when unknown or forbidden. */
  exact: boolean;
}

/**
 * Matching takes at most the patterns' total length times the names' in steps. This limit allows 200 patterns of 10
 * characters on 1,000 names of 25, which takes about half a second at worst.
 */
export const maxPatternWork = 50_000_000;

/** Returns the selected clusters, unknown exact names included. A selection never widens: matching none is an error. */
export function selectClusters(fleet: Map<string, Labels | undefined>, selection: Selection): Selected[] {
  const { include, exclude = [], selector = '' } = selection;
  const hasLabels = labelMatcher(parseLabelSelector(selector));
  const exact = new Set(include?.filter((pattern) => !isPattern(pattern)));
  const candidates = [...new Set([...fleet.keys(), ...exact])];
  const patterns = [...(include ?? []), ...exclude].filter(isPattern);
  if (patterns.join('').length * candidates.join('').length > maxPatternWork) {
    throw new FedError(
      'Usage',
      `the characters of the patterns, times those of the clusters' names, are over the limit of ${maxPatternWork}; use fewer patterns, exact names or --cluster-selector`,
    );
  }
  const [isIncluded, isExcluded] = [matcherOf(include ?? ['*']), matcherOf(exclude)];
  const names = candidates.filter(
    (name) => isIncluded(name) && !isExcluded(name) && (!fleet.has(name) || hasLabels(fleet.get(name))),
  );
  if (names.length > 0) return names.sort().map((name) => ({ name, exact: exact.has(name) }));
  throw new FedError(
    'Usage',
    fleet.size === 0
      ? 'no cluster has joined the fleet; add one with: kubectl fed join NAME'
      : 'the selection matches no cluster; see their names and labels with: kubectl fed clusters -o wide',
  );
}

export const isPattern = (text: string): boolean => /[*?]/.test(text);

/** Plain names are looked up, since comparing thousands with each other would hold the hub for seconds. */
export function matcherOf(entries: string[]): (name: string) => boolean {
  const [names, patterns] = [new Set(entries), entries.filter(isPattern)];
  return (name) => names.has(name) || patterns.some((pattern) => matchesPattern(pattern, name));
}

/** `*` and `?` match any character, `/` too. A regular expression would take exponential time on many stars. */
export function matchesPattern(pattern: string, name: string): boolean {
  // Plain assignments are up to three times as fast here as destructuring ones.
  let at = 0;
  let star = -1;
  let resume = 0;
  for (let index = 0; index < name.length;) {
    if (pattern[at] === '*') {
      star = at++;
      resume = index;
    } else if (pattern[at] === '?' || pattern[at] === name[index]) {
      at++;
      index++;
    } else if (star >= 0) {
      at = star + 1;
      index = ++resume;
    } else return false;
  }
  while (pattern[at] === '*') at++;
  return at === pattern.length;
}
