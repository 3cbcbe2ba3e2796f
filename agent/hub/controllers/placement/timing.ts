import { maxRetryMs } from '../../../../shared/api/placement.ts';
import type { Backoff } from '../../../../shared/base/retry.ts';

// The control plane

/** The controller samples the failover timers and checks the leaving clusters this often. */
export const tickMs = 500;
/** A control plane or replica that takes longer to answer in a tick counts as away. */
export const tickTimeoutMs = 3000;
/** After a longer gap between two samples, a cluster may have been up unseen. It exceeds a tick and its timeout. */
export const maxSampleGapMs = 5000;
/** The admission policy is read this often, whatever the number of Placements, and at once when one changes. */
export const admissionCheckMs = 2000;
/** An API server takes up to a second to enforce a new policy, and its timestamps drop the fraction. */
export const policyEnforcedAfterMs = 2000;

// Reading members

/** This is long enough for a member's admission webhooks, which get 10 s by default. */
export const memberTimeoutMs = 15_000;
/** The kinds that a member lacks share one discovery in this time. */
export const discoveryTtlMs = 5000;
/** A kind that a member forbids or does not serve is tried this often, as that changes only when somebody acts. */
export const refusedKindRetryMs = 10_000;
/** Writes share one list of autoscalers for this long. A newer autoscaler has hardly set a count yet. */
export const autoscalerListTtlMs = 2000;
/** No watch shows when an autoscaler outside the spec is deleted, so the hub checks this often that it exists. */
export const autoscalerCheckMs = 15_000;

// Writing to members

export const writeBackoff: Backoff = { initialMs: 500, maxMs: maxRetryMs, jitter: 0.2 };
/** This slows a fight with something in the member that keeps changing one of our fields. Each repair is an Event. */
export const repairBackoff: Backoff = { initialMs: 1000, maxMs: 30_000, jitter: 0.2 };
/** A repair that holds for this long after its backoff was not part of a fight. */
export const repairHoldsMs = 3000;
