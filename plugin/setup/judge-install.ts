interface Condition {
  type: string;
  status: string;
  reason?: string;
  message?: string;
}

export interface Conditioned {
  status?: { conditions?: Condition[] };
}

export interface Deployment {
  metadata: { generation: number };
  spec: { replicas: number };
  status?: Conditioned['status'] & {
    observedGeneration?: number;
    replicas?: number;
    updatedReplicas?: number;
    readyReplicas?: number;
  };
}

export interface Pod {
  metadata: { name: string };
  status?: Conditioned['status'] & {
    containerStatuses?: { state?: { waiting?: Pick<Condition, 'reason' | 'message'> } }[];
  };
}

/**
 * What keeps the hub from serving, nearest the root first, or undefined when nothing does. The rollout counts
 * too, because during an upgrade the old pod keeps the APIService Available.
 */
export function judgeInstall(
  deployment: Deployment,
  pods: Pod[],
  apiService: Conditioned,
): string | undefined {
  if (!isRolledOut(deployment)) {
    const failure = condition(deployment, 'ReplicaFailure');
    if (failure?.status === 'True') return `its pod cannot be created (${describe(failure)})`;
    return pods.map(podProblem).find(Boolean) ?? 'its Deployment has not rolled out';
  }
  const available = condition(apiService, 'Available');
  if (available?.status === 'True') return undefined;
  return `the API server cannot use it (${available ? describe(available) : 'not checked yet'})`;
}

function isRolledOut({ metadata, spec, status = {} }: Deployment): boolean {
  const { observedGeneration = 0, replicas, updatedReplicas, readyReplicas } = status;
  const isCurrent = observedGeneration >= metadata.generation;
  // A pod that a quota refuses is in none of the counts.
  return isCurrent && [replicas, updatedReplicas, readyReplicas].every((count) => count === spec.replicas);
}

function podProblem(pod: Pod): string | undefined {
  if (condition(pod, 'Ready')?.status === 'True') return undefined;
  const subject = `pod ${pod.metadata.name}`;
  const waiting = pod.status?.containerStatuses?.find(({ state }) => state?.waiting)?.state?.waiting;
  if (waiting) return `${subject} does not run (${describe(waiting)})`;
  const scheduled = condition(pod, 'PodScheduled');
  if (scheduled?.status === 'True') return `${subject} is not ready`;
  return `${subject} has no node${scheduled ? ` (${describe(scheduled)})` : ''}`;
}

function condition({ status }: Conditioned, type: string): Condition | undefined {
  return status?.conditions?.find((candidate) => candidate.type === type);
}

function describe({ reason, message }: Pick<Condition, 'reason' | 'message'>): string {
  return [reason, message].filter(Boolean).join(': ');
}
