/** The hub's read-only API of one cluster, which `describe` gives to kubectl, and the warnings that it sends. */

/** `now` is answered by the member alone, and `last-known` from the hub's memory alone. */
export type Moment = 'now' | 'last-known';

/** It follows a cluster's `proxy`, so every grant that reaches the cluster reaches it, and the moment follows it. */
export const readOnlyPrefix = '/fed/v1/at/';

/** What each last-known answer says of itself. */
export interface Recall {
  resource: string;
  asOf: string;
  ageSeconds: number;
  /** The field selector that limits what is remembered, if the request was for more. */
  only?: string;
}

/** A `Warning` header is the one part of an answer that kubectl shows whatever it does with the rest. */
export function formatRecall({ resource, asOf, ageSeconds, only }: Recall): string {
  return `last-known ${resource} as of ${asOf}, ${ageSeconds}s old${only ? `, only those with ${only}` : ''}`;
}

export function parseRecall(warning: string): Recall | undefined {
  const [, resource, asOf = '', age, only] =
    /^last-known (\S+) as of (\S+), (\d+)s old(?:, only those with (\S+))?$/.exec(warning) ?? [];
  return resource ? { resource, asOf, ageSeconds: Number(age), only } : undefined;
}

/** The Events that a hub remembers by default. */
export const warningsOnly = 'type=Warning';
