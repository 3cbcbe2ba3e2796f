import { type Enrolment, hashJoinToken } from '../../../shared/api/enrolment.ts';
import { FedError } from '../../../shared/base/errors.ts';

export interface JoinRequest {
  name: string;
  token: string;
  publicKey: string;
  clusterUID: string;
}

/**
 * Who was refused, which decides what the cluster's status shows. A `holder` had the true token. A `claimant` had
 * not, but may well be this cluster's agent: the name is unbound, or bound to the UID that it gave.
 */
export type Refused = 'holder' | 'claimant' | 'stranger';

export type JoinOutcome = { type: 'bind' | 'bound' } | { type: 'refused'; error: FedError; who: Refused };

export function nameTaken(name: string): FedError {
  return new FedError(
    'NameTaken',
    `another cluster tried to take the name ${name}; if ${name} was rebuilt, run: kubectl fed join ${name} --replace`,
  );
}

/** Whether a join binds its key. `boundAs` is the name under which this cluster's UID is already bound. */
export function judgeJoin(
  request: JoinRequest,
  enrolment: Enrolment,
  boundAs: string | undefined,
  now: number,
): JoinOutcome {
  const { name, token, publicKey, clusterUID } = request;
  // The answer to the first try may have been lost, or another pod was quicker.
  if (enrolment.publicKey === publicKey && enrolment.clusterUID === clusterUID) return { type: 'bound' };
  const refuse = (error: FedError, who: Refused = 'holder'): JoinOutcome => ({ type: 'refused', error, who });
  if (enrolment.tokenHash !== hashJoinToken(name, token)) {
    // One text for every cause, so that a stranger learns no names.
    return refuse(
      new FedError(
        'TokenRejected',
        `an agent's join token is wrong or used, or ${name} was unjoined or replaced; if it belongs in the fleet, repeat: kubectl fed join ${name} --member-context CONTEXT`,
      ),
      (enrolment.clusterUID ?? clusterUID) === clusterUID ? 'claimant' : 'stranger',
    );
  }
  if (!(Date.parse(enrolment.tokenExpires ?? '') > now)) {
    return refuse(
      new FedError(
        'TokenRejected',
        `an agent's join token has expired; apply a new one from: kubectl fed token ${name}`,
      ),
    );
  }
  if (enrolment.clusterUID && enrolment.clusterUID !== clusterUID) return refuse(nameTaken(name));
  if (boundAs !== undefined && boundAs !== name) {
    return refuse(
      new FedError(
        'AlreadyJoined',
        `this cluster has already joined as ${boundAs}; to rename it, first run: kubectl fed unjoin ${boundAs}`,
      ),
    );
  }
  return { type: 'bind' };
}
