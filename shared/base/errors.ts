/** Why a connection could not be made, or did not last. */
export const networkCodes = [
  'UnknownHost',
  'ConnectionRefused',
  'UntrustedCertificate',
  'ProxyRefused',
  'ConnectionLost',
  'Unreachable',
] as const;

/** Why a cluster serves no data: its health state, or `ClonedCluster`, which is a reason of the state `Unknown`. */
export const outageCodes = [
  'Pending',
  'TunnelDown',
  'APIServerDown',
  'Offline',
  'Unknown',
  'ClonedCluster',
] as const;

export const errorCodes = [
  ...networkCodes,
  'Timeout',
  'Cancelled',
  // What an API server answered.
  'BadRequest',
  'Unauthorized',
  'Forbidden',
  'NotFound',
  'Conflict',
  'Expired',
  'TooLarge',
  'Throttled',
  'Unavailable',
  'APIError',
  'DiscoveryFailed',
  ...outageCodes,
  'UnknownCluster',
  'NotRemembered',
  // About the past: a gap in a cluster's history that has no known cause, and a time before the cluster joined.
  'Unobserved',
  'NotJoined',
  // Between agent and hub.
  'KeyRejected',
  'TokenRejected',
  'ClockSkew',
  'NameTaken',
  'AlreadyJoined',
  'UpgradeRefused',
  'UnexpectedAnswer',
  'VersionMismatch',
  'ProtocolError',
  // On the user's side.
  'Usage',
  'BadConfig',
  'LoginFailed',
  'HubNotInstalled',
  'HubDown',
  'HubOverloaded',
  // A kubeconfig context that is read as a member.
  'ContextBroken',
  'ContextLoginFailed',
  'ContextUnreachable',
  // A bug of ours.
  'Internal',
] as const;

export type ErrorCode = (typeof errorCodes)[number];

/** The one error type. Recovery is chosen by `code`; `message` is one line for a person. */
export class FedError extends Error {
  readonly code: ErrorCode;

  constructor(code: ErrorCode, message: string, options?: ErrorOptions) {
    super(message, options);
    this.name = 'FedError';
    this.code = code;
  }

  static from(error: unknown, code: ErrorCode = 'Internal'): FedError {
    if (error instanceof FedError) return error;
    return new FedError(code, error instanceof Error ? error.message : String(error), { cause: error });
  }
}

export function hasCode(error: unknown, ...codes: readonly ErrorCode[]): error is FedError {
  return error instanceof FedError && codes.includes(error.code);
}

/** Makes a `catch` handler that turns the failures with these codes into no result, and throws any other. */
export function ignoring(...codes: readonly ErrorCode[]): (error: unknown) => undefined {
  return (error) => {
    if (!hasCode(error, ...codes)) throw error;
  };
}

export function ignoreNotFound<T>(request: Promise<T>): Promise<T | undefined> {
  return request.catch(ignoring('NotFound'));
}
