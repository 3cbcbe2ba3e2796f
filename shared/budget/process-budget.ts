import { getHeapStatistics } from 'node:v8';
import { systemClock } from '../time/clock.ts';
import { ByteBudget } from './byte-budget.ts';

/** The rest is for the program itself, its connections, last-known data and garbage. */
const shareOfMemory = 1 / 5;

/**
 * The bytes for lists in flight. Node.js gives its heap half of a container's memory, so twice the heap limit stands
 * for the memory limit where that is lower or unknown, which `process.constrainedMemory` reports as 0 or undefined.
 */
export function budgetBytes(constrainedBytes: number | undefined, heapLimitBytes: number): number {
  return Math.floor(Math.min(constrainedBytes || Infinity, 2 * heapLimitBytes) * shareOfMemory);
}

/** The one budget of this hub or agent. */
export const processBudget = new ByteBudget(
  budgetBytes(process.constrainedMemory(), getHeapStatistics().heap_size_limit),
  systemClock,
);
