import { LRUCache } from 'lru-cache';
import { FedError } from '../../../shared/base/errors.ts';
import { type Catalogue, catalogueHash } from '../../../shared/member/member.ts';
import { unpackCatalogue } from '../../../shared/tunnel/messages.ts';

interface PackedCatalogue {
  hash: string;
  catalogue: Catalogue;
  packed: Uint8Array;
}

/** Clusters of one fleet mostly serve the same APIs, so equal catalogues share one copy, keyed by their bytes. */
const catalogues = new LRUCache<string, PackedCatalogue>({ max: 256 });

/** The APIs that a member served when it was last asked. */
export class KnownCatalogue {
  current: PackedCatalogue | undefined;

  /** An answer without bytes means that the known catalogue is still current. */
  update(packed: Uint8Array | undefined): Catalogue {
    if (packed) {
      const key = Buffer.from(packed).toString('latin1');
      this.current = catalogues.get(key) ?? unpack(packed);
      catalogues.set(key, this.current);
    }
    if (!this.current) throw new FedError('ProtocolError', 'its agent sent no catalogue');
    return this.current.catalogue;
  }
}

function unpack(packed: Uint8Array): PackedCatalogue {
  const catalogue = unpackCatalogue(packed);
  // The hub computes the hash itself, so that one member cannot plant a catalogue for another.
  return { catalogue, hash: catalogueHash(catalogue), packed: Uint8Array.from(packed) };
}
