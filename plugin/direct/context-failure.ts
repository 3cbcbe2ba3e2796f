import { FedError, hasCode, networkCodes } from '../../shared/base/errors.ts';

/** Tells apart what the user can mend on their own machine: the kubeconfig, the login and the network. */
export function contextFailure(failure: unknown): FedError {
  const cause = FedError.from(failure);
  const { code, message } = cause;
  if (code === 'BadConfig') return new FedError('ContextBroken', message, { cause });
  if (code === 'LoginFailed') return new FedError('ContextLoginFailed', message, { cause });
  if (code === 'Unauthorized') {
    const text = `its API server refused the login (${message}); log in again`;
    return new FedError('ContextLoginFailed', text, { cause });
  }
  if (!hasCode(failure, ...networkCodes)) return cause;
  const next =
    code === 'UntrustedCertificate'
      ? 'check its certificate-authority in the kubeconfig'
      : 'check the network, and its server in the kubeconfig';
  return new FedError('ContextUnreachable', `${message}; ${next}`, { cause });
}
