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
  Object.fromEntries(clusters.map(({ name, replicas }) => [name, replicas]));

/** Whether the members run the latest spec, and the status says so. */
export function hasConverged({ status, copies }: Look, specs: Shares[]): boolean {
  return (
    status?.observedGeneration === specs.length &&
    Boolean(status.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True')) &&
    Boolean(status.clusters?.every(({ applied, stale, holding }) => applied && !stale && !holding)) &&
    Object.entries(specs.at(-1)!).every(
      ([name, replicas]) =>
        copies[name]?.replicas === replicas && copies[name].image === imageOf(specs.length),
    )
  );
}

/** Every move that no change of the spec explains. */
export function* judgePlacement({ status, copies }: Look, { specs, settled }: Course): Generator<string> {
  if (status && !isDeepStrictEqual(bindingOf(status), specs[status.scheduledGeneration! - 1]))
    yield `generation ${status.scheduledGeneration} is bound as ${JSON.stringify(bindingOf(status))}`;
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
