import { LRUCache } from 'lru-cache';
import { FedError } from '../../../shared/base/errors.ts';
import { type Catalogue, catalogueHash } from '../../../shared/member/catalogue.ts';
import { unpackCatalogue } from '../../../shared/tunnel/messages.ts';

interface Shared {
  hash: string;
  catalogue: Catalogue;
  packed: Uint8Array;
}

/** Clusters of one fleet mostly serve the same APIs, so equal catalogues share one copy, keyed by their bytes. */
const catalogues = new LRUCache<string, Shared>({ max: 256 });

/** The APIs that a member served when it was last asked. */
export class KnownCatalogue {
  #shared: Shared | undefined;

  get catalogue(): Catalogue | undefined {
    return this.#shared?.catalogue;
  }

  get hash(): string | undefined {
    return this.#shared?.hash;
  }

  get packed(): Uint8Array | undefined {
    return this.#shared?.packed;
  }

  /** An answer without bytes means that the known catalogue is still current. */
  update(packed: Uint8Array | undefined): Catalogue {
    if (packed) {
      const key = Buffer.from(packed).toString('latin1');
      this.#shared = catalogues.get(key) ?? share(packed);
      catalogues.set(key, this.#shared);
    }
    if (!this.#shared) throw new FedError('ProtocolError', 'its agent sent no catalogue');
    return this.#shared.catalogue;
  }
}

function share(packed: Uint8Array): Shared {
  const catalogue = unpackCatalogue(packed);
  // The hub computes the hash itself, so that one member cannot plant a catalogue for another.
  return { catalogue, hash: catalogueHash(catalogue), packed: Uint8Array.from(packed) };
}
