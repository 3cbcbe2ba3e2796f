/** The non-resource paths of a member that whoever may see it may read: discovery, schemas, version and health. */
export function isOpenPath(path: string): boolean {
  return /^\/(api(\/[^/]+)?|apis(\/[^/]+){0,2}|version|(openapi|healthz|livez|readyz)(\/.+)?)?$/.test(path);
}
