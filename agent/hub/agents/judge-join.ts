import { type Enrolment, hashJoinToken } from '../../../shared/api/enrolment.ts';
import { FedError } from '../../../shared/fed-error.ts';

export interface JoinRequest {
  name: string;
  token: string;
  publicKey: string;
  clusterUID: string;
}

export type JoinOutcome =
  | { type: 'bind' | 'bound' }
  /** Only a refusal of a true token is `visible` on the cluster, or any stranger could write there. */
  | { type: 'refused'; error: FedError; visible: boolean };

export function nameTaken(name: string): FedError {
  return new FedError(
    'NameTaken',
    `another cluster tried to take the name ${name}; if ${name} was rebuilt, run: kubectl fed join ${name} --replace`,
  );
}

/** Whether a join binds its key. `holder` is the name under which this cluster's UID is already bound. */
export function judgeJoin(
  request: JoinRequest,
  enrolment: Enrolment,
  holder: string | undefined,
  now: number,
): JoinOutcome {
  const { name, token, publicKey, clusterUID } = request;
  // The answer to the first try may have been lost, or another pod was quicker.
  if (enrolment.publicKey === publicKey && enrolment.clusterUID === clusterUID) return { type: 'bound' };
  const refuse = (error: FedError, visible = true): JoinOutcome => ({ type: 'refused', error, visible });
  const renew = `apply a new one from: kubectl fed token ${name}`;
  if (enrolment.tokenHash !== hashJoinToken(name, token)) {
    return refuse(
      new FedError(
        'TokenRejected',
        `the join token is wrong or used, or the name is another cluster's; ${renew}`,
      ),
      false,
    );
  }
  if (!(Date.parse(enrolment.tokenExpires ?? '') > now)) {
    return refuse(new FedError('TokenRejected', `an agent's join token has expired; ${renew}`));
  }
  if (enrolment.clusterUID && enrolment.clusterUID !== clusterUID) return refuse(nameTaken(name));
  if (holder !== undefined && holder !== name) {
    return refuse(
      new FedError(
        'AlreadyJoined',
        `this cluster has already joined as ${holder}; to rename it, first run: kubectl fed unjoin ${holder}`,
      ),
    );
  }
  return { type: 'bind' };
}
