import { type ErrorCode, type FedError, networkCodes, outageCodes } from '../base/errors.ts';
import { type Clock, Scope } from '../base/runtime.ts';

/** Why a cluster is stale or missing. */
const failureReasons = [
  ...outageCodes,
  'UnknownCluster',
  'Timeout',
  'Forbidden',
  'Throttled',
  'BadRequest',
  'TooLarge',
  'DiscoveryFailed',
  'NotRemembered',
  'Unobserved',
  'NotJoined',
  'APIError',
] as const;

/** Direct mode has error codes of its own, which keep the user's own faults apart from the same ones in an agent. */
const contextReasons = [
  ['ContextBroken', 'BadConfig'],
  ['ContextLoginFailed', 'LoginFailed'],
  ['ContextUnreachable', 'Unreachable'],
] as const;

export type FailureReason = (typeof failureReasons)[number] | (typeof contextReasons)[number][1];

export function reasonOf({ code }: { code: ErrorCode }): FailureReason {
  if (networkCodes.some((known) => known === code)) return 'APIServerDown';
  const ofContext = contextReasons.find(([known]) => known === code)?.[1];
  return ofContext ?? failureReasons.find((known) => known === code) ?? 'APIError';
}

export interface ClusterCoverage {
  name: string;
  state: 'fresh' | 'stale' | 'missing';
  /**
   * A fresh cluster has a reason when it lacks a resource (`NotServed`) or a named object (`NotFound`). A stale one has
   * `Cached` when last-known rows were asked for and the cluster is healthy, and `Past` when a moment was asked for at
   * which the hub was following it.
   */
  reason?: FailureReason | 'NotServed' | 'NotFound' | 'Cached' | 'Past';
  message?: string;
  /** When a fresh cluster's answer was whole, or a stale one's rows were last known to be true. */
  asOf?: string;
  /** How old a stale cluster's rows were when they were read, by no wall clock, or else at the moment asked for. */
  ageSeconds?: number;
  /** The past moment that was asked for. A hub that does not know of such queries answers without it. */
  at?: string;
  items: number;
  /** In direct mode: other selected contexts that reach this cluster, and so have no entry. */
  aliases?: string[];
  /** In direct mode: a context whose cluster this may be too. The two count once. */
  sameAs?: string;
}

/** What an answer covers. Each selected cluster is in `clusters` exactly once, or counted in `hidden`. */
export interface Coverage {
  /** Every cluster in `clusters` is fresh. */
  complete: boolean;
  hidden: number;
  clusters: ClusterCoverage[];
}

/** Whether a stale cluster's rows are just what was asked for, and do not stand in for an answer that it could not give. */
export function isAsAsked({ reason }: { reason?: string }): boolean {
  return reason === 'Cached' || reason === 'Past';
}

/** Whether a cluster's rows are true of the moment in question, be that now or a past one. A gate still needs fresh ones. */
export function isExact({ state, reason }: { state: ClusterCoverage['state']; reason?: string }): boolean {
  return state === 'fresh' || reason === 'Past';
}

export function missingCluster(name: string, error: FedError): ClusterCoverage {
  return { name, state: 'missing', reason: reasonOf(error), message: error.message, items: 0 };
}

export function describeTimeout(waited: string): string {
  return `no progress for ${waited}; --timeout waits longer`;
}

export function timeoutScope(clock: Clock, timeoutMs: number, signal: AbortSignal): Scope {
  return new Scope(signal).setDeadline(clock, timeoutMs, describeTimeout);
}
