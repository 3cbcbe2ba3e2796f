/** What one object shows to be wrong, and the times that decide whether it has lasted long enough to matter. */
import { textAt } from './live-object.ts';

export interface Symptom {
  reason: string;
  /** A short clause about the object. */
  message: string;
  /** Tells apart the symptoms of one reason in one workload, such as two bad images. */
  cause?: string;
  /** How long it has lasted. It is absent if the object does not say, and negative during a grace period. */
  ageSeconds?: number;
  /** The object's own age, for a symptom that may have none. */
  maxAgeSeconds?: number;
  /** The workload that the object belongs to, if it is not one itself. */
  owner?: { kind: string; name: string };
  /**
   * How it relates to the other symptoms of its workload. A `rollout` lacks pods, whose own symptoms may say why. A
   * `past` failure keeps no pod from running now. The other two are no problems: an `attempt` is a failed pod that
   * explains its Job's failure, and a `success` is a run of a CronJob that outdates earlier failures.
   */
  role?: 'rollout' | 'past' | 'attempt' | 'success';
}

/** Timestamps are cut to seconds, and nodes' clocks differ a little. */
const slackSeconds = 5;

/**
 * The age of the first of these times that is usable. One in the future is from a wrong clock, and would keep a
 * problem young for as long as that clock is ahead.
 */
export function secondsSince(nowMs: number, ...times: string[]): number | undefined {
  const age = times.map((time) => (nowMs - Date.parse(time)) / 1000).find((each) => each >= -slackSeconds);
  return age === undefined ? undefined : Math.max(Math.floor(age), 0);
}

export const createdAt = (object: unknown): string => textAt(object, 'metadata', 'creationTimestamp');
export const changedAt = (condition: unknown): string => textAt(condition, 'lastTransitionTime');
