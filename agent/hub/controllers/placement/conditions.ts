import { isMissing, type PlacementCondition } from '../../../../shared/api/placement.ts';
import { buildCondition, timeNow } from '../../../../shared/kube/objects.ts';
import type { Obstacle } from './member-sync.ts';
import type { Plan } from './plan.ts';

type ConditionValue = Pick<PlacementCondition, 'status' | 'reason' | 'message'>;

export interface Problem extends Obstacle {
  name: string;
}

/** A condition's message names this many clusters. The others have their message in their own entry. */
const maxNamed = 3;

/**
 * The first of these that any cluster has is the reason of `Ready`. Those that make it false come before the unknown.
 */
const precedence = [
  'Failed',
  'NotApplied',
  'ReplicasNotReady',
  'OldCopiesRemain',
  'Stale',
  'ReadinessUnknown',
] as const;

const allApplied = { status: 'True', reason: 'Applied', message: 'every cluster has the manifests' } as const;
const allReady = { status: 'True', reason: 'Ready', message: 'every object is ready' } as const;

export function conditionsOf(
  plan: Plan,
  problems: Problem[],
  before?: PlacementCondition[],
): PlacementCondition[] {
  const { reason, message } = plan;
  const scheduled: ConditionValue = { status: reason === 'Scheduled' ? 'True' : 'False', reason, message };
  const because = (wanted: Problem['reason']): ConditionValue | undefined =>
    describeClusters(
      wanted === 'Stale' || wanted === 'ReadinessUnknown' ? 'Unknown' : 'False',
      wanted,
      problems.filter((problem) => problem.reason === wanted),
    );
  const missing = describeClusters('False', 'ClustersMissing', plan.unplaced.filter(isMissing));
  const isIdle = plan.mode !== 'placing' || plan.binding.length === 0;
  const applied = isIdle ? scheduled : (missing ?? because('NotApplied') ?? because('Stale'));
  const ready = scheduled.status === 'False' ? scheduled : (missing ?? precedence.map(because).find(Boolean));
  const now = timeNow();
  return [
    buildCondition({ type: 'Scheduled', ...scheduled }, before, now),
    buildCondition({ type: 'Applied', ...(applied ?? allApplied) }, before, now),
    buildCondition({ type: 'Ready', ...(ready ?? allReady) }, before, now),
  ];
}

function describeClusters(
  status: ConditionValue['status'],
  reason: string,
  some: Pick<Problem, 'name' | 'message'>[],
): ConditionValue | undefined {
  const lines = some.slice(0, maxNamed).map(({ name, message }) => `${name}: ${message}`);
  if (some.length > maxNamed) lines.push(`and ${some.length - maxNamed} more`);
  return some.length > 0 ? { status, reason, message: lines.join('; ') } : undefined;
}
