import { LRUCache } from 'lru-cache';
import { FedError } from '../../../shared/base/errors.ts';
import { type Catalogue, catalogueHash } from '../../../shared/member/member.ts';
import { unpackCatalogue } from '../../../shared/tunnel/messages.ts';

export interface PackedCatalogue {
  hash: string;
  catalogue: Catalogue;
  packed: Uint8Array;
}

/** Clusters of one fleet mostly serve the same APIs, so equal catalogues share one copy. */
const byBytes = new LRUCache<string, PackedCatalogue>({ max: 256 });
const byHash = new LRUCache<string, PackedCatalogue>({ max: 256 });

/** The APIs that a member served when any replica last asked it. */
export class KnownCatalogue {
  current: PackedCatalogue | undefined;
  readonly #onRead: () => void;

  /** `onRead` is called when this replica has read a catalogue that is new to it. */
  constructor(onRead: () => void) {
    this.#onRead = onRead;
  }

  /** Takes an agent's answer. One without bytes means that the known catalogue is still current. */
  update(packed: Uint8Array | undefined): Catalogue {
    if (packed) {
      this.current = internCatalogue(packed);
      this.#onRead();
    }
    if (!this.current) throw new FedError('ProtocolError', 'its agent sent no catalogue');
    return this.current.catalogue;
  }
}

export function findCatalogue(hash: string): PackedCatalogue | undefined {
  return byHash.get(hash);
}

export function internCatalogue(packed: Uint8Array): PackedCatalogue {
  const key = Buffer.from(packed).toString('latin1');
  const known = byBytes.get(key) ?? unpack(packed);
  byBytes.set(key, known);
  byHash.set(known.hash, known);
  return known;
}

function unpack(packed: Uint8Array): PackedCatalogue {
  const catalogue = unpackCatalogue(packed);
  // The hub computes the hash itself, so that one member cannot plant a catalogue for another.
  return { catalogue, hash: catalogueHash(catalogue), packed: Uint8Array.from(packed) };
}
