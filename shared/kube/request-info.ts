import { FedError } from '../base/errors.ts';

export interface ResourceInfo {
  type: 'resource';
  /** As in RBAC: get, list, watch, create, update, patch, delete, deletecollection or proxy. */
  verb: string;
  /** Empty for the core group. */
  group: string;
  version: string;
  resource: string;
  subresource: string | undefined;
  /** A Namespace counts as being in itself. */
  namespace: string | undefined;
  /** From the path only, never from a field selector. */
  name: string | undefined;
  /** The path is escaped again from its parsed segments, so it has no second meaning. */
  path: string;
}

/** The verb of a request for no resource is its method, in lower case. */
export type RequestInfo = ResourceInfo | { type: 'nonResource'; verb: string; path: string };

const verbByMethod = new Map([
  ['GET', 'get'],
  ['HEAD', 'get'],
  ['POST', 'create'],
  ['PUT', 'update'],
  ['PATCH', 'patch'],
  ['DELETE', 'delete'],
]);

/**
 * Reads a request as an API server does before it authorises it. `path` is as it arrived, escaped. What two
 * servers might read differently is a `BadRequest`.
 */
export function parseRequestInfo(method: string, path: string, searchParams: URLSearchParams): RequestInfo {
  const segments = segmentsOf(path);
  const clean = `/${segments.map((segment) => encodeURIComponent(segment)).join('/')}`;
  const [root, ...rest] = segments;
  const group = root === 'apis' ? rest.shift() : root === 'api' ? '' : undefined;
  const version = rest.shift();
  if (group === undefined || version === undefined || rest.length === 0)
    return { type: 'nonResource', verb: method.toLowerCase(), path: clean };

  let verb = verbByMethod.get(method);
  const pathVerb = rest[0] === 'watch' || rest[0] === 'proxy' ? rest.shift() : undefined;
  if (!verb || (pathVerb === 'watch' && verb !== 'get')) throw bad(`${method} is not served at ${clean}`);
  const namespace = rest[0] === 'namespaces' ? rest[1] : undefined;
  if (namespace && rest[2] && rest[2] !== 'status' && rest[2] !== 'finalize') rest.splice(0, 2);
  const [resource, name, third] = rest;
  if (!resource) throw bad(`${clean} names no resource`);

  if (pathVerb) verb = pathVerb;
  else if (!name && verb === 'get') verb = asksToWatch(searchParams) ? 'watch' : 'list';
  else if (!name && verb === 'delete') verb = 'deletecollection';
  const subresource = verb === 'proxy' ? undefined : third;
  // A server behind a proxy may treat /a/ and /a differently.
  const slash = subresource === 'proxy' && path.endsWith('/') ? '/' : '';
  return {
    type: 'resource',
    verb,
    group,
    version,
    resource,
    subresource,
    namespace,
    name,
    path: clean + slash,
  };
}

/** An API server unescapes first, so `%2F` separates segments too. */
function segmentsOf(path: string): string[] {
  let text: string;
  try {
    text = decodeURIComponent(path).replaceAll(/^\/|\/$/g, '');
  } catch {
    throw bad('the path has a broken % escape');
  }
  if (/\p{Surrogate}/u.test(text)) throw bad('the path has half a character');
  const segments = text === '' ? [] : text.split('/');
  if (segments.some((segment) => /^\.{0,2}$/.test(segment)))
    throw bad('the path has an empty, "." or ".." segment');
  return segments;
}

/** As in an API server, the first value counts, and all but two spellings mean yes, even the empty one. */
function asksToWatch(searchParams: URLSearchParams): boolean {
  return !/^(0|false)$/iu.test(searchParams.get('watch') ?? '0');
}

function bad(problem: string): FedError {
  return new FedError('BadRequest', problem);
}

export type Attributes = Omit<ResourceInfo, 'type' | 'version' | 'path'>;
