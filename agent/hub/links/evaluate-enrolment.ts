/** The rules by which a reusable token enrols a cluster. Each refusal is a cause and a next step, with "; " between. */
import type { Enrolment } from '../../../shared/api/enrolment.ts';
import type { MemberCluster } from '../../../shared/api/member-cluster.ts';
import { clusterNamePattern } from '../../../shared/api/names.ts';
import {
  enrolledByAnnotation,
  isBarred,
  isExpired,
  type ReusableToken,
  type TokenUse,
} from '../../../shared/api/reusable-token.ts';
import { FedError } from '../../../shared/base/errors.ts';
import { matcherOf } from '../../../shared/fleet/selection.ts';

export interface Applicant {
  name: string;
  clusterUID: string;
  publicKey: string;
}

/** What the control plane holds for the applicant's name and UID. */
export interface Records {
  cluster: MemberCluster | undefined;
  enrolment: Enrolment | undefined;
  /** Another name to which the UID is bound, and whether that name still has its MemberCluster. */
  boundAs: { name: string; isInFleet: boolean } | undefined;
}

const newToken = 'give the member a new one from: kubectl fed token --reusable --clusters PATTERN';

const rejected = (message: string): FedError => new FedError('TokenRejected', message);

/** This names nothing that the caller sent, so every outsider gets the same text. */
export function unknownToken(): FedError {
  return rejected(`the hub does not know this reusable token, which is wrong or was deleted; ${newToken}`);
}

export function unjoined({ id }: ReusableToken, name: string): FedError {
  return rejected(
    `the name ${name} or this cluster has left the fleet since reusable token ${id} was issued; if it belongs in the fleet, ${newToken}`,
  );
}

export function useOf(token: ReusableToken, { name, clusterUID }: Applicant): TokenUse | undefined {
  return token.uses.find((use) => use.name === name && use.clusterUID === clusterUID);
}

export function markOf({ id }: ReusableToken, { clusterUID }: Applicant): string {
  return `${id}/${clusterUID}`;
}

/** Whether this token created the MemberCluster for this applicant. */
export function isMadeFor(cluster: MemberCluster, token: ReusableToken, applicant: Applicant): boolean {
  return cluster.metadata.annotations?.[enrolledByAnnotation] === markOf(token, applicant);
}

/** The answer to an earlier try may have been lost, or another pod was quicker. */
export function hasJoined({ publicKey, clusterUID }: Applicant, { cluster, enrolment }: Records): boolean {
  const isBound = enrolment?.publicKey === publicKey && enrolment.clusterUID === clusterUID;
  return isBound && cluster !== undefined && !cluster.metadata.deletionTimestamp;
}

/** Checks the token's own limits. They come first, so that the holder of a dead token learns nothing of the fleet. */
export function checkLimits(token: ReusableToken, applicant: Applicant, now: number): FedError | undefined {
  const { id, clusters, maxUses } = token;
  const { name } = applicant;
  const use = useOf(token, applicant);
  if (token.isRevoked) return rejected(`reusable token ${id} was revoked; ${newToken}`);
  // A use that was counted in time may be finished late.
  if (isExpired(token, now) && use?.isDone !== false)
    return rejected(`reusable token ${id} expired at ${token.expires}; ${newToken}`);
  if (!clusterNamePattern.test(name)) {
    return rejected(
      `${JSON.stringify(name)} is not a cluster name; give the agent one of up to 63 lower-case letters, digits and inner dashes`,
    );
  }
  if (!matcherOf(clusters)(name)) {
    const allowed = clusters.length > 3 ? `${clusters.slice(0, 3).join()} and others` : clusters.join();
    return rejected(
      `reusable token ${id} is for ${allowed}, and not for ${name}; change the agent's cluster name, or ${newToken}`,
    );
  }
  if (!use && token.uses.length >= maxUses)
    return rejected(`reusable token ${id} is spent (--max-uses ${maxUses}); ${newToken}`);
  return undefined;
}

/** Checks that the name and the cluster are new to the fleet, or that this token has begun to enrol them. */
export function checkRecords(
  token: ReusableToken,
  applicant: Applicant,
  { cluster, enrolment, boundAs }: Records,
): FedError | undefined {
  const { name, clusterUID } = applicant;
  if (cluster?.metadata.deletionTimestamp) return unjoined(token, name);
  if (cluster && (enrolment || !isMadeFor(cluster, token, applicant)))
    return alreadyRegistered(applicant, enrolment);
  if (boundAs?.isInFleet) {
    return new FedError(
      'AlreadyJoined',
      `this cluster has already joined as ${boundAs.name}; use that name, or run kubectl fed unjoin ${boundAs.name} and then issue a new token`,
    );
  }
  const earlier = token.uses.find((use) => use.name === name || use.clusterUID === clusterUID);
  if (earlier?.isDone || isBarred(token, name, clusterUID)) return unjoined(token, name);
  // A MemberCluster that is deleted without its finalizer leaves its Secret, and nothing says when that happened.
  const leftBy = enrolment ? name : boundAs?.name;
  if (leftBy !== undefined) {
    return rejected(
      `${leftBy} was deleted, but not unjoined; run kubectl fed unjoin ${leftBy}, and then ${newToken}`,
    );
  }
  if (earlier && earlier !== useOf(token, applicant)) {
    const rival = earlier.name === name ? `another cluster as ${name}` : `this cluster as ${earlier.name}`;
    return rejected(
      `reusable token ${token.id} has begun to enrol ${rival}; check the agent's cluster name, or ${newToken}`,
    );
  }
  return undefined;
}

function alreadyRegistered({ name, clusterUID }: Applicant, enrolment: Enrolment | undefined): FedError {
  const anew = `run kubectl fed unjoin ${name} and then issue a new token`;
  if (enrolment?.clusterUID && enrolment.clusterUID !== clusterUID) {
    return new FedError(
      'NameTaken',
      `the name ${name} belongs to another cluster; choose another name, or if ${name} was rebuilt, ${anew}`,
    );
  }
  const state = enrolment?.publicKey ? 'has joined with another key' : 'is already registered';
  return rejected(
    `${name} ${state}, and a reusable token only adds new clusters; apply what kubectl fed token ${name} prints, or ${anew}`,
  );
}
