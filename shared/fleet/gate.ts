/** A read, as fleet rights see it. */
export interface Access {
  verb: 'get' | 'list' | 'watch';
  /** `pods` or `deployments.apps`. */
  resource: string;
  /** Absent for all namespaces, and for a cluster-scoped resource. */
  namespace: string | undefined;
}

/** Decides what the user may read where. If it throws, the whole request fails. */
export interface Gate {
  allows(cluster: string, access: Access): Promise<boolean>;
  /** One line for a refusal, with the next step. */
  refusal(cluster: string, access: Access): string;
}
