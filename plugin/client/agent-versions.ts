import { compare, validateStrict } from 'compare-versions';
import type { ClusterList } from './fleet/selected-fleet.ts';

/** By the rules of SemVer, so 0.9.0 is older than 0.10.0, and 1.0.0-rc.1 than 1.0.0. Other text is older than nothing. */
export function isOlder(version: string | undefined, than: string): boolean {
  return version !== undefined && [version, than].every(validateStrict) && compare(version, than, '<');
}

/** Sets `agentBehind` on each cluster whose agent's version is known, if the hub has named its own. */
export function markAgentsBehind(list: ClusterList): ClusterList {
  const { items, hubVersion } = list;
  for (const { status } of items)
    if (hubVersion && status.agentVersion) status.agentBehind = isOlder(status.agentVersion, hubVersion);
  return list;
}
