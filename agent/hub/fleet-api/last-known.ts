import type { Hold } from '../../../shared/base/budget.ts';
import type { Clock } from '../../../shared/base/clock.ts';
import type { Authorizer } from '../../../shared/fleet/authorizer.ts';
import type { Target } from '../../../shared/fleet/query.ts';
import { readFleet } from '../../../shared/fleet/read-fleet.ts';
import type { ApiResource } from '../../../shared/member/catalogue.ts';
import type { ListRequest, Member } from '../../../shared/member/member.ts';
import { collectWithin } from './collect-within.ts';

/** As the plugin's `--max-stale`. */
export const maxStaleMs = 24 * 3_600_000;

const alreadyChecked: Authorizer = { allows: () => Promise.resolve(true), refusal: () => '' };

export interface LastKnown {
  pages: Buffer[];
  asOf: string;
}

/** Names exactly this resource and version in a fleet query. */
export function targetOf({ plural, version, group }: ApiResource, name?: string): Target {
  return { resource: `${plural}.${version}.${group}`, names: name === undefined ? [] : [name] };
}

/** The rows that a list would get for a cluster that is down, if any. The caller has checked the user's rights. */
export async function readLastKnown(
  member: Member,
  { resource, name, ...selection }: ListRequest,
  { clock, signal }: { clock: Clock; signal: AbortSignal },
  hold: Hold,
): Promise<LastKnown | undefined> {
  const query = { ...selection, targets: [targetOf(resource, name)], maxStaleMs, cached: true };
  const members = [{ member, exact: true }];
  const { clusters } = await collectWithin(hold, () =>
    readFleet({ members, query, gate: alreadyChecked, clock, signal }),
  );
  const [answer] = clusters;
  if (answer?.coverage.state !== 'stale' || !answer.coverage.asOf) return undefined;
  return { pages: answer.parts.flatMap((part) => part.pages), asOf: answer.coverage.asOf };
}
