/** The present as a Kubernetes `Time`, which has whole seconds. */
export function timeNow(): string {
  return new Date().toISOString().replace(/\.\d+Z$/, 'Z');
}

/** The present as a `MicroTime`, which must have six decimals. */
export function microTimeNow(): string {
  return new Date().toISOString().replace('Z', '000Z');
}
