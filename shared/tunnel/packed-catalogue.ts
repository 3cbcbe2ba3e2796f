import { promisify } from 'node:util';
import { gzip } from 'node:zlib';
import { FedError, hasCode } from '../fed-error.ts';
import { gunzipWithin } from '../gunzip-within.ts';
import { type Catalogue, catalogueSchema } from '../member/catalogue.ts';
import { parseMessage } from './messages.ts';

/** About 40,000 resources. */
export const maxCatalogueBytes = 8 << 20;

const compress = promisify(gzip);

/** A catalogue must arrive within one `--timeout`, and as plain JSON 2,000 CRDs take 10 s at 256 kbit/s. */
export function packCatalogue(catalogue: Catalogue): Promise<Buffer> {
  return compress(JSON.stringify(catalogue));
}

export function unpackCatalogue(bytes: Uint8Array): Catalogue {
  let value: unknown;
  try {
    value = JSON.parse(gunzipWithin(bytes, maxCatalogueBytes, 'its API catalogue').toString());
  } catch (cause) {
    if (hasCode(cause, 'TooLarge')) throw cause;
    throw new FedError('ProtocolError', 'its agent sent a catalogue that cannot be read', { cause });
  }
  return parseMessage(catalogueSchema, value);
}
