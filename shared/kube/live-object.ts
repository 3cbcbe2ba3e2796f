/** Reads objects that come from a cluster. Any field may be absent or of the wrong type, and no reader throws. */

export interface LiveObject {
  apiVersion?: unknown;
  kind?: unknown;
  metadata?: unknown;
  spec?: unknown;
  status?: unknown;
}

export interface Readiness {
  /** `failed` needs somebody to act. `unknown` may still change, such as when a controller first writes a status. */
  state: 'ready' | 'inProgress' | 'failed' | 'unknown';
  reason: string;
  /** A short clause about the object, on one line. */
  message: string;
  /**
   * Set on a failure that lingers in the status after a rollback has fixed it. A caller that has changed the object
   * since it saw this value should wait for the controller's next report.
   */
  failedAt?: string;
}

const readinessIn =
  (state: Readiness['state']) =>
  (reason: string, message: string): Readiness => ({ state, reason, message });

export const ready = readinessIn('ready');
export const inProgress = readinessIn('inProgress');
export const failed = readinessIn('failed');
export const unknown = readinessIn('unknown');

export const isRecord = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

export function valueAt(value: unknown, ...path: string[]): unknown {
  let found = value;
  for (const key of path) {
    if (typeof found !== 'object' || found === null || !Object.hasOwn(found, key)) return undefined;
    found = (found as Record<string, unknown>)[key];
  }
  return found;
}

export function textAt(value: unknown, ...path: string[]): string {
  const found = valueAt(value, ...path);
  return typeof found === 'string' ? found : '';
}

export function listAt(value: unknown, ...path: string[]): unknown[] {
  const found = valueAt(value, ...path);
  return Array.isArray(found) ? found : [];
}

/** Also reads digits in a string, which is how some controllers write a generation. */
export function countAt(value: unknown, ...path: string[]): number | undefined {
  const found = valueAt(value, ...path);
  const isNumeric = typeof found === 'bigint' || (typeof found === 'string' && /^\d+$/.test(found));
  const count = isNumeric ? Number(found) : found;
  return typeof count === 'number' && count >= 0 ? count : undefined;
}

export const groupOfLive = (object: LiveObject): string =>
  textAt(object, 'apiVersion').split('/').at(-2) ?? '';

/** Such as `Deployment.apps`, and `Pod.` for the core group. */
export const groupKindOfLive = (object: LiveObject): string =>
  `${textAt(object, 'kind')}.${groupOfLive(object)}`;

/** Whether `report`, a status or a condition, says that it is about an older generation of the object. */
export const isBehind = (object: LiveObject, report: unknown): boolean =>
  (countAt(report, 'observedGeneration') ?? Infinity) < (countAt(object, 'metadata', 'generation') ?? 0);

export const notObserved = inProgress('NotObserved', 'its controller has not seen the latest change');

export const conditionOf = (status: unknown, type: string): unknown =>
  listAt(status, 'conditions').find((condition) => textAt(condition, 'type') === type);

export const isTrue = (condition: unknown): boolean => textAt(condition, 'status') === 'True';

/** Adds what a condition or a container's state gives as the cause, if it gives any. */
export function withCause(clause: string, source: unknown): string {
  const cause = textAt(source, 'message') || textAt(source, 'reason');
  return cause ? `${clause}: ${cause}` : clause;
}
