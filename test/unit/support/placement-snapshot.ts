import { snapshotOf } from '../../../plugin/commands/placement/health.ts';

export const seen = (states: Record<string, string>) =>
  Object.entries(states).map(([name, state]) => ({ metadata: { name }, status: { state } }));
export const bound = (name: string, more = {}) => ({
  name,
  replicas: 1,
  readyReplicas: 1,
  applied: true,
  ...more,
});
export const unplaced = (reason: string, name = 'b') => ({ name, reason, message: `it is ${reason}` });
/** A Placement that is Ready in `a`, but for what is given. `scheduled` and `ready` are the conditions' reasons. */
export function snapshot({
  metadata = {},
  scheduled = 'Scheduled',
  ready = scheduled === 'Scheduled' ? 'Ready' : scheduled,
  live = seen({ a: 'Ready', b: 'Offline' }),
  ...status
}: Record<string, unknown> = {}) {
  const conditions = Object.entries({ Scheduled: scheduled, Applied: 'Applied', Ready: ready }).map(
    ([type, reason]) => ({ type, status: reason === type ? 'True' : 'False', reason, message: reason }),
  );
  const placement = {
    metadata: { namespace: 'shop', name: 'web', generation: 2, ...(metadata as object) },
    status: { observedGeneration: 2, scheduledGeneration: 2, clusters: [bound('a')], conditions, ...status },
  };
  return snapshotOf(placement, live);
}

export const a = (ready: string, more: object) => ({ ready, clusters: [bound('a', more)] });
export const old = (more: object) => ({ ready: 'OldCopiesRemain', oldCopies: [{ name: 'b', ...more }] });
export const refused = a('NotApplied', { applied: false, needsAction: true });
