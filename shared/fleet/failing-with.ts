import type { Gate } from './gate.ts';

/** A review that errors must fail the whole request, and not pass for one cluster's fault. */
export function failingWith(gate: Gate, fail: (error: unknown) => void): Gate {
  return {
    refusal: (cluster, access) => gate.refusal(cluster, access),
    allows: (cluster, access) =>
      gate.allows(cluster, access).catch((error: unknown) => {
        fail(error);
        throw error;
      }),
  };
}
