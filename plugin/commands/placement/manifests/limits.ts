/** What one Placement can hold. */
import type { Manifest } from '../../../../shared/api/placement.ts';
import { stringifyJson } from '../../../../shared/base/json.ts';
import { faultAt, type Faults, type Located } from './faults.ts';

/** The CRD's `maxItems`. */
export const maxObjects = 200;
/** etcd stores an object of 1.5 MiB by default, and the hub's status needs room in it too. */
export const maxBytes = 1.25 * 2 ** 20;
export const sizeLimit = `${maxBytes / 2 ** 20} MiB`;
/** Far more than a saved copy of the largest Placement takes, and quick to parse. */
export const maxFileBytes = 16 * 2 ** 20;
/** Real objects nest a few dozen levels, and thousands would overflow the stack. */
export const maxDepth = 200;

export function checkLimits(manifests: Located<Manifest>[]): Faults {
  const next = 'split the objects between several Placements';
  const extra = manifests[maxObjects];
  if (extra) {
    const why = `is object ${maxObjects + 1} of ${manifests.length}, and a Placement holds at most ${maxObjects}`;
    return [faultAt(extra, '', `${why}; ${next}`)];
  }
  let bytes = 0;
  const over = manifests.find(({ value }) => (bytes += storedBytes(value)) > maxBytes);
  const why = `brings the manifests to ${bytes.toLocaleString('en')} bytes as JSON, and a Placement holds at most ${sizeLimit}`;
  return over ? [faultAt(over, '', `${why}; ${next}`)] : [];
}

/** The API server writes these characters as escapes of six bytes. */
const storedBytes = (manifest: Manifest): number =>
  Buffer.byteLength(stringifyJson(manifest).replaceAll(/[<>&\u2028\u2029]/g, '\\u0000'));
