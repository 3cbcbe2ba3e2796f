import { Semaphore } from '../base/limiters.ts';

/** At a round trip of 100 ms, this many start lists as fast as one replica can pass their answers on. */
const clustersAtOnce = 256;
/** A cluster that is slow or silent delays another by no more than this. */
const maxHoldMs = 1000;

/**
 * Limits how many clusters one request begins to list at a time. If thousands were asked at once, their answers would
 * queue behind each other and behind the probes, so they would time out and the hub would lose sight of the fleet.
 */
export function limitFanOut(): Semaphore {
  return new Semaphore(clustersAtOnce, maxHoldMs);
}
