/** How a copy is written to a member. The plugin makes the same requests as a dry run, so both reach one result. */
import { hub } from '../api/names.ts';
import type { Manifest } from '../api/placement.ts';
import { FedError, hasCode } from '../fed-error.ts';
import type { ManagedFields, Status } from '../kube/objects.ts';

/** Sends `body` as `application/TYPE`, and throws the member's refusal with its Status as the cause. */
export type Send = (
  method: 'PATCH',
  path: string,
  body: unknown,
  type: 'apply-patch+yaml' | 'merge-patch+json',
) => Promise<Manifest>;

/** No object has this version, so an apply that names it can create but never change. */
export const onlyIfAbsent = { resourceVersion: '1' };

/**
 * Server-side apply, with force. `path` is the object's own and has no query. An object that exists must name its
 * `uid` in the metadata, and may name a `resourceVersion`.
 *
 * An apply only adds to what others have set, and the sum can be invalid: a port that somebody renumbered is there
 * twice, or a defaulted `rollingUpdate` stands beside `type: Recreate`. A merge patch then sets the manifest's lists
 * whole and removes the fields in the way. The object is never deleted for it.
 */
export async function applyObject(
  send: Send,
  path: string,
  object: Manifest,
  { dryRun = false } = {},
): Promise<Manifest> {
  const url = `${path}?fieldManager=${hub.name}&fieldValidation=Strict${dryRun ? '&dryRun=All' : ''}`;
  const apply = (body: Manifest): Promise<Manifest> =>
    send('PATCH', `${url}&force=true`, body, 'apply-patch+yaml');
  const merge = (body: unknown): Promise<Manifest> => send('PATCH', url, body, 'merge-patch+json');

  const applied = await apply(object).catch(async (error: unknown) => {
    // The API server answers 500 to a manifest that does not fit its schema, such as one with a list key twice.
    if (hasCode(error, 'APIError') && error.message.includes('failed to create typed patch object'))
      throw new FedError('BadRequest', error.message, { cause: error.cause });
    const causes = hasCode(error, 'BadRequest') && (error.cause as Status | undefined)?.details?.causes;
    if (!object.metadata.uid || !Array.isArray(causes)) throw error;
    const inTheWay = causes.flatMap(({ reason, field }) => (reason === 'FieldValueForbidden' && field) || []);
    const merged = await merge(inTheWay.reduce(withNullAt, object)).catch((second: unknown) =>
      Promise.reject(hasCode(second, 'BadRequest') ? error : (second as Error)),
    );
    const { resourceVersion } = merged.metadata;
    return dryRun ? merged : apply({ ...object, metadata: { ...object.metadata, resourceVersion } });
  });

  // While the merge patch owns a field too, a later apply that drops the field would not remove it.
  const { resourceVersion, managedFields = [] } = applied.metadata;
  if (dryRun || !managedFields.some(isOurMerge)) return applied;
  return merge({
    metadata: { resourceVersion, managedFields: managedFields.filter((entry) => !isOurMerge(entry)) },
  });
}

const isOurMerge = ({ manager, operation }: ManagedFields): boolean =>
  manager === hub.name && operation === 'Update';

/** Makes a merge patch remove a field that the manifest does not set. Lists are replaced whole anyway. */
function withNullAt<T extends object>(patch: T, field: string): T {
  if (field.includes('[')) return patch;
  const [key = '', ...rest] = field.split('.');
  const value = (patch as Record<string, unknown>)[key];
  if (rest.length === 0) return value === undefined ? { ...patch, [key]: null } : patch;
  const isMap = typeof value === 'object' && value !== null && !Array.isArray(value);
  return isMap ? { ...patch, [key]: withNullAt(value, rest.join('.')) } : patch;
}
