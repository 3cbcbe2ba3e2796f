import { type ErrorCode, networkCodes } from '../fed-error.ts';

/** Why a check did not pass. Each has an entry in docs/troubleshooting.md. */
export const reasons = [
  ...networkCodes,
  'Timeout',
  'UnexpectedAnswer',
  'Unauthorized',
  'Forbidden',
  'Throttled',
  'Unavailable',
  'APIError',
  'BadConfig',
  'LoginFailed',
  'HubNotInstalled',
  'HubDown',
  'NoOwner',
  'UpgradeRefused',
  'KeyRejected',
  'TokenRejected',
  'NameTaken',
  'AlreadyJoined',
  'VersionMismatch',
  'ProtocolError',
  'NeverConnected',
  'NothingHeard',
  'NoReport',
  'TunnelDown',
  'HeartbeatLost',
  'NewConnectionsBlocked',
  'PayloadStalled',
  'SlowLink',
  'PeriodicCuts',
  'Flapping',
  'ClockSkew',
  'CertificateExpiring',
  'VersionSkew',
  'NodeImpaired',
  'ClonedCluster',
  'Recovering',
  'HeartbeatFarOff',
  'NotExamined',
  'Internal',
] as const;

export type Reason = (typeof reasons)[number];

export function knownReason(code: string): Reason | undefined {
  return reasons.find((reason) => reason === code);
}

/** The codes that are left are what an API server may answer, such as 404 and 410. */
export function reasonFor(code: ErrorCode): Reason {
  return knownReason(code) ?? (code === 'Cancelled' ? 'ConnectionLost' : 'APIError');
}
