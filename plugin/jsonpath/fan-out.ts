import type { Scanner } from './scanner.ts';
import type { Step } from './step.ts';

/** Unions and `..` multiply, so a short path could ask for more values than memory holds. Real ones stay under 100. */
export const maxFanOut = 10_000;
/** `..` finds a value again under each of its parents, and objects nest about this deep. */
export const descentFanOut = 10;

/** How often the steps can lead to one value, in ranges that repeat them `outer` times. Refuses too many. */
export function checkFanOut(steps: Step[], outer: number, scanner: Scanner, at: number): number {
  const fanOut = outer * fanOutOf(steps);
  if (fanOut <= maxFanOut) return fanOut;
  throw scanner.error(`its unions and .. multiply to over the limit of ${maxFanOut} paths; use fewer`, at);
}

function fanOutOf(steps: Step[]): number {
  return steps.reduce((product, step) => product * factorOf(step), 1);
}

function factorOf(step: Step): number {
  if (step.type === 'union') return step.branches.length;
  if (step.type === 'filter') return Math.max(fanOutOf(step.left), fanOutOf(step.test?.right ?? []));
  return step.type === 'descend' ? descentFanOut : 1;
}
