import { createHash } from 'node:crypto';
import { type Catalogue, catalogueSchema } from './catalogue.ts';

/** Parsing first puts the keys in one order. */
export function catalogueHash(catalogue: Catalogue): string {
  return createHash('sha256')
    .update(JSON.stringify(catalogueSchema.parse(catalogue)))
    .digest('base64url');
}
