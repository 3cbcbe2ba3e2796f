import { isDeepStrictEqual } from 'node:util';
import type { PlacementStatus } from '../../shared/api/placement.ts';

/** Replicas by cluster. */
export type Shares = Record<string, number>;

/** A member's Deployment. Its generation counts every change, so one that is undone between two looks still shows. */
export interface Copy {
  uid: string;
  generation: number;
  replicas: number;
  image: string;
  isRolledOut: boolean;
}

export interface Look {
  /** Undefined while the control plane is away. */
  status?: PlacementStatus;
  copies: Record<string, Copy | undefined>;
}

export interface Course {
  /** What each generation of the spec asks for, from the first. */
  specs: Shares[];
  /** The last time that the Placement converged. */
  settled: { generation: number; copies: Look['copies'] };
}

export const imageOf = (generation: number) => `web:${generation}`;

const bindingOf = ({ clusters = [] }: PlacementStatus) =>
  Object.fromEntries(clusters.map(({ name, workloads }) => [name, workloads['Deployment/web']]));

export const isReady = ({ conditions = [] }: PlacementStatus) =>
  conditions.some(({ type, status }) => type === 'Ready' && status === 'True');

/** Whether the members run the latest spec, and the status says so. */
export function hasConverged({ status, copies }: Look, specs: Shares[]): boolean {
  return (
    status?.observedGeneration === specs.length &&
    isReady(status) &&
    Boolean(status.clusters?.every(({ applied, stale, holding }) => applied && !stale && !holding)) &&
    Boolean(
      status.clusters?.every(({ name, replicas, readyReplicas }) =>
        [replicas, readyReplicas].every((count) => count === specs.at(-1)![name]),
      ),
    ) &&
    Object.entries(specs.at(-1)!).every(
      ([name, replicas]) =>
        copies[name]?.replicas === replicas &&
        copies[name].isRolledOut &&
        copies[name].image === imageOf(specs.length),
    )
  );
}

/** Every move that no change of the spec explains, and every untrue report. The status is read before the copies. */
export function* judgePlacement({ status, copies }: Look, { specs, settled }: Course): Generator<string> {
  if (status && !isDeepStrictEqual(bindingOf(status), specs[status.scheduledGeneration! - 1]))
    yield `generation ${status.scheduledGeneration} is bound as ${JSON.stringify(bindingOf(status))}`;
  for (const { name, reason } of [...(status?.unplaced ?? []), ...(status?.oldCopies ?? [])])
    yield `${name} is out of the binding as ${reason}`;
  for (const { name, needsAction, message } of status?.clusters ?? [])
    if (needsAction) yield `${name} is said to need action, and only waiting is needed: ${message}`;
  if (status && isReady(status) && status.observedGeneration === specs.length) {
    for (const [name, copy] of Object.entries(copies))
      if (!copy?.isRolledOut || copy.image !== imageOf(specs.length))
        yield `generation ${specs.length} is Ready, and has not rolled out in ${name}`;
  }
  for (const [name, before] of Object.entries(settled.copies)) {
    const copy = copies[name];
    const asked = specs.slice(settled.generation - 1).map((shares) => shares[name]!);
    if (!copy || copy.uid !== before?.uid) yield `the copy in ${name} was deleted`;
    else if (asked.length === 1 && !isDeepStrictEqual(copy, before))
      yield `the copy in ${name} changed from ${JSON.stringify(before)} to ${JSON.stringify(copy)}, and the spec did not`;
    else if (copy.replicas < Math.min(...asked) || copy.replicas > Math.max(...asked))
      yield `${name} runs ${copy.replicas} replicas on its way from ${asked.join(' to ')}`;
  }
}
