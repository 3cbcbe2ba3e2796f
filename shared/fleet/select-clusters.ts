import { FedError } from '../fed-error.ts';
import { type Labels, parseLabelSelector } from '../kube/label-selector.ts';
import type { Selection } from './query.ts';

export interface Selected {
  name: string;
  /** The user named it without a pattern, so it is reported even when unknown or forbidden. */
  exact: boolean;
}

/** The chosen clusters, unknown exact names included. A selection never widens: matching none is an error. */
export function selectClusters(fleet: Map<string, Labels | undefined>, selection: Selection): Selected[] {
  const { include, exclude = [], selector = '' } = selection;
  const hasLabels = parseLabelSelector(selector);
  const exact = new Set(include?.filter((pattern) => !isPattern(pattern)));
  const [isIncluded, isExcluded] = [matcherOf(include ?? ['*']), matcherOf(exclude)];
  const names = [...new Set([...fleet.keys(), ...exact])].filter(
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

const isPattern = (text: string): boolean => /[*?]/.test(text);

/** Plain names are looked up, since comparing thousands with each other would hold the hub for seconds. */
function matcherOf(entries: string[]): (name: string) => boolean {
  const [names, patterns] = [new Set(entries), entries.filter(isPattern)];
  return (name) => names.has(name) || patterns.some((pattern) => matchesPattern(pattern, name));
}

/** `*` and `?` match any character, `/` too. A regular expression would take exponential time on many stars. */
export function matchesPattern(pattern: string, name: string): boolean {
  let [at, index, star, resume] = [0, 0, -1, 0];
  while (index < name.length) {
    if (pattern[at] === '*') [star, resume] = [at++, index];
    else if (pattern[at] === '?' || pattern[at] === name[index]) [at, index] = [at + 1, index + 1];
    else if (star >= 0) [at, index] = [star + 1, ++resume];
    else return false;
  }
  return /^\**$/.test(pattern.slice(at));
}
