import type { V1Condition } from '@kubernetes/client-node';
import type { Wire } from './objects.ts';

/** The standard condition, `metav1.Condition`. */
export interface Condition<Type extends string = string> extends Wire<V1Condition> {
  type: Type;
  status: 'True' | 'False' | 'Unknown';
}

/** Completes a condition with its `lastTransitionTime`, which moves to `now` only when the status changes. */
export function buildCondition<Type extends string>(
  condition: Omit<Condition<Type>, 'lastTransitionTime'>,
  previous: readonly Condition[] | undefined,
  now: string,
): Condition<Type> {
  const unchanged = previous?.find(
    ({ type, status }) => type === condition.type && status === condition.status,
  );
  return { ...condition, lastTransitionTime: unchanged?.lastTransitionTime ?? now };
}

/** Also for built-in objects, each of which has a condition type of its own. */
export function findCondition<C extends { type: string }>(
  object: { status?: { conditions?: C[] } } | undefined,
  type: C['type'],
): C | undefined {
  return object?.status?.conditions?.find((condition) => condition.type === type);
}
