/**
 * A `Member` hands out the API server's resource versions as `VERSION@MARK`. The mark names the observation in
 * which the version was read (see observation.ts), since a restored cluster uses the same numbers again.
 */
export function splitVersion(marked: string): { resourceVersion: string; mark: string | undefined } {
  const [, resourceVersion = marked, mark] = /^(.+)@([\w-]+)$/.exec(marked) ?? [];
  return { resourceVersion, mark };
}

export function markVersion(resourceVersion: string, mark: string | undefined): string {
  return mark === undefined ? resourceVersion : `${resourceVersion}@${mark}`;
}

/** 48 bits, in eight characters. A watch of a large fleet sends thousands of marks in one URL. */
export const markBytes = 6;

/** Whether `a` is known to come before `b`. An aggregated API's versions need not be numbers, and then none is. */
export function isOlder(a: string, b: string): boolean {
  const [first, second] = [splitVersion(a).resourceVersion, splitVersion(b).resourceVersion];
  return /^\d+$/.test(first) && /^\d+$/.test(second) && BigInt(first) < BigInt(second);
}
