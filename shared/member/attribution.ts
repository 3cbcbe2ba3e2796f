/**
 * Every request reaches a member as one ServiceAccount, so its audit log learns from two headers whom a request was for.
 *
 * The `User-Agent` is `PRODUCT/VERSION (user=NAME)` or `PRODUCT/VERSION (placement=NAMESPACE/NAME)`. It is ASCII, fits in
 * the 1,024 bytes that an audit event keeps, and has one `=` and one pair of parentheses, whatever the client sent.
 */
import { hash } from 'node:crypto';
import * as z from 'zod';
import { version } from '../base/version.ts';

/** The keys are the names of the headers. */
export const attributionSchema = z.object({ 'user-agent': z.string(), 'audit-id': z.string() });
export type Attribution = z.infer<typeof attributionSchema>;

export type Requester = { user: string } | { placement: string };

/** An API server cuts a field manager to this many bytes. */
const maxManagerBytes = 128;
const maxVersionLength = 64;
/** This is what the product, the version and the punctuation leave of 1,024 bytes, rounded down. */
const maxNameLength = 800;
/** A client may choose its own audit ID. Those that an API server makes have 36 characters. */
const maxIdLength = 256;

/** `client` is the `User-Agent` of a request that is passed on. Only its product and version are kept. */
export function attribute(requester: Requester, auditId: string, client?: string): Attribution {
  const [role, name] = 'user' in requester ? ['user', requester.user] : ['placement', requester.placement];
  const [product = '', rest = ''] = (client || `kubectl-fed/${version}`).split('/');
  const clientVersion = token(rest.replace(/\s.*/s, '')).slice(0, maxVersionLength);
  return {
    'user-agent': `${token(product).slice(0, maxManagerBytes)}/${clientVersion} (${role}=${inert(name, maxNameLength)})`,
    'audit-id': inert(auditId, maxIdLength),
  };
}

/**
 * A write with no `fieldManager` is owned by the product in its `User-Agent`. If `attribute` changes the client's
 * product, this returns the manager that an API server would have taken from it. `client` has its bytes as Latin-1.
 */
export function lostFieldManager(client = ''): string | undefined {
  const [product = ''] = client.split('/');
  if (token(product) === product) return undefined;
  const printable = Buffer.from(product, 'latin1')
    .toString()
    .replaceAll(/[^\p{L}\p{M}\p{N}\p{P}\p{S} ]/gu, '');
  const manager = Buffer.alloc(maxManagerBytes);
  return manager.toString('utf8', 0, manager.write(printable)) || undefined;
}

function token(text: string): string {
  return text.replaceAll(/[^-\w.+]/g, '_');
}

/** Percent-encodes all but the characters of ordinary names. Text that is too long ends in `~` and a hash of the whole. */
function inert(text: string, maxLength: number): string {
  const encoded = text.replaceAll(/[^-\w.+:@/#|]+/g, (run) =>
    Buffer.from(run).toString('hex').toUpperCase().replaceAll(/../g, '%$&'),
  );
  if (encoded.length <= maxLength) return encoded;
  const digest = `~${hash('sha256', text).slice(0, 32)}`;
  return encoded.slice(0, maxLength - digest.length).replace(/%.?$/, '') + digest;
}
