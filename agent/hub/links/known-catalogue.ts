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
  /** It is set while the catalogue is one from the store, to the wall time at which it was saved. */
  savedAtMs: number | undefined;
  readonly #onChange: () => void;

  /** `onChange` is called when this replica has read a catalogue that is new to it, from the member or the store. */
  constructor(onChange: () => void) {
    this.#onChange = onChange;
  }

  /** Whether a replica that is running, or ran beside one that is, has read it from the member. */
  get isRead(): boolean {
    return this.current !== undefined && this.savedAtMs === undefined;
  }

  /** Takes a stored catalogue, which stands in until the member can be asked. */
  restore(catalogue: PackedCatalogue, savedAtMs: number): void {
    if (this.isRead || savedAtMs <= (this.savedAtMs ?? -Infinity)) return;
    [this.current, this.savedAtMs] = [catalogue, savedAtMs];
    this.#onChange();
  }

  /** Takes an agent's answer. One without bytes means that the known catalogue is still current. */
  update(packed: Uint8Array | undefined): Catalogue {
    const isNews = packed !== undefined || !this.isRead;
    if (packed) this.current = internCatalogue(packed);
    if (!this.current) throw new FedError('ProtocolError', 'its agent sent no catalogue');
    this.savedAtMs = undefined;
    if (isNews) this.#onChange();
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
