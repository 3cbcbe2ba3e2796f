/** What a user is told of the replicas' stores, in `hubs` and in `diagnose`. */

import type { Check } from '../../../../shared/api/checks.ts';
import type { HubReplica } from '../../../../shared/api/endpoints.ts';
import { type StoreHealth, type StoreProblem, storeProblems } from '../../../../shared/api/store-health.ts';
import { Scope } from '../../../../shared/base/runtime.ts';
import { passed, skipped, warned } from '../../../../shared/diagnose/checks.ts';
import { firstRecord, peerCallMs, type Peers, type Replica } from '../../peers/index.ts';
import type { ProxyCall } from './request.ts';

const summaries: Record<StoreProblem['reason'], string> = {
  BadConfig: "the store's settings are unusable",
  NoKey: 'the store has no key',
  Unavailable: 'the store cannot be reached, or refuses the hub',
  Full: 'the store is full',
  NotMirrored: 'some files have no copy on another replica',
  UnknownKey: 'the key of some stored files is lost',
  CorruptFile: 'a stored file was corrupt',
};

/** A message may name the bucket, its address or a cloud role, so it is only for those who may read the settings. */
export async function visibleStore(health: StoreHealth, rights: ProxyCall['rights']): Promise<StoreHealth> {
  const { kind, settings, bytes, limit, isChecked, problem } = health;
  if ((!settings && !problem) || (await rights.mayReadSettings())) return health;
  const reason = problem?.reason;
  // A newer replica may know more reasons.
  const summary = reason && { reason, message: summaries[reason] ?? 'the store has a problem' };
  return { kind, bytes, limit, isChecked, problem: summary };
}

const subject = { id: 'store', hop: 'hub' } as const;

/** Asks each replica, except one that is known to be out of reach, which would only hold the diagnosis up. */
export function createStoreCheck(
  peers: Peers,
  store: { readonly health: StoreHealth },
): (call: ProxyCall) => Promise<Check> {
  peers.provide('store-health', async function* () {
    yield { type: 'health', health: store.health };
  });
  return async ({ rights, clock, signal }) => {
    using scope = new Scope(signal).setDeadline(clock, peerCallMs);
    async function ask(replica: Replica): Promise<StoreHealth | undefined> {
      if (peers.linkTo(replica)?.unreachableSince !== undefined) return undefined;
      const answer = peers.call(replica, { service: 'store-health' }, scope.signal);
      return (await firstRecord<{ health: StoreHealth }>(answer)).health;
    }
    const reports = peers.membership.replicas.map(async (replica) => {
      // An old replica refuses the call.
      const health = await ask(replica).catch(() => undefined);
      return { name: replica.name, store: health && (await visibleStore(health, rights)) };
    });
    return evaluateStores(await Promise.all(reports));
  };
}

/** It never fails, as live reads do not depend on the store. It passes only if every replica vouches for its own. */
function evaluateStores(replicas: Pick<HubReplica, 'name' | 'store'>[]): Check {
  for (const reason of storeProblems) {
    const affected = replicas.filter(({ store }) => store?.problem?.reason === reason);
    const cause = affected[0]?.store?.problem?.message;
    if (cause) return warned(subject, `Store${reason}`, `${namesOf(affected)}: ${cause}`);
  }
  const unknown = replicas.filter(({ store }) => !store?.isChecked || store.problem);
  if (unknown.length > 0) return skipped(subject, `the store of ${namesOf(unknown)} is not known to work`);
  return passed(subject, 'every replica can save and read last-known data');
}

function namesOf(replicas: { name: string }[]): string {
  return `replica ${replicas.map(({ name }) => name).join(' and ')}`;
}
