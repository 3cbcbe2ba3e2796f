import { FedError } from '../base/errors.ts';
import type { ApiResource, Catalogue } from '../member/catalogue.ts';
import { doubtfulGroups } from '../member/resolve-resource.ts';

/** Throws if a name that the catalogue lacks may be in a group whose discovery failed. */
export function proveUnserved(catalogue: Catalogue, typed: string, meaningsElsewhere: ApiResource[]): void {
  // A broken metrics API is common, and says nothing about a CRD that other clusters know by this name.
  const groups = doubtfulGroups(catalogue, typed).filter(
    (group) => meaningsElsewhere.length === 0 || meaningsElsewhere.some((meaning) => meaning.group === group),
  );
  if (groups.length === 0) return;
  throw new FedError(
    'DiscoveryFailed',
    `"${typed}" is in none of its working APIs, and ${groups.join(', ')} did not answer; check the name, or give it as NAME.GROUP`,
  );
}
