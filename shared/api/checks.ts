import * as z from 'zod';
import { type ErrorCode, networkCodes } from '../base/errors.ts';
import { storeProblems } from './store-health.ts';

/** Scripts rely on these IDs. Causes precede their effects, so the first failure on a hop is the one to fix. */
export const checkIds = [
  'kubeconfig',
  'control-plane',
  'login',
  'api-service',
  'hub',
  'store',
  'settings',
  'agent',
  'new-connection',
  'dial-dns',
  'dial-proxy',
  'dial-tcp',
  'dial-tls',
  'dial-upgrade',
  'dial-auth',
  'round-trip',
  'payload',
  'stability',
  'heartbeat',
  'api-read',
  'api-watch',
  'rbac',
  'ceiling',
  'clock',
  'certificate',
  'version',
  'nodes',
  'state',
] as const;
export type CheckId = (typeof checkIds)[number];

/** `proxy` and `network` are on the way to a kubeconfig context's API server. */
const hops = [
  'you',
  'control-plane',
  'hub',
  'tunnel',
  'heartbeat',
  'agent',
  'proxy',
  'network',
  'api-server',
] as const;
export type Hop = (typeof hops)[number];

/** Each reason has an entry in docs/troubleshooting.md. */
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
  'ReplicaUnheard',
  'HubOverloaded',
  'AgentOverloaded',
  ...storeProblems.map((reason) => `Store${reason}` as const),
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

/** Texts are short enough that all of an agent's checks fit in one heartbeat. */
export const maxTextLength = 1000;

export const checkSchema = z.object({
  id: z.enum(checkIds),
  hop: z.enum(hops),
  status: z.enum(['pass', 'warn', 'fail', 'skip']),
  // A newer agent may know more reasons.
  reason: z.enum([...reasons, '']).catch('Internal'),
  message: z.string().max(maxTextLength),
  remedy: z.string().max(maxTextLength),
  durationMs: z.number().nonnegative(),
});
export type Check = z.infer<typeof checkSchema>;

export type CheckKey = Pick<Check, 'id' | 'hop'>;

export function knownReason(code: string): Reason | undefined {
  return reasons.find((reason) => reason === code);
}

/** A code with no reason of its own is an API server's answer, such as 404 or 410. */
export function reasonFor(code: ErrorCode): Reason {
  return knownReason(code) ?? (code === 'Cancelled' ? 'ConnectionLost' : 'APIError');
}
