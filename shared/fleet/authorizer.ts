/** A read, as fleet rights see it. */
export interface Access {
  verb: 'get' | 'list' | 'watch';
  /** `pods` or `deployments.apps`. */
  resource: string;
  /** Absent for all namespaces, and for a cluster-scoped resource. */
  namespace: string | undefined;
}

/** Decides what the user may read where. If it throws, the whole request fails. */
export interface Authorizer {
  allows(cluster: string, access: Access): Promise<boolean>;
  /** One line for a refusal, with the next step. */
  refusal(cluster: string, access: Access): string;
}

/** There are no fleet rights: each API server judges the user itself. */
export const allowAll: Authorizer = { allows: () => Promise.resolve(true), refusal: () => '' };

/** A review that errors must fail the whole request, and not pass for one cluster's fault. */
export function failingWith(gate: Authorizer, fail: (error: unknown) => void): Authorizer {
  return {
    refusal: (cluster, access) => gate.refusal(cluster, access),
    allows: (cluster, access) =>
      gate.allows(cluster, access).catch((error: unknown) => {
        fail(error);
        throw error;
      }),
  };
}
