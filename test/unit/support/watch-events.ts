import { gzipSync } from 'node:zlib';
import { coreCatalogue } from '../../../plugin/client/direct/member.ts';

/** The query and the events of a watch of pods. */
export const resource = coreCatalogue.resources[0]!;
export const query = {
  targets: [{ resource: 'pods', names: [] }],
  table: false,
  detail: 'metadata' as const,
  timeoutMs: 1000,
};
export const row = (uid: string, version: number) => ({
  object: { metadata: { name: uid, uid, resourceVersion: `${version}` } },
});
const pack = (rows: object[]) => gzipSync(JSON.stringify({ rows }));
export const listOf = (rows: object[]) =>
  [
    { type: 'listing' },
    { type: 'chunk', bytes: pack(rows) },
    { type: 'page', items: rows.length },
    { type: 'listed', resourceVersion: '9' },
  ] as const;
