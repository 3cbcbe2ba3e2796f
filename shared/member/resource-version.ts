/** Whether `a` is known to come before `b`. An aggregated API's versions need not be numbers, and then none is. */
export function isOlder(a: string, b: string): boolean {
  return /^\d+$/.test(a) && /^\d+$/.test(b) && BigInt(a) < BigInt(b);
}
