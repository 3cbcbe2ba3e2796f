/**
 * A claim that waits for its first pod looks the same as one that nothing will ever bind. Its controller tells them
 * apart in an event that it keeps renewing, which a user of one namespace can read, unlike the storage class.
 */
import { textAt } from '../../../shared/kube/live-object.ts';
import { sortedSet } from '../../cli/input.ts';
import { readPages } from '../../client/answer.ts';
import type { SelectedFleet } from '../../client/fleet/selected-fleet.ts';
import type { Hit, ScanQuery } from '../../client/scan.ts';

/** A claim stays a problem if the events cannot be read. */
export async function withoutWaitingClaims(
  fleet: Pick<SelectedFleet, 'list'>,
  hits: Hit[],
  { namespace, timeoutMs }: ScanQuery,
): Promise<Hit[]> {
  const only = sortedSet(hits.filter(mayBeWaiting).map(({ origin }) => origin.name));
  if (only.length === 0) return hits;
  const query = {
    targets: [{ resource: 'events', names: [] }],
    fieldSelector: 'reason=WaitForFirstConsumer',
    namespace,
    timeoutMs,
    only,
    table: false,
    detail: 'object' as const,
  };
  const pages = readPages(await fleet.list(query), ({ rows }, _, cluster) =>
    rows.map(({ object }) => `${cluster.name} ${textAt(object, 'involvedObject', 'uid')}`),
  );
  const waiting = new Set([...pages].flat());
  return hits.filter((hit) => !mayBeWaiting(hit) || !waiting.has(`${hit.origin.name} ${hit.uid}`));
}

/** The event outlives the wait, so it does not excuse a claim whose volume has been asked for since. */
const mayBeWaiting = ({ resource, found }: Hit): boolean =>
  resource.kind === 'PersistentVolumeClaim' && textAt(found[0], 'cause') === 'NotBound';
