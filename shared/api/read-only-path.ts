/** The hub's read-only API of one cluster, which `describe` gives to kubectl, and the warnings that it sends. */

/**
 * `now` is answered by the member alone, and `last-known` from the hub's memory alone. A number is a time on the hub's
 * clock, in milliseconds since the epoch, and is answered from its history alone.
 */
export type Moment = 'now' | 'last-known' | number;

export function parsePathMoment(segment: string): Moment | undefined {
  if (segment === 'now' || segment === 'last-known') return segment;
  return /^\d{1,15}$/.test(segment) ? Number(segment) : undefined;
}

/** It follows a cluster's `proxy`, so every grant that reaches the cluster reaches it, and the moment follows it. */
export const readOnlyPrefix = '/fed/v1/at/';

/** What each last-known answer says of itself. */
export interface Recall {
  resource: string;
  asOf: string;
  /** For a past moment, it counts back from that. */
  ageSeconds: number;
  /** The reason of the gap in which a past moment lies. */
  gap?: string;
  /** The field selector that limits what is remembered, if the request was for more. */
  only?: string;
}

/** A `Warning` header is the one part of an answer that kubectl shows whatever it does with the rest. */
export function formatRecall({ resource, asOf, ageSeconds, gap, only }: Recall): string {
  const age = `${ageSeconds}s old${gap ? ` (${gap})` : ''}`;
  return `last-known ${resource} as of ${asOf}, ${age}${only ? `, only those with ${only}` : ''}`;
}

export function parseRecall(warning: string): Recall | undefined {
  const [, resource, asOf = '', age, gap, only] =
    /^last-known (\S+) as of (\S+), (\d+)s old(?: \((\w+)\))?(?:, only those with (\S+))?$/.exec(warning) ??
    [];
  return resource ? { resource, asOf, ageSeconds: Number(age), gap, only } : undefined;
}

/** The Events that a hub remembers by default. */
export const warningsOnly = 'type=Warning';
