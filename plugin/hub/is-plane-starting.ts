import { FedError } from '../../shared/base/errors.ts';
import type { Status } from '../../shared/kube/objects.ts';

/**
 * Until an API server has set up its aggregated APIs, it answers for them with a 503 that says when to retry. A 503 of
 * the hub, or of the aggregator about the hub, never does. Asking `/readyz` afterwards could find the start over.
 */
export function isPlaneStarting(failure: unknown): boolean {
  const { code, cause } = FedError.from(failure);
  return code === 'Unavailable' && (cause as Status | undefined)?.details?.retryAfterSeconds !== undefined;
}
