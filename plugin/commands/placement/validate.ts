/** Validates a Placement in every chosen member that can be asked, since members differ. */
import pLimit from 'p-limit';
import type { Manifest, Share } from '../../../shared/api/placement.ts';
import { FedError, hasCode } from '../../../shared/base/errors.ts';
import { reasonOf } from '../../../shared/fleet/coverage.ts';
import type { Transport } from '../../../shared/kube/transport.ts';
import { keyOf } from '../../../shared/placement/workloads.ts';
import type { ClusterState } from '../../cli/results.ts';
import { groupBy } from '../../output/coverage.ts';
import { listSome } from '../../output/text.ts';
import { faultAt, type Faults, type Located } from './manifests/check.ts';
import { MemberProxy, withoutCluster } from './member-proxy.ts';
import { type Proposal, validateManifest, type Validity } from './member-validator.ts';

/** Each request costs the hub an access review and the member an admission run. */
export const concurrentClusters = 8;
const concurrentObjects = 4;

export interface Validation {
  cluster: string;
  /** It holds what was read from the member, so that a diff need not ask again. */
  api: MemberProxy;
  /** In the order of the manifests. A decision is absent where the member gave none. */
  decisions: (Validity | undefined)[];
  failure?: FedError;
}

export function validateInFleet(hub: Transport, proposal: Proposal, shares: Share[]): Promise<Validation[]> {
  const { metadata, spec } = proposal.wanted;
  return pLimit(concurrentClusters).map(shares, async (share) => {
    const api = new MemberProxy(hub, share.name, metadata.namespace ?? '');
    let failure: FedError | undefined;
    const decisions = await pLimit(concurrentObjects).map(spec.manifests, async (manifest) => {
      // A silent member would cost one timeout for each object.
      if (hasCode(failure, 'Timeout')) return undefined;
      return validateManifest({ ...proposal, api, share }, manifest).catch((error: unknown) => {
        const next = FedError.from(error);
        if (next.code === 'Internal' || next.code === 'Cancelled') throw next;
        if (!failure || next.code === 'Timeout') failure = next;
        return undefined;
      });
    });
    return { cluster: share.name, api, decisions, failure };
  });
}

export function faultsOf(validations: Validation[], manifests: Located<Manifest>[]): Faults {
  return manifests.flatMap((manifest, index) => {
    const refusals = validations.flatMap(({ cluster, decisions: { [index]: decision } }) =>
      decision?.type === 'refused' ? { ...decision, cluster } : [],
    );
    return groupBy(refusals, ({ why }) => why).map((same) => {
      const [{ field, why, command, cluster }] = same;
      const each = same.length > 1 ? ', and the same in each of the others' : '';
      const next = command && `; to replace it, first run: kubectl --context ${cluster} ${command}${each}`;
      const names = listSome(same.map((one) => one.cluster));
      return faultAt(manifest, field, `is refused by ${names}: ${why}${next ?? ''}`);
    });
  });
}

export function warningsOf(validations: Validation[], manifests: Manifest[]): string[] {
  const failed = validations.flatMap(({ cluster, failure }) =>
    failure ? uncheckedIn(cluster, failure) : [],
  );
  const unchecked = groupBy(failed, ({ message }) => message).map((same) => {
    const names = listSome(same.map(({ name }) => name));
    return `not every manifest could be checked in ${names}: ${same[0].message}`;
  });
  return [...unchecked, ...handOversOf(validations, manifests)];
}

export function handOversOf(validations: Validation[], manifests: Manifest[]): string[] {
  return manifests.flatMap((manifest, index) => {
    const names = validations.flatMap(({ cluster, decisions: { [index]: decision } }) =>
      decision?.type === 'passed' && decision.needsHandOver ? cluster : [],
    );
    const fact = `${keyOf(manifest)} in ${listSome(names)} belongs to a Placement that is gone`;
    return names.length > 0 ? `${fact}, and is not changed until you hand it over` : [];
  });
}

export function uncheckedIn(name: string, failure: FedError): ClusterState {
  return { name, state: 'missing', reason: reasonOf(failure), message: withoutCluster(failure.message) };
}
